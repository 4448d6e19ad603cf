package carrycmd

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/bundle/archive"
)

func newMerge() *cobra.Command {
	var options bundle.MergeOptions
	cmd := &cobra.Command{
		Use:   "merge [PROTOCOL] SHARD... --out RUN",
		Short: "Combine the runs of bundles into one run",
		Long: `Verify the runs of bundles, make one run of them, and settle their shares of the budget.
The checks, graders and audit rules that need private inputs run now. The shards stay as they are.

With PROTOCOL, the shards must have its lock, and it gives the private inputs.
That is needed only on another machine than the one that made the bundles.`,
		Example: "  belljar merge node-1/run node-2/run --out run",
		Args:    cli.Arguments(1, -1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runMerge(cmd, args, options) },
	}
	cmd.Flags().StringVar(&options.Out, "out", "", "the new folder for the merged `RUN`")
	cmd.Flags().IntVar(&options.Parallel, "parallel", 2, "how many trials are checked at once")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runMerge(cmd *cobra.Command, shards []string, options bundle.MergeOptions) error {
	if info, err := os.Stat(shards[0]); err == nil && !info.IsDir() && !archive.Is(shards[0]) {
		options.Protocol, shards = shards[0], shards[1:]
	}
	switch {
	case options.Out == "":
		return errors.New("--out is missing: name a new folder for the merged run")
	case len(shards) == 0:
		return errors.New("no shard is named: give the folders that `belljar run BUNDLE` wrote")
	}
	for _, shard := range shards {
		if archive.Is(shard) {
			return fmt.Errorf("%s is a bundle: give the folder that `belljar run %[1]s` wrote", shard)
		}
		if err := cli.RequireOutsideRun(shard, options.Out); err != nil {
			return err
		}
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	options.Freeze, options.Version = freezeOptions, cli.Version()
	var result *batch.Result
	err := cli.Interruptible(cmd, func(ctx context.Context) (err error) {
		result, err = bundle.Merge(ctx, shards, options)
		return err
	})
	if err != nil {
		return err
	}
	err = cli.PrintTrials(cmd, result.Trials, result.Trials)
	cli.Progress(cmd, "The run is in %s, with the seal %s", options.Out, result.Seal)
	if err == nil && result.Unfinished > 0 {
		return cli.Unmet("trials left errored, interrupted or pending: %d; merge again once their shards are finished, "+
			"or run them here with `belljar resume %s`", result.Unfinished, options.Out)
	}
	return err
}
