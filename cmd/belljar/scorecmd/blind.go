package scorecmd

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type blindOptions struct {
	out, rubric string
	show        []string
}

func newBlind() *cobra.Command {
	var options blindOptions
	cmd := &cobra.Command{
		Use:   "blind RUN --out DIR",
		Short: "Write each answer into a packet for scorers, with its arm hidden",
		Long: `Write each answer with its task, rubric, oracle and sources under a random id, and an empty
sheet. Only the run knows each id's trial. A second call gives the same ids, so several scorers can share them.

A run whose protocol has no rubric, or that was imported, is marked by --rubric or else by one
question: does the answer do what the task asks? The report says that such a rubric was chosen afterwards.`,
		Example: "  belljar blind run --out packets\n  belljar view packets\n  belljar score run packets/sheet.csv --scorer first",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runBlind(cmd, args[0], options) },
	}
	cmd.Flags().StringVar(&options.out, "out", "", "the new `folder` to write")
	cmd.Flags().StringVar(&options.rubric, "rubric", "",
		"take the rubric from this `file`; it is YAML with criteria, marks and flags, for a run that has none")
	cmd.Flags().StringSliceVar(&options.show, "show", nil, "also show these `PARTS` of the work: "+strings.Join(blind.Showable, ", "))
	cli.CompleteFlag(cmd, "show", blind.Showable)
	cli.JSONFlag(cmd)
	return cmd
}

// checkPacketFolder refuses an --out that cannot take the packets of the run in dir.
func checkPacketFolder(dir, out string) error {
	if out == "" {
		return errors.New("--out is missing: name a new folder for the packets")
	}
	if err := cli.RequireOutsideRun(dir, out); err != nil {
		return err
	}
	return blind.Unused(out)
}

func runBlind(cmd *cobra.Command, dir string, options blindOptions) error {
	var folder *blind.Folder
	var warnings []blind.Warning
	if err := cli.AmendRun(dir, func(w *traces.Writer) (err error) {
		if err = checkPacketFolder(dir, options.out); err == nil && options.rubric != "" {
			err = blind.SetRubric(w, options.rubric)
		}
		if err == nil {
			err = blind.Show(w, options.show)
		}
		if err == nil {
			folder, warnings, err = blind.Prepare(w)
		}
		if err != nil {
			return err
		}
		return folder.Write(options.out)
	}); err != nil {
		return err
	}
	for _, warning := range warnings {
		cli.Progress(cmd, "warning: %s", plain.Line(warning.Text))
	}
	if folder.PostHoc() && options.rubric == "" {
		cli.Progress(cmd, "No rubric was frozen with this run, so its marks will be post hoc. --rubric FILE sets the questions.")
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, map[string]any{
			"out": options.out, "packets": len(folder.Packets), "warnings": append([]blind.Warning{}, warnings...),
		})
	}
	cli.Progress(cmd, "Wrote %s to %s. Fill in %s, or mark with `belljar view %[2]s`; then import the sheet with `belljar score`.",
		format.Plural(len(folder.Packets), "packet"), options.out, filepath.Join(options.out, "sheet.csv"))
	return nil
}
