package carrycmd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/scoring/report"
	"github.com/belljar/belljar/traces"
)

type exportOptions struct {
	format, out  string
	private      bool
	redact, keep []string
}

// exportFormats holds the writer of each format.
var exportFormats = map[string]func(*cobra.Command, *traces.Run, exportOptions) error{
	"atif": exportATIF, "csv": exportCSV, "public": exportPublic,
}

func newExport() *cobra.Command {
	var options exportOptions
	formats := slices.Sorted(maps.Keys(exportFormats))
	cmd := &cobra.Command{
		Use:   "export RUN --format FORMAT --out PATH",
		Short: "Write a run in another format, or as a copy to publish",
		Example: "  belljar export run --format public --out published\n  belljar export run --format csv --out trials.csv\n" +
			"  belljar export run --format atif --out trajectories",
		Args: cli.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return runExport(cmd, args[0], formats, options) },
	}
	cmd.Flags().StringVar(&options.format, "format", "", "one of "+strings.Join(formats, ", "))
	cmd.Flags().StringVar(&options.out, "out", "", "the file or folder to write")
	cmd.Flags().BoolVar(&options.private, "with-private", false, "include oracles, rubrics and canaries in a public copy")
	cmd.Flags().StringArrayVar(&options.redact, "redact", nil, "also redact this text in a public copy (can be repeated)")
	cmd.Flags().StringArrayVar(&options.keep, "keep", nil, "never redact this text in a public copy (can be repeated)")
	cli.JSONFlag(cmd)
	cli.CompleteFlag(cmd, "format", formats)
	return cmd
}

func runExport(cmd *cobra.Command, dir string, formats []string, options exportOptions) error {
	options.format = strings.ToLower(options.format)
	write := exportFormats[options.format]
	switch {
	case options.format == "":
		return fmt.Errorf("--format is missing: choose one of %s", strings.Join(formats, ", "))
	case write == nil:
		return fmt.Errorf("--format is %q: choose one of %s", options.format, strings.Join(formats, ", "))
	case options.out == "":
		return errors.New("--out is missing: name the file or folder to write")
	case options.format != "public" && (options.private || len(options.redact)+len(options.keep) > 0):
		return errors.New("--with-private, --redact and --keep belong to --format public: export that first, and then the copy")
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	if err := cli.RequireOutsideRun(dir, options.out); err != nil {
		return err
	}
	return write(cmd, run, options)
}

func exportCSV(cmd *cobra.Command, run *traces.Run, options exportOptions) error {
	if cli.WantsJSON(cmd) && options.out == "-" {
		return errors.New("the CSV and the JSON cannot both go to standard output: give --out a file")
	}
	var rows bytes.Buffer
	if err := report.CSV(&rows, run); err != nil {
		return err
	}
	if err := cli.WriteOut(cmd, run.Dir(), options.out, rows.Bytes()); err != nil || !cli.WantsJSON(cmd) {
		return err
	}
	return cli.PrintJSON(cmd, map[string]any{"out": options.out, "trials": len(run.Started.Plan)})
}
