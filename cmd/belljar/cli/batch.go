package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// BatchOptions says how a command runs a batch of trials.
type BatchOptions struct {
	batch.Options
	// ShowPlan, if set, prints the whole plan before a confirmation.
	ShowPlan func(io.Writer) error
	// Lock is the hash that the user gave with --lock.
	Lock string
	// ParentLock is set for a fork. It is the hash of its parent's lock, which confirms it as its own does.
	ParentLock string
	// TrialsAreProgress sends the table of trials to standard error, for a command whose result is something else.
	TrialsAreProgress bool
	// ReviewWith and GoOnWith, if set, stand in messages for `belljar check` and for `belljar resume RUN`.
	ReviewWith, GoOnWith string
}

// DispatchFlags adds the flags that run, resume and fork share.
func DispatchFlags(cmd *cobra.Command) *BatchOptions {
	o := &BatchOptions{}
	EngineFlags(cmd)
	flags := cmd.Flags()
	flags.IntVar(&o.Parallel, "parallel", 1, "how many trials run at once")
	flags.StringVar(&o.Lock, "lock", "", "confirm a paid run with the `SHA256` that freeze printed")
	JSONFlag(cmd)
	return o
}

// BatchFlags is DispatchFlags with those that pick trials and number their attempts.
func BatchFlags(cmd *cobra.Command) *BatchOptions {
	o, flags := DispatchFlags(cmd), cmd.Flags()
	flags.StringSliceVar(&o.Only, "only", nil, "run only these `TRIALS`; give ids, patterns such as '*.baseline.1', tasks or arms")
	flags.StringVar(&o.Stage, "stage", "", "run only the stage with this `NAME`")
	flags.StringVar(&o.Release, "reason", "", "start the waiting --stage, and record this `TEXT` as the reason")
	flags.IntVar(&o.Attempt, "attempt", 0, "number the attempts `N`; no other run of this lock may have used that number")
	return o
}

// Validate refuses a number that is out of range.
func (o *BatchOptions) Validate(cmd *cobra.Command) error {
	if o.Parallel < 1 || o.Parallel > 10_000 {
		return fmt.Errorf("--parallel %d: give a number from 1 to 10000", o.Parallel)
	}
	if cmd.Flags().Changed("attempt") && (o.Attempt < 1 || o.Attempt > 1_000_000) {
		return fmt.Errorf("--attempt %d: give a number from 1 to 1000000", o.Attempt)
	}
	return nil
}

// Confirm holds a paid batch back until the user has named its lock or agreed at a terminal.
func (o *BatchOptions) Confirm(cmd *cobra.Command, lock *protocol.Lock) error {
	warnOfDeadlock(cmd, lock, o.Parallel)
	hash := cmp.Or(o.ParentLock, lock.SHA256())
	if o.Lock != "" {
		if given := strings.TrimPrefix(strings.ToLower(o.Lock), "sha256:"); given != hash && given != lock.SHA256() {
			return fmt.Errorf("--lock %s is not this lock, whose hash is %s: review what changed, then pass the whole hash", o.Lock, hash)
		}
		return nil
	}
	if !lock.Paid() {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return fmt.Errorf("this run pays for model calls: review it with %s, then pass --lock %s or confirm at a terminal",
			cmp.Or(o.ReviewWith, "`belljar check`"), hash)
	}
	if o.ShowPlan == nil {
		summarizeLock(cmd, lock)
	} else if err := o.ShowPlan(cmd.ErrOrStderr()); err != nil {
		return err
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Type yes to run it: ")
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("not confirmed, so nothing was run")
	}
	return nil
}

// summarizeLock shows the plan and cost of a lock whose protocol file is not available.
func summarizeLock(cmd *cobra.Command, lock *protocol.Lock) {
	p, worst := lock.Protocol, price.Estimate(lock)
	Progress(cmd, "%s: %s (%s, %s, %s)\nlock %s", p.Name, format.Plural(len(lock.Plan), "trial"), format.Plural(len(p.Tasks), "task"),
		format.Plural(len(p.Arms), "arm"), format.Plural(p.Repetitions, "repetition"), lock.SHA256())
	for _, model := range lock.Models() {
		Progress(cmd, "model %s (%s)", model.Name, model.Provider)
	}
	for _, warning := range worst.Warnings {
		Progress(cmd, "warning: %s", warning)
	}
	if worst.USD != nil {
		Progress(cmd, "worst-case cost: %s USD", worst.USD)
	}
	if worst.Requests != nil {
		Progress(cmd, "at most %d requests", *worst.Requests)
	}
}

// Dispatch runs a batch with a progress display, and prints its trials.
// The first Ctrl-C lets the running trials finish, and the second interrupts them.
func (o *BatchOptions) Dispatch(cmd *cobra.Command, start func(context.Context) (*batch.Result, error)) error {
	if err := RequireLimits(cmd.Context(), o.Engine); err != nil {
		return err
	}
	display := newDisplay(cmd.ErrOrStderr())
	ctx, interrupt := context.WithCancel(cmd.Context())
	defer interrupt()
	drain, signals := make(chan struct{}), make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	// A closed pipe on standard error must not end a batch in which money is being spent.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	note := func(text string) { display.observe(batch.Event{Note: text}) }
	go func() {
		select {
		case <-ctx.Done():
			return
		case first := <-signals:
			close(drain)
			if first == os.Interrupt {
				note("No more trials will start. Press Ctrl-C again to interrupt those that are running.")
				select {
				case <-ctx.Done():
					return
				case <-signals:
				}
			}
		}
		note("Interrupting. All that was captured is kept.")
		interrupt()
	}()

	o.Version, o.Drain, o.Observe = Version(), drain, display.observe
	o.Activity = display.setActivity
	result, err := start(ctx)
	display.close()
	if result != nil {
		err = errors.Join(err, o.report(cmd, result))
	}
	select {
	case <-drain:
		return ExitError{Code: ExitInterrupted, Err: err}
	default:
	}
	if err != nil && result != nil {
		return ExitError{Code: ExitUnmet, Err: err}
	}
	return err
}

func (o *BatchOptions) report(cmd *cobra.Command, result *batch.Result) (err error) {
	if o.TrialsAreProgress {
		err = writeTrialTable(cmd.ErrOrStderr(), result.Trials)
	} else {
		err = PrintTrials(cmd, result.Trials, result.Trials)
	}
	if result.Seal != "" {
		Progress(cmd, "The run is in %s, with the seal %s", o.Out, result.Seal)
	}
	if result.Seal != "" && result.Unfinished == 0 && !o.TrialsAreProgress && !WantsJSON(cmd) {
		next := "Next: `belljar report %s` gives the result, and `belljar view %[1]s` shows each trial."
		if len(o.Only) > 0 && slices.ContainsFunc(result.Trials, func(t traces.Trial) bool { return t.Status == traces.Pending }) {
			next = "Next: `belljar view %s` shows each trial so far, and `belljar resume %[1]s` runs the pending ones."
		}
		Progress(cmd, next, format.Argv([]string{o.Out}))
	}
	if result.Stopped != "" {
		Progress(cmd, "The batch stopped early: %s", result.Stopped)
	}
	if err == nil && result.Unfinished > 0 {
		err = fmt.Errorf("of the trials that you asked for, %d did not finish: %s runs those that can go on",
			result.Unfinished, cmp.Or(o.GoOnWith, "`"+o.resumeCommand()+"`"))
	}
	return err
}

// resumeCommand goes on with the trials that this batch picked. Without its flags, a resume after a pilot would pay for the whole study.
func (o *BatchOptions) resumeCommand() string {
	argv := []string{"belljar", "resume", o.Out}
	if o.Stage != "" {
		argv = append(argv, "--stage", o.Stage)
	}
	if len(o.Only) > 0 {
		argv = append(argv, "--only", strings.Join(o.Only, ","))
	}
	return format.Argv(argv)
}
