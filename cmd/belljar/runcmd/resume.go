package runcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

func newResume() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume RUN",
		Short: "Continue a stopped run, or start a stage that waits for you",
		Long: `Continue a stopped run, or start a stage that waits for you.

Finished trials are skipped. One that was cut off is continued: its recorded responses are
replayed at no cost, and then its model goes on. If only a check was lost, only that runs
again. With model.retries: 0 no trial is continued. Only the run's own lock and inputs are read.`,
		Example: "  belljar resume run\n  belljar resume run --stage main --reason 'the control answers are sound'",
		Args:    cli.Arguments(1, 1),
	}
	options := cli.BatchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.Out = args[0]
		return runResume(cmd, options)
	}
	return cmd
}

func runResume(cmd *cobra.Command, o *cli.BatchOptions) error {
	if err := o.Validate(cmd); err != nil {
		return err
	}
	run, err := traces.Open(o.Out)
	if err != nil {
		return err
	}
	lock, err := protocol.RequireLock(run)
	if fork := run.Started.Fork; fork != nil {
		o.ParentLock = fork.Lock
	}
	run.Close()
	if err != nil {
		return err
	}
	if err := o.Confirm(cmd, lock); err != nil {
		return err
	}
	if o.Engine, err = cli.OpenEngine(cmd); err != nil {
		return err
	}
	defer o.Engine.Close()
	return o.Dispatch(cmd, func(ctx context.Context) (*batch.Result, error) { return batch.Resume(ctx, o.Options) })
}
