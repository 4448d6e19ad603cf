package runcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/orchestrator/fork"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

const (
	maxForkTrials = 10_000
	maxSayBytes   = 32 << 10
)

type forkOptions struct {
	*cli.BatchOptions
	fork.Options
	price string
}

func newFork() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fork RUN TRIAL --at-call N --out RUN",
		Short: "Replay a trial up to a tool call, and let the model continue from there",
		Long: `Replay a trial until just after call N, and let the model go on from there, in a new run.
Only what follows the call is paid for. With several calls, the report plots the pass rate by call.

A paid fork needs --lock with the hash of RUN's lock, or a confirmation at a terminal.
A trial whose replay differs in substance from the record ends before it pays for anything.`,
		Example: "  belljar fork run fix.baseline.1 --at-call 0,4,8 --repetitions 5 --out when\n" +
			"  belljar fork run fix.baseline.1 --at-call 4 --say 'Run the tests first.' --out hinted",
		ValidArgsFunction: cli.CompleteTrial,
		Args:              cli.Arguments(2, 2),
	}
	o := &forkOptions{BatchOptions: cli.DispatchFlags(cmd)}
	flags := cmd.Flags()
	flags.IntSliceVar(&o.Calls, "at-call", nil, "the `CALLS` after which to continue, such as 4 or 0,4,8; 0 is the start")
	flags.IntVar(&o.Repetitions, "repetitions", 1, "how many trials continue from each call")
	flags.StringVar(&o.Say, "say", "", "send this `TEXT` as a user's message; it follows the call's result")
	flags.StringVar(&o.Model, "model", "", "continue with the same provider's model of this `NAME`")
	flags.StringVar(&o.price, "price", "", "the `PRICE` of an unknown --model; write it as in a protocol: '{input: 3, output: 15, …}'")
	flags.StringVar(&o.Out, "out", "", "the new folder for the `RUN`'s evidence")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runFork(cmd, args[0], args[1], o) }
	return cmd
}

func (o *forkOptions) validate(cmd *cobra.Command, parent string) error {
	switch {
	case len(o.Calls) == 0:
		return errors.New("--at-call is missing: give the number of a call as `belljar show` lists it, or 0 for the trial's start")
	case o.Out == "":
		return errors.New("--out is missing: name a new folder for the fork, as in --out fork")
	case o.Repetitions < 1 || o.Repetitions > maxForkTrials/len(o.Calls):
		return fmt.Errorf("--repetitions %d: give a number from 1 to %d", o.Repetitions, maxForkTrials/len(o.Calls))
	case cmd.Flags().Changed("say") && strings.TrimSpace(o.Say) == "":
		return errors.New("--say is blank: give the message, or leave the flag out")
	case len(o.Say) > maxSayBytes || !utf8.ValidString(o.Say):
		return fmt.Errorf("--say must be UTF-8 text of at most %d KiB", maxSayBytes>>10)
	case cmd.Flags().Changed("model") && strings.TrimSpace(o.Model) == "":
		return errors.New("--model is blank: name the model, or leave the flag out")
	case o.price != "" && o.Model == "":
		return errors.New("--price is that of another model: name it with --model")
	case o.price != "":
		if err := protocol.Decode("--price", []byte(o.price), &o.Price); err != nil {
			return err
		}
	}
	return errors.Join(o.Validate(cmd), traces.Unused(o.Out), cli.RequireOutsideRun(parent, o.Out))
}

func runFork(cmd *cobra.Command, dir, trial string, o *forkOptions) error {
	if err := o.validate(cmd, dir); err != nil {
		return err
	}
	parent, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	if o.Fork, err = fork.New(parent, trial, o.Options); err != nil {
		return err
	}
	lock := o.Fork.NewLock
	var calls []string
	for _, point := range o.Fork.Points {
		calls = append(calls, fmt.Sprint(point.Call))
	}
	cli.Progress(cmd, "Forking %s after call %s, in %s. The responses up to there are replayed at no cost.",
		trial, strings.Join(calls, ", "), format.Plural(len(lock.Plan), "trial"))
	o.ParentLock = o.Fork.Lock
	if err := o.Confirm(cmd, lock); err != nil {
		return err
	}
	if o.Engine, err = cli.OpenEngine(cmd); err != nil {
		return err
	}
	defer o.Engine.Close()
	return o.Dispatch(cmd, func(ctx context.Context) (*batch.Result, error) {
		result, err := batch.Run(ctx, lock, parent, o.BatchOptions.Options)
		if err == nil {
			err = refuseDiverged(result, dir)
		}
		return result, err
	})
}

// refuseDiverged names the first trial whose replay went another way. No resume can mend that, so it does not count as unfinished.
func refuseDiverged(result *batch.Result, parent string) error {
	trials := result.Trials
	diverged := slices.DeleteFunc(slices.Clone(trials), func(t traces.Trial) bool { return !t.Continued.Diverged() })
	if len(diverged) == 0 {
		return nil
	}
	first := diverged[0]
	result.Unfinished -= len(diverged)
	return fmt.Errorf("%d of %s did not go on. %s: %s; fork at an earlier call, and see the difference with `belljar replay %s %s`",
		len(diverged), format.Plural(len(trials), "trial"), first.ID, first.Reason, parent, first.Forked.Trial)
}
