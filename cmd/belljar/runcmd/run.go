package runcmd

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/bundle/archive"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/orchestrator/reuse"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run PROTOCOL|BUNDLE --out RUN",
		Short: "Run the trials of a protocol or bundle, each in a fresh container",
		Long: `Run the trials of a protocol or bundle, each in a fresh container.

A run on the scripted model writes its own lock. A paid run needs --lock with the hash that
"belljar freeze" printed, or a confirmation at a terminal.

With --reuse, it takes over every trial of an earlier run whose set-up is unchanged, and
runs only the rest. "belljar check --reuse" shows first which those are.

After the first Ctrl-C no further trial starts, and running ones finish. The second interrupts them.`,
		Example:           "  belljar run belljar.yaml --out run --parallel 4\n  belljar run belljar.yaml --out larger --reuse run",
		ValidArgsFunction: cli.CompleteProtocol,
		Args:              cli.Arguments(1, 1),
	}
	options := cli.BatchFlags(cmd)
	cmd.Flags().StringVar(&options.Out, "out", "", "the new folder for the `RUN`'s evidence")
	earlier := cmd.Flags().String("reuse", "", "reuse this `RUN`'s trials where their set-up is unchanged")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runRun(cmd, args[0], *earlier, options) }
	return cmd
}

func runRun(cmd *cobra.Command, file, reuseDir string, o *cli.BatchOptions) error {
	if o.Out == "" {
		return errors.New("--out is missing: name a new folder for the run, as in --out run")
	}
	err := errors.Join(o.Validate(cmd), traces.Unused(o.Out), validateReuse(cmd, reuseDir, o.Out))
	switch isBundle := archive.Is(file); {
	case isBundle && err != nil:
		return err
	case isBundle && reuseDir != "":
		return fmt.Errorf("--reuse needs a protocol, and %s is a bundle: run the protocol, or leave --reuse out", file)
	case isBundle:
		return runBundled(cmd, file, o)
	case cli.IsArchive(file):
		return fmt.Errorf("%s is an archive, and neither a protocol nor a bundle: if it is a compressed bundle, decompress it", file)
	case err != nil:
		_, faults := freeze.Prepare(file, false)
		return errors.Join(faults, err)
	}
	var earlier *reuse.Earlier
	if reuseDir != "" {
		if earlier, err = reuse.Open(reuseDir); err != nil {
			return err
		}
		defer earlier.Close()
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	// The engine is tried first, so that a missing one is found before an image is built, and is reported with the protocol's faults.
	if o.Engine, err = freezeOptions.Engine(); err != nil {
		_, faults := freeze.Prepare(file, false)
		return errors.Join(faults, err)
	}
	if err := cli.RequireLimits(cmd.Context(), o.Engine); err != nil {
		return err
	}
	info, err := o.Engine.Info(cmd.Context())
	if err != nil {
		return err
	}
	freezeOptions.Arch = info.Arch
	frozen, err := freeze.LockForRun(cmd.Context(), file, o.Lock, freezeOptions)
	if err != nil {
		return err
	}
	lock, source := frozen.Lock, frozen.Source
	if earlier != nil {
		if o.Reuse, err = planReuse(cmd, earlier, frozen); err != nil {
			return err
		}
	}
	o.ShowPlan = func(w io.Writer) error { return printPlan(w, frozen, o.Reuse) }
	if err := o.Confirm(cmd, lock); err != nil {
		return err
	}
	return o.Dispatch(cmd, func(ctx context.Context) (*batch.Result, error) {
		return batch.Run(ctx, lock, source, o.Options)
	})
}

// runBundled is `run` for a bundle.
func runBundled(cmd *cobra.Command, file string, o *cli.BatchOptions) error {
	opened, err := bundle.Open(cmd.Context(), file)
	if err != nil {
		return err
	}
	defer opened.Close()
	cli.Progress(cmd, "%s verifies: %d of the %s of %s",
		file, len(opened.Plan), format.Plural(len(opened.Lock.Plan), "trial"), opened.Lock.Protocol.Name)
	if o.Engine, err = cli.OpenEngine(cmd); err != nil {
		return err
	}
	defer o.Engine.Close()
	if err := o.Confirm(cmd, opened.Lock); err != nil {
		return err
	}
	return o.Dispatch(cmd, func(ctx context.Context) (*batch.Result, error) { return opened.Run(ctx, o.Options) })
}
