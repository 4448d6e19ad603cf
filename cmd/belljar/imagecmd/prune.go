package imagecmd

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces/format"
)

func newPrune() *cobra.Command {
	var options images.PruneOptions
	cmd := &cobra.Command{
		Use:   "prune [RUN...]",
		Short: "Remove the images that no known run or lock needs",
		Long: `Remove from the cache and the engine the images that no known run or lock needs.

A run or lock is known if it was made on this machine and is still where it was made.
Name any run that you have moved or copied here: it is then known from now on.`,
		Example: "  belljar image prune --dry-run\n  belljar image prune archive/run-1 archive/run-2",
		RunE:    func(cmd *cobra.Command, args []string) error { return runPrune(cmd, args, options) },
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be removed")
	cmd.Flags().BoolVar(&options.RunsOnly, "runs-only", false,
		"keep only the images that runs need; those of locks and imported files go too")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runPrune(cmd *cobra.Command, runs []string, options images.PruneOptions) error {
	store, err := openImageCache()
	if err != nil {
		return err
	}
	for _, path := range runs {
		lock, _, release, err := openLock(cmd, path, freeze.Options{})
		if err != nil {
			return err
		}
		release()
		var digests []string
		for _, pin := range lock.Images {
			digests = append(digests, pin.Digest)
		}
		if err := store.Hold(path, digests); err != nil {
			return err
		}
	}
	if !options.DryRun {
		engine, err := cli.OpenEngine(cmd)
		if err != nil {
			cli.Progress(cmd, "warning: pruning only the cache: %v", err)
		} else {
			defer engine.Close()
			if unloader, ok := engine.(sandbox.Unloader); ok {
				options.Unload = unloader.Unload
			}
		}
	}
	pruned, pruneErr := store.Prune(cmd.Context(), options)
	if cli.WantsJSON(cmd) {
		err = cli.PrintJSON(cmd, pruned)
	} else {
		err = printPruned(cmd, pruned, options.DryRun)
	}
	if pruneErr != nil {
		return cli.Unmet("not all could be removed: %w", pruneErr)
	}
	return err
}

func printPruned(cmd *cobra.Command, pruned images.Pruned, dryRun bool) error {
	removed, summary := "removed", "Removed %s and freed %s.\n"
	if dryRun {
		removed, summary = "to remove", "This would remove %s and free %s.\n"
	}
	var rows [][]string
	for _, digest := range pruned.Removed {
		rows = append(rows, []string{removed, shortHashes(digest)})
	}
	for _, digest := range slices.Sorted(maps.Keys(pruned.Spared)) {
		rows = append(rows, []string{"spared", shortHashes(digest), cli.Abridged(pruned.Spared[digest])})
	}
	if err := cli.PrintTable(cmd.OutOrStdout(), rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), summary, format.Plural(len(pruned.Removed), "image"), format.Size(pruned.Freed))
	return err
}
