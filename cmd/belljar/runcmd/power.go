package runcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/estimate"
	"github.com/belljar/belljar/scoring/stats"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

type powerOptions struct {
	estimate.Assumptions
	effect, power, usd float64
	pilot, score       string
}

// powerResult is all that power reports.
type powerResult struct {
	Effect float64 `json:"effect"`
	Target float64 `json:"target_power"`
	// Basis says in sentences what the figures rest on.
	Basis       []string     `json:"basis"`
	USDPerTrial *float64     `json:"usd_per_trial"`
	Planned     costedDesign `json:"planned"`
	// Designs are the smallest that reach the target.
	Designs []costedDesign `json:"designs"`
}

type costedDesign struct {
	estimate.Design
	USD *float64 `json:"usd"` // of the expected trials
}

func newPower() *cobra.Command {
	var o powerOptions
	cmd := &cobra.Command{
		Use:   "power PROTOCOL",
		Short: "Estimate the tasks, repetitions and money needed to detect an effect",
		Long: `Say how likely the protocol is to find an effect of a given size, how many tasks and repetitions
would find it, and what they would cost. An effect is found when its 95% interval excludes 0 or,
under a stopping rule, when the candidate wins. It starts no trial.

With --pilot, the noise of the scores and the cost of a trial are measured in an earlier run.
Without it, the score is taken to be 0 or 1, and the flags state the assumptions.`,
		Example:           "  belljar power belljar.yaml --effect 0.15\n  belljar power belljar.yaml --effect 0.15 --pilot pilot",
		Args:              cli.Arguments(1, 1),
		ValidArgsFunction: cli.CompleteProtocol,
		RunE:              func(cmd *cobra.Command, args []string) error { return runPower(cmd, args[0], o) },
	}
	flags := cmd.Flags()
	flags.Float64Var(&o.effect, "effect", 0.1, "the difference in mean score to detect; 0.1 is ten points of a pass rate")
	flags.Float64Var(&o.power, "power", 0.8, "the wanted chance of finding the effect")
	flags.StringVar(&o.pilot, "pilot", "", "measure the noise and the cost in this `RUN`")
	flags.StringVar(&o.score, "score", "", "the pilot's score to read (default: its primary one)")
	flags.Float64Var(&o.Baseline, "baseline", 0.5, "the baseline's pass rate")
	flags.Float64Var(&o.TaskShare, "task-share", 0.3, "the share of variance due to task difficulty")
	flags.Float64Var(&o.EffectSpread, "effect-spread", 0.15, "the effect's standard deviation across tasks")
	flags.Float64Var(&o.usd, "usd-per-trial", 0, "the cost of a trial (default: the pilot's mean, or else the protocol's worst case)")
	cli.JSONFlag(cmd)
	return cmd
}

func (o powerOptions) validate() error {
	within := func(flag string, value, least, most float64) error {
		if value >= least && value <= most {
			return nil
		}
		return fmt.Errorf("--%s %g: give a number from %g to %g", flag, value, least, most)
	}
	err := cmp.Or(within("power", o.power, 0.5, 0.99), within("baseline", o.Baseline, 0, 1), within("task-share", o.TaskShare, 0, 1),
		within("effect-spread", o.EffectSpread, 0, 1), within("usd-per-trial", o.usd, 0, 1e6), within("effect", o.effect, -1e12, 1e12))
	switch candidate := o.Baseline + o.effect; {
	case err != nil:
		return err
	case o.effect == 0:
		return errors.New("--effect 0: give the smallest effect that is worth finding, such as 0.1")
	case o.pilot == "" && o.score != "":
		return errors.New("--score names a score of a pilot: add --pilot RUN")
	case o.pilot == "" && (candidate < -1e-9 || candidate > 1+1e-9):
		return fmt.Errorf("--effect %g on --baseline %g gives a pass rate outside 0 to 1: write ten points as 0.1", o.effect, o.Baseline)
	}
	return nil
}

func runPower(cmd *cobra.Command, path string, o powerOptions) error {
	if err := o.validate(); err != nil {
		return err
	}
	frozen, err := freeze.Prepare(path, false)
	if err != nil {
		return err
	}
	lock, result := frozen.Lock, powerResult{Effect: o.effect, Target: o.power, Designs: []costedDesign{}}
	planner := estimate.Planner{Protocol: &lock.Protocol, Effect: o.effect, Noise: o.Noise(o.effect)}
	if o.pilot == "" {
		result.Basis = []string{fmt.Sprintf("It is assumed that the baseline passes %g of its trials, that the tasks' difficulty explains "+
			"%g of the variance, and that the effect varies by %g from task to task.", o.Baseline, o.TaskShare, o.EffectSpread)}
	} else if planner.Noise, err = result.readPilot(o); err != nil {
		return fmt.Errorf("--pilot %s: %w", o.pilot, err)
	}
	result.chooseCost(lock, o.usd, cmd.Flags().Changed("usd-per-trial"))
	result.Planned = result.withCost(planner.Design(len(lock.Protocol.Tasks), lock.Protocol.Repetitions))
	for _, design := range planner.Designs(o.power) {
		result.Designs = append(result.Designs, result.withCost(design))
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, result)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), plain.Text(result.text(lock.StopRule() != nil)))
	return err
}

// readPilot returns the pilot's noise, and takes the cost of a trial from it.
func (r *powerResult) readPilot(o powerOptions) (stats.Noise, error) {
	run, err := traces.Open(o.pilot)
	if err != nil {
		return stats.Noise{}, err
	}
	defer run.Close()
	results, err := scoring.Evaluate(run)
	if err != nil {
		return stats.Noise{}, err
	}
	study := results.Study()
	score := cmp.Or(o.score, study.PrimaryScore())
	noise, assumed, err := study.Noise(score, o.Assumptions)
	r.Basis = []string{fmt.Sprintf("The noise is that of %s in the pilot's %s. A small pilot gives only a rough figure.",
		score, format.Plural(len(results.Trials), "trial"))}
	if assumed {
		r.Basis = append(r.Basis, fmt.Sprintf("The pilot cannot show how the effect varies by task, so %g is assumed.", o.EffectSpread))
	}
	if run.Started.Scripted {
		r.Basis = append(r.Basis, "The pilot's model was scripted, so it says nothing of a real model's noise or cost.")
	} else if r.USDPerTrial = study.MeanCost(); r.USDPerTrial != nil {
		r.Basis = append(r.Basis, "A trial costs what the pilot's did on average.")
	}
	return noise, err
}

// chooseCost takes the cost that the user gave, else the pilot's, else the worst case.
func (r *powerResult) chooseCost(lock *protocol.Lock, given float64, isGiven bool) {
	switch {
	case isGiven:
		r.USDPerTrial = &given
		r.Basis = append(r.Basis, fmt.Sprintf("Costs are for %g USD a trial, as given.", given))
	case r.USDPerTrial != nil:
	case !lock.Paid():
		r.USDPerTrial = new(0.0)
	default:
		// The budget bounds this plan, and would not bound a larger one.
		unbounded := *lock
		unbounded.Protocol.Budget = nil
		if worst := price.Estimate(&unbounded).USD; worst != nil {
			r.USDPerTrial = new(float64(*worst) / float64(money.Dollar) / float64(len(lock.Plan)))
			r.Basis = append(r.Basis, "Costs are the worst case under caps.usd. --pilot or --usd-per-trial gives a likelier figure.")
		} else {
			r.Basis = append(r.Basis, "The cost is not known: give --pilot or --usd-per-trial, or set caps.usd.")
		}
	}
}

func (r *powerResult) withCost(design estimate.Design) costedDesign {
	costed := costedDesign{Design: design}
	if r.USDPerTrial != nil {
		costed.USD = new(math.Round(*r.USDPerTrial*float64(design.ExpectedTrials)*1e6) / 1e6)
	}
	return costed
}

func (r *powerResult) text(stops bool) string {
	var out strings.Builder
	fmt.Fprintf(&out, "As planned, %s × %s find an effect of %g with a chance of %.0f%%.\n",
		format.Plural(r.Planned.Tasks, "task"), format.Plural(r.Planned.Repetitions, "repetition"), r.Effect, 100*r.Planned.Power)
	if len(r.Designs) == 0 {
		fmt.Fprintf(&out, "No study of a size that can be run reaches %.0f%%: look for a larger effect.\n", 100*r.Target)
	} else {
		fmt.Fprintf(&out, "Each further row reaches %.0f%%.\n", 100*r.Target)
	}
	out.WriteString("\n")
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "\tTASKS\tREPETITIONS\tTRIALS\tCHANCE\tUSD\t")
	for i, d := range append([]costedDesign{r.Planned}, r.Designs...) {
		label, trials, usd := "", fmt.Sprint(d.Trials), format.Unknown
		if i == 0 {
			label = "planned"
		}
		if stops {
			trials = fmt.Sprintf("about %d of %d", d.ExpectedTrials, d.Trials)
		}
		if d.USD != nil {
			usd = format.Decimal(*d.USD, 4)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%.0f%%\t%s\t\n", label, d.Tasks, d.Repetitions, trials, 100*d.Power, usd)
	}
	_ = table.Flush() // It writes to memory.
	fmt.Fprintf(&out, "\n%s\n", strings.Join(r.Basis, "\n"))
	return out.String()
}
