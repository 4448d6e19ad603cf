package scorecmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/regrade"
	"github.com/belljar/belljar/scoring/grade"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type gradeOptions struct {
	rules    string
	parallel int
}

func newGrade() *cobra.Command {
	var options gradeOptions
	cmd := &cobra.Command{
		Use:   "grade RUN",
		Short: "Show the graders' scores, or grade the stored answers by new rules",
		Long: `With --rules, grade the stored answers again, with no model call. That adds a record bound by
hash to the rules and to each answer. The first grading stays, a report marks the new one as
post hoc, and no decision reads it. Only rules with an evaluator need an engine.

Without --rules, show the frozen graders' scores and add nothing.`,
		Example: "  belljar grade run\n  belljar grade run --rules stricter.yaml",
		Args:    cli.Arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runGrade(cmd, args[0], options) },
	}
	cmd.Flags().StringVar(&options.rules, "rules", "",
		"grade by this `file`; give an edited protocol, or only its keys grade, tasks.NAME.grade and checks")
	cmd.Flags().IntVar(&options.parallel, "parallel", 1, "how many evaluators run at once")
	cli.EngineFlags(cmd)
	cli.JSONFlag(cmd)
	return cmd
}

func runGrade(cmd *cobra.Command, dir string, options gradeOptions) error {
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	if options.rules == "" {
		grading, err := grade.FrozenGrading(run)
		if err != nil {
			return err
		}
		return printGrading(cmd, run, grading)
	}
	var unscored []string
	grading, fresh, err := grade.Regrade(run, options.rules, func(evaluators grade.Evaluators) (outcomes grade.Outcomes, err error) {
		outcomes, unscored, err = reevaluate(cmd, run, evaluators, options.parallel)
		return outcomes, err
	})
	if err != nil {
		return err
	}
	if !fresh {
		cli.Progress(cmd, "Nothing was added: the run holds this grading already.")
	} else if err := cli.AmendRun(dir, grading.Record); err != nil {
		return err
	} else {
		cli.Progress(cmd, "Recorded a post hoc grading, by the rules with the hash %s.", grading.RulesSHA256)
	}
	if err := printGrading(cmd, run, grading); err != nil || len(unscored) == 0 {
		return err
	}
	return cli.Unmet("these have no score:%s", indentedList(unscored))
}

// reevaluate runs the evaluators of new rules. It fails if none of them gave a score, so that no empty grading is recorded.
func reevaluate(
	cmd *cobra.Command, run *traces.Run, evaluators grade.Evaluators, parallel int,
) (grade.Outcomes, []string, error) {
	engine, err := cli.OpenEngine(cmd)
	if err != nil {
		return nil, nil, err
	}
	defer engine.Close()
	ctx, stop := cli.UntilInterrupted(cmd)
	defer stop()
	cli.Progress(cmd, "Evaluating %s.", format.Plural(len(evaluators.Trials), "trial"))
	outcomes, unscored, err := regrade.Run(ctx, run, evaluators, regrade.Options{
		Engine: engine, Parallel: parallel, Log: func(line string) { cli.Progress(cmd, "%s", line) },
	})
	if ctx.Err() != nil {
		return nil, nil, cli.ExitError{Code: cli.ExitInterrupted, Err: errors.New("interrupted, so nothing was recorded")}
	}
	hasScore := func(byCheck map[string]traces.Outcome) bool { return len(byCheck) > 0 }
	if err == nil && !slices.ContainsFunc(slices.Collect(maps.Values(outcomes)), hasScore) {
		err = cli.Unmet("no evaluator gave a score, so nothing was recorded:%s", indentedList(unscored))
	}
	return outcomes, unscored, err
}

func indentedList(lines []string) string {
	var list strings.Builder
	for _, line := range lines {
		list.WriteString("\n  " + plain.Line(line))
	}
	return list.String()
}

func printGrading(cmd *cobra.Command, run *traces.Run, grading *grade.Grading) error {
	scores := map[string]*float64{}
	for _, trial := range grading.Trials {
		maps.Copy(scores, trial.Scores)
	}
	names := slices.Sorted(maps.Keys(scores))
	rows := [][]string{slices.Concat([]string{"TRIAL", "STATUS"}, names, []string{"PROMPT HASH"})}
	for _, graded := range grading.Trials {
		trial, err := run.Trial(graded.Trial)
		if err != nil {
			return err
		}
		row := []string{trial.ID, format.Status(trial)}
		for _, name := range names {
			row = append(row, format.Score(graded.Scores[name]))
		}
		rows = append(rows, append(row, fmt.Sprintf("%.12s", trial.EffectiveContextHash)))
	}
	return cli.PrintResult(cmd, grading, rows)
}
