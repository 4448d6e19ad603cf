package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// ScriptedNotice goes with every result of the scripted model.
const ScriptedNotice = "The model is scripted: its tool calls really ran, but the results say nothing about any real model."

// PrintTrials writes a command's result to standard output: value with --json, and otherwise the table of trials.
func PrintTrials(cmd *cobra.Command, value any, trials []traces.Trial) error {
	if WantsJSON(cmd) {
		return PrintJSON(cmd, value)
	}
	return writeTrialTable(cmd.OutOrStdout(), trials)
}

// writeTrialTable writes the table of trials, with a line that sums it up.
func writeTrialTable(w io.Writer, trials []traces.Trial) error {
	rows := [][]string{{"TRIAL", "STATUS", "CALLS", "TURNS", "WORDS", "TIME", "USD", "VERDICT"}}
	scripted := 0
	for _, t := range trials {
		verdict := format.Verdict(t)
		if t.Attempt == 0 {
			verdict = format.Unknown
		}
		rows = append(rows, []string{
			t.ID, format.Status(t), format.Count(t.Calls), format.Count(t.Turns), format.Count(t.Words),
			format.Duration(t.ElapsedMS), format.USD(t.USD), verdict,
		})
		if t.Scripted {
			scripted++
		}
	}
	addScoreColumn(rows, trials)
	if err := PrintTable(w, rows); err != nil {
		return err
	}
	summary := "\n" + format.Tally(trials) + "."
	if failed := format.FailedSends(trials...); failed != "" {
		summary += "\n" + failed
	}
	if scripted > 0 && scripted == len(trials) {
		summary += "\n" + ScriptedNotice
	} else if scripted > 0 {
		summary += fmt.Sprintf("\nThe model is scripted in %d of them, whose results say nothing about any real model.", scripted)
	}
	_, err := fmt.Fprintln(w, summary)
	return err
}

// addScoreColumn gives the scores of the completed trials, if there are any. How the others count is for the report to say.
func addScoreColumn(rows [][]string, trials []traces.Trial) {
	scored := func(t traces.Trial) bool { return t.Status == traces.Completed && len(t.Scores) > 0 }
	if !slices.ContainsFunc(trials, scored) {
		return
	}
	rows[0] = append(rows[0], "SCORES")
	for i, t := range trials {
		cell := format.Unknown
		if scored(t) {
			var scores []string
			for _, name := range slices.Sorted(maps.Keys(t.Scores)) {
				scores = append(scores, name+"="+format.Score(t.Scores[name]))
			}
			cell = format.FirstFew(scores)
		}
		rows[i+1] = append(rows[i+1], cell)
	}
}
