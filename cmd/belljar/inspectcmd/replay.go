package inspectcmd

import (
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
	"golang.org/x/sync/errgroup"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/cmd/belljar/imagecmd"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/orchestrator/replay"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// replayFlags are those that replay and shell share.
type replayFlags struct {
	from, image string
}

func (o *replayFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.from, "from", "", "take missing images from this `FILE`; give a bundle or an export")
	cmd.Flags().StringVar(&o.image, "image", "",
		"use another `IMAGE` for the subject; give a protocol, a run, a bundle, an export, a digest, NAME:TAG or an archive")
	cli.EngineFlags(cmd)
}

type replayOptions struct {
	replayFlags
	all      bool
	parallel int
}

func newReplay() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay RUN [TRIAL]",
		Short: "Run a trial again from its recorded model responses, and compare the results",
		Long: `Start a trial's image and client again and serve it the recorded model responses: no key, no provider, no cost.
Each call's result, the final workspace and the answer are compared with the record.
Exit 0 means the same. Exit 1 shows the first difference. The run is not changed.`,
		Example:           "  belljar replay run locks.baseline.1\n  belljar replay run --all --image upgraded/belljar.yaml",
		Args:              cli.Arguments(1, 2),
		ValidArgsFunction: cli.CompleteTrial,
		RunE:              func(cmd *cobra.Command, args []string) error { return runReplay(cmd, args, o) },
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "replay every trial that has run")
	cmd.Flags().IntVar(&o.parallel, "parallel", 1, "how many trials run at once")
	cli.JSONFlag(cmd)
	o.add(cmd)
	return cmd
}

func runReplay(cmd *cobra.Command, args []string, o replayOptions) error {
	if o.all == (len(args) == 2) {
		return errors.New("give either a trial or --all: `belljar ls RUN` lists the trials")
	}
	if o.parallel < 1 {
		return fmt.Errorf("--parallel is %d: give 1 or more", o.parallel)
	}
	run, err := traces.Open(args[0])
	if err != nil {
		return err
	}
	defer run.Close()
	trials, err := trialsToReplay(cmd, run, args[1:])
	if err != nil {
		return err
	}
	results := make([]*replay.Comparison, len(trials))
	err = o.withReplayer(cmd, run, trials, func(ctx context.Context, replayer *replay.Replayer) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(o.parallel)
		for i, trial := range trials {
			group.Go(func() (err error) {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				cli.Progress(cmd, "replaying %s", trial.ID)
				if results[i], err = replayer.Replay(ctx, trial.ID); err != nil {
					return cli.Unmet("replaying %s: %w", trial.ID, err)
				}
				return nil
			})
		}
		return group.Wait()
	})
	results = slices.DeleteFunc(results, func(c *replay.Comparison) bool { return c == nil })
	if len(results) == 0 {
		return err
	}
	return errors.Join(err, reportReplays(cmd, results, o.all))
}

// trialsToReplay returns the trial that is named, or else all that have run.
func trialsToReplay(cmd *cobra.Command, run *traces.Run, named []string) (trials []traces.Planned, err error) {
	if _, err := protocol.RequireLock(run); err != nil {
		return nil, err
	}
	if len(named) > 0 {
		trial, err := run.Trial(named[0])
		if err == nil && run.Attempts(trial.ID) == 0 {
			err = fmt.Errorf("%s is %s, so there is nothing to replay", trial.ID, trial.Status)
		}
		return []traces.Planned{trial.Planned}, err
	}
	for _, trial := range run.Started.Plan {
		if run.Attempts(trial.ID) > 0 {
			trials = append(trials, trial)
		}
	}
	if len(trials) == 0 {
		return nil, fmt.Errorf("no trial of %s has run, so there is nothing to replay", run.Dir())
	}
	if left := len(run.Started.Plan) - len(trials); left > 0 {
		cli.Progress(cmd, "leaving out %s that never ran", format.Plural(left, "trial"))
	}
	return trials, nil
}

// withReplayer runs work with a replayer for the trials. Ctrl-C cancels the context.
func (o *replayFlags) withReplayer(
	cmd *cobra.Command, run *traces.Run, trials []traces.Planned, work func(context.Context, *replay.Replayer) error,
) (err error) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Without this, a closed pipe would kill the process and leave the container and the temporary run behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	defer func() {
		if ctx.Err() != nil {
			err = cli.ExitError{Code: cli.ExitInterrupted}
		}
	}()
	options := replay.Options{Trials: trials, Log: func(line string) { cli.Progress(cmd, "%s", line) }}
	if options.Engine, err = cli.OpenEngine(cmd); err != nil {
		return err
	}
	defer options.Engine.Close()
	if o.from != "" {
		if _, err := bundle.ImportImages(ctx, o.from); err != nil {
			return fmt.Errorf("--from: %w", err)
		}
	}
	if o.image != "" {
		options.Image = func(trial traces.Planned) (protocol.ImagePin, error) {
			image, err := imagecmd.ForTrial(cmd, o.image, trial)
			if imagecmd.IsReference(o.image) || errors.Is(err, images.ErrForeign) {
				engine := func() (sandbox.Runtime, error) { return options.Engine, nil }
				image, err = lockimage.Rebase(ctx, run, trial, o.image, lockimage.Options{Engine: engine, Log: options.Log})
			}
			if err != nil {
				return protocol.ImagePin{}, fmt.Errorf("--image: %w", err)
			}
			cli.Progress(cmd, "using the image %s in place of that of %s", image.Digest, trial.ID)
			return protocol.ImagePin{
				Digest: image.Digest, ConfigDigest: image.ConfigDigest, Arch: image.Arch,
				Env: image.Env, Workdir: image.Dir, User: image.User,
			}, nil
		}
	}
	replayer, err := replay.Open(ctx, run, options)
	if err != nil {
		return err
	}
	defer replayer.Close()
	return work(ctx, replayer)
}

func reportReplays(cmd *cobra.Command, results []*replay.Comparison, all bool) (err error) {
	w := cmd.OutOrStdout()
	differing := 0
	for _, c := range results {
		if !c.Same {
			differing++
		}
		if !cli.WantsJSON(cmd) {
			printComparison(w, c)
		}
	}
	switch {
	case cli.WantsJSON(cmd) && all:
		err = cli.PrintJSON(cmd, results)
	case cli.WantsJSON(cmd):
		err = cli.PrintJSON(cmd, results[0])
	case all:
		fmt.Fprintf(w, "\n%d of %s replayed the same\n", len(results)-differing, format.Plural(len(results), "trial"))
	}
	if err == nil && differing > 0 {
		return cli.ExitError{Code: cli.ExitUnmet}
	}
	return err
}

func printComparison(w io.Writer, c *replay.Comparison) {
	var text strings.Builder
	if first := c.First; first == nil {
		fmt.Fprintf(&text, "%s: the same (%s, %s)\n", c.Trial, format.Plural(c.Calls, "call"), format.Plural(c.Files, "changed file"))
	} else {
		fmt.Fprintf(&text, "%s: differs in %s, first in %s\n", c.Trial, format.Plural(c.Differences, "place"), plain.Line(first.What))
		if first.OnlyOrder {
			text.WriteString("Only the order of the lines differs there, as a folder's listing can between machines.\n")
		}
		text.WriteString(first.Diff)
	}
	for _, note := range c.Notes {
		fmt.Fprintf(&text, "  note: %s\n", plain.Line(note))
	}
	fmt.Fprint(w, plain.Text(text.String()))
}
