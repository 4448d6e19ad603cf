package scorecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/decide"
	"github.com/belljar/belljar/scoring/report"
	"github.com/belljar/belljar/traces"
)

type reportOptions struct {
	format, out, check string
	full, exitCode     bool
}

// reportFormats holds the formats by name and by file extension.
var reportFormats = map[string]report.Format{
	"text": report.Text, "txt": report.Text, "terminal": report.Text, "markdown": report.Markdown, "md": report.Markdown,
	"json": report.JSON, "html": report.HTML, "htm": report.HTML,
}

func newReport() *cobra.Command {
	var options reportOptions
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Give the decision, the scores and the limits of the evidence",
		Long: `With no flag it prints a summary that fits a screen. The same run always gives the same bytes.
A report names the last record of the run that it covers. --check compares a published copy with the run
up to that record, whatever was added later. For a report that an earlier release wrote,
it confirms that record and shows what would read differently today.`,
		Example: "  belljar report run\n  belljar report run --out report.html\n  belljar report run --check report.html",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runReport(cmd, args[0], options) },
	}
	cmd.Flags().StringVar(&options.format, "format", "", "text, markdown, json or html (default: by the extension of --out, or else text)")
	cmd.Flags().StringVar(&options.out, "out", "", "write to this `file`")
	cmd.Flags().StringVar(&options.check, "check", "", "check that the report in this `file` matches the run")
	cmd.Flags().BoolVar(&options.full, "full", false, "print the whole report")
	cmd.Flags().BoolVar(&options.exitCode, "exit-code", false, "exit 1 unless the decision is pass")
	cli.JSONFlag(cmd)
	cli.CompleteFlag(cmd, "format", []string{"text", "markdown", "json", "html"})
	return cmd
}

func runReport(cmd *cobra.Command, dir string, options reportOptions) error {
	format := reportFormats[strings.ToLower(options.format)]
	switch {
	case options.format != "" && format == "":
		return fmt.Errorf("--format is %q: choose text, markdown, json or html", options.format)
	case options.check != "" && options.out != "":
		return errors.New("--check writes nothing: leave out --out")
	case cli.WantsJSON(cmd) && cmp.Or(format, report.JSON) != report.JSON:
		return fmt.Errorf("--json and --format %s differ: keep one", options.format)
	case cli.WantsJSON(cmd):
		format = report.JSON
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	if options.check != "" {
		err = checkReport(cmd, run, options)
	} else {
		err = writeReport(cmd, run, format, options)
	}
	if err != nil || !options.exitCode {
		return err
	}
	return requirePass(run)
}

// requirePass returns the error of exit code 1 unless the run's decision is pass.
func requirePass(run *traces.Run) error {
	results, err := scoring.Evaluate(run)
	switch {
	case err != nil:
		return err
	case results.Decision == nil:
		return cli.Unmet("the run has no decision to pass: give its protocol decision.clauses")
	case results.Decision.Outcome != decide.Pass:
		return cli.Unmet("the decision is %s", results.Decision.Outcome)
	}
	return nil
}

func writeReport(cmd *cobra.Command, run *traces.Run, format report.Format, options reportOptions) error {
	if format == "" && options.out == "" && !options.full {
		format = report.Brief
	}
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(options.out), "."))
	if format == "" && extension != "" && reportFormats[extension] == "" {
		cli.Progress(cmd, "warning: belljar has no format for .%s, so this is plain text: use .html, .md or .json for another", extension)
	}
	text, err := report.Render(run, cmp.Or(format, reportFormats[extension], report.Text))
	if err != nil {
		return err
	}
	return cli.WriteOut(cmd, run.Dir(), cmp.Or(options.out, "-"), text)
}

func checkReport(cmd *cobra.Command, run *traces.Run, options reportOptions) error {
	published, err := os.ReadFile(options.check)
	if err != nil {
		return fmt.Errorf("%w: give --check a file that `belljar report` wrote", err)
	}
	checked, failed := report.Check(run, published)
	if failed != nil && !errors.Is(failed, report.ErrDiffers) {
		return failed
	}
	latest := checked.Head == run.Head()
	if cli.WantsJSON(cmd) {
		err = cli.PrintJSON(cmd, struct {
			OK     bool `json:"ok"`
			Same   bool `json:"same"` // the text is confirmed, and not only the head
			Latest bool `json:"latest"`
			report.Checked
		}{failed == nil, failed == nil && checked.Diff == "", latest, checked})
	} else if failed == nil {
		err = printChecked(cmd.OutOrStdout(), checked)
	}
	if failed != nil {
		return cli.Unmet("%s: %w", options.check, failed)
	}
	if !latest {
		cli.Progress(cmd, "Records were added to the run after that, so its report may now say more.")
	}
	return err
}

func printChecked(w io.Writer, checked report.Checked) (err error) {
	if checked.Diff == "" {
		_, err = fmt.Fprintf(w, "Confirmed: this is the run's report at journal head %s.\n", checked.Head)
		return err
	}
	_, err = fmt.Fprintf(w, "The run has the journal head %s that this report cites.\n"+
		"The report has format %d, and this belljar writes format %d, so it cannot tell an edit from a change of the rules.\n"+
		"Today the lines with - would read as those with +:\n\n%s", checked.Head, checked.Rules, traces.Rules, plain.Text(checked.Diff))
	return err
}
