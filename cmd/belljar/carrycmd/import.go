package carrycmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/traces/importer"
)

func newImport() *cobra.Command {
	var o importer.Options
	cmd := &cobra.Command{
		Use:   "import FILE... --out RUN",
		Short: "Make a run from traces that were captured elsewhere",
		Long: "Make a run from traces that were captured elsewhere, one trial a file: Claude Code's stream-json and\n" +
			"transcripts, Codex's exec --json and rollouts, the other clients' streams, mini-swe-agent's trajectories\n" +
			"and ATIF. Inspect's logs give one trial a sample. A folder is searched for them all.",
		Example: "  belljar import ~/.claude/projects/-work --out run\n  belljar import events.jsonl --strict --out run",
		Args:    cli.Arguments(1, -1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runImport(cmd, args, o) },
	}
	cmd.Flags().StringVar(&o.Out, "out", "", "the folder for the new run")
	cmd.Flags().BoolVar(&o.Strict, "strict", false, "reject a trial with an unknown event or a cut last line")
	cli.JSONFlag(cmd)
	return cmd
}

func runImport(cmd *cobra.Command, names []string, o importer.Options) error {
	if o.Out == "" {
		return errors.New("--out is missing: name a new folder for the run")
	}
	o.Belljar = cli.Version()
	report, err := importer.Import(names, o)
	if err != nil {
		return err
	}
	for _, name := range report.Skipped {
		cli.Progress(cmd, "%s: skipped, as it is no trace", plain.Line(name))
	}
	var trials []traces.Trial
	for _, trial := range report.Trials {
		trials = append(trials, trial.Trial)
		for _, file := range trial.Files {
			for _, note := range file.Notes {
				cli.Progress(cmd, "%s: %s", plain.Line(file.Name), plain.Line(note))
			}
			if file.Unknown > 0 {
				cli.Progress(cmd, "%s: %s not recognised, and kept", plain.Line(file.Name), format.Plural(file.Unknown, "line"))
			}
		}
	}
	cli.Progress(cmd, "imported %s, with the client as the only witness; `belljar audit %s --forbid RULES` looks for contamination",
		format.Plural(len(trials), "trial"), o.Out)
	return cli.PrintTrials(cmd, report, trials)
}
