package imagecmd

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/internal/newfile"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/traces/format"
)

// Command returns `belljar image`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Build, inspect, compare, move and remove images",
		Long: `Build, inspect, compare, move and remove the images that trials run in.

A TARGET is a protocol, a lock, a run, a bundle, an export, or the digest of an image in the cache (its first digits will do).`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBuild(), newInspect(), newDiff(), newExport(), newImport(), newPrune())
	return cmd
}

type buildOptions struct {
	fresh bool
	arch  string
}

func newBuild() *cobra.Command {
	var options buildOptions
	cmd := &cobra.Command{
		Use:               "build PROTOCOL",
		Short:             "Build a protocol's images, and pin them in its lock",
		Example:           "  belljar image build belljar.yaml\n  belljar image build belljar.yaml --fresh",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE:              func(cmd *cobra.Command, args []string) error { return runBuild(cmd, args[0], options) },
	}
	cmd.Flags().BoolVar(&options.fresh, "fresh", false, "build Debian and Dockerfile bases again, and update the lock")
	cli.ArchFlag(cmd, &options.arch, "images'")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runBuild(cmd *cobra.Command, path string, options buildOptions) error {
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	freezeOptions.Arch, freezeOptions.SkipScan = options.arch, true
	var frozen *freeze.Frozen
	var err error
	if options.fresh {
		freezeOptions.Update, freezeOptions.Fresh = true, true
		frozen, err = freeze.Freeze(cmd.Context(), path, freezeOptions)
	} else {
		frozen, err = freeze.LockForRun(cmd.Context(), path, "", freezeOptions)
	}
	if err != nil {
		return err
	}
	built, err := lockimage.Ensure(cmd.Context(), frozen.Lock, frozen.Source, freezeOptions.Images())
	if err != nil {
		return err
	}
	return printImages(cmd, built)
}

func printImages(cmd *cobra.Command, list []*images.Image) error {
	rows := [][]string{{"IMAGE", "ARCH", "LAYERS", "SIZE"}}
	for _, image := range list {
		var size int64
		for _, layer := range image.Layers {
			size += layer.Size
		}
		rows = append(rows, []string{image.Digest, image.Arch, fmt.Sprint(len(image.Layers)), format.Size(size)})
	}
	return cli.PrintResult(cmd, list, rows)
}

type exportOptions struct {
	out string
	targetOptions
}

func newExport() *cobra.Command {
	var options exportOptions
	cmd := &cobra.Command{
		Use:   "export TARGET --out FILE",
		Short: "Write images to one archive",
		Long: `Write the images of a protocol, a lock or a run to one tar archive. It is an OCI layout,
and "belljar image import", "docker load" and "ctr images import" all read it.`,
		Example: "  belljar image export belljar.yaml --out images.tar\n  belljar image export run --out images.tar",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runExport(cmd, args[0], options) },
	}
	cmd.Flags().StringVar(&options.out, "out", "", "the file to write")
	options.flags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runExport(cmd *cobra.Command, target string, options exportOptions) error {
	if options.out == "" {
		return errors.New("name the file to write with --out")
	}
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		if err := cli.RequireOutsideRun(target, options.out); err != nil {
			return err
		}
	}
	var list []*images.Image
	err := newfile.Write(options.out, func(w io.Writer) error {
		found, err := options.find(cmd, target, true)
		if err != nil {
			return err
		}
		for _, one := range found {
			list = append(list, one.image)
		}
		return images.WriteArchive(w, list...)
	})
	if err != nil {
		return err
	}
	cli.Progress(cmd, "wrote %s, with %s", options.out, format.Plural(len(list), "image"))
	return printImages(cmd, list)
}

func newImport() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import FILE",
		Short:   "Load the images of an export or bundle into the cache",
		Example: "  belljar image import images.tar\n  belljar replay run locks.baseline.1",
		Args:    cli.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			imported, err := bundle.ImportImages(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printImages(cmd, imported)
		},
	}
	cli.JSONFlag(cmd)
	return cmd
}
