package summary

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/estimate"
	"github.com/belljar/belljar/scoring/stats"
	"github.com/belljar/belljar/scoring/tally"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// mostComparisons is the number of candidates that get a sentence of their own.
const mostComparisons = 4

// Lines returns the summary, one or two sentences to a line.
func Lines(results *scoring.Results) []string {
	study := results.Study()
	score := study.PrimaryScore()
	var lines []string
	switch described := results.Score(score); {
	case described == nil:
	case described.Kind.Marked() && !results.MarksShown():
		lines = []string{fmt.Sprintf("There is no result yet: %s waits for the scorers' marks.", score)}
	case results.Fork != nil:
		lines = describeFork(results, score)
	case len(results.Arms) == 1:
		lines = []string{describeArm(study, score, results.Arms[0])}
	default:
		lines = compareArms(study, score)
	}
	return append(lines, describeTrials(study, score)...)
}

func describeArm(study estimate.Study, score, arm string) string {
	values := study.Pairs(score, arm, arm).Baseline
	if len(values) == 0 {
		return fmt.Sprintf("No trial has a value of %s yet.", score)
	}
	line := fmt.Sprintf("%s has a mean of %s on %s over %s%s.", arm, Number(values.Mean()), score,
		format.Plural(len(values), "task"), inBrackets(study, study.Mean(score, arm), Number))
	if cost := study.Pairs("usd", arm, arm).Baseline; len(cost) > 0 && cost.Mean() > 0 {
		line += fmt.Sprintf(" A trial cost %s on average.", Dollars(cost.Mean()))
	}
	return line
}

func compareArms(study estimate.Study, score string) (lines []string) {
	baseline, candidates := estimate.Family(study.Rule(), study.Table.Arms)
	if len(candidates) > mostComparisons {
		size := map[string]float64{}
		for _, arm := range candidates {
			if pairs := study.Pairs(score, baseline, arm); len(pairs.Baseline) > 0 {
				size[arm] = math.Abs(pairs.Candidate.Mean() - pairs.Baseline.Mean())
			}
		}
		slices.SortStableFunc(candidates, func(a, b string) int { return cmp.Compare(size[b], size[a]) })
	}
	for _, arm := range candidates[:min(len(candidates), mostComparisons)] {
		lines = append(lines, describeEffect(study, score, baseline, arm)+describeCost(study, baseline, arm))
	}
	if more := len(candidates) - mostComparisons; more > 0 {
		lines = append(lines, fmt.Sprintf("Those are the largest effects. The full report has %s.", format.Plural(more, "other")))
	}
	if len(candidates) > 1 && !study.AllowsForStopping(score) {
		lines = append(lines, fmt.Sprintf("Each interval is for one of %d comparisons, and is not widened for the others.",
			len(candidates)))
	}
	return lines
}

func describeEffect(study estimate.Study, score, baseline, arm string) string {
	pairs := study.Pairs(score, baseline, arm)
	if len(pairs.Baseline) == 0 {
		return fmt.Sprintf("%s and %s cannot be compared, as no task has a value of %s in both.", arm, baseline, score)
	}
	a, b, tasks := pairs.Baseline.Mean(), pairs.Candidate.Mean(), len(pairs.Baseline)
	across, within := study.Effect(score, baseline, arm)
	higher, lower, verb := arm, baseline, "beat"
	if b < a {
		higher, lower = baseline, arm
	}
	if study.Table.Score(score).Kind == tally.Flag {
		verb = "was flagged more often than"
	}
	figures := func(interval *stats.Interval) string {
		return fmt.Sprintf("%s has %s and %s has %s, an effect of %s%s.", arm, Number(b), baseline, Number(a), Signed(b-a),
			inBrackets(study, interval, Signed))
	}
	onThese := "on these " + format.Plural(tasks, "task")
	if tasks == 1 {
		onThese = "on this task"
	}
	won := fmt.Sprintf("%s %s %s on %s", higher, verb, lower, score)
	// A disqualified or incomplete study has no winner, whatever its figures say.
	inDoubt := func(t *tally.Scored) bool { return t.Forces != "" && (t.Arm == arm || t.Arm == baseline) }
	if slices.ContainsFunc(study.Table.Trials, inDoubt) {
		won = fmt.Sprintf("As the trials stand, some of them flagged or missing, %s", won)
	}
	switch {
	case excludesZero(across) && tasks > 1 && !study.AllowsForStopping(score):
		return fmt.Sprintf("%s over %s: %s", won, format.Plural(tasks, "task"), figures(across))
	case excludesZero(within) && (tasks == 1 || across == within || across == nil):
		return fmt.Sprintf("%s, %s: %s", won, onThese, figures(within))
	case excludesZero(within):
		return fmt.Sprintf("%s, %s: %s For other tasks like them, that is not shown (%s).",
			won, onThese, figures(within), Range(across, Signed))
	}
	return fmt.Sprintf("No winner is shown on %s over %s: %s", score, format.Plural(tasks, "task"), figures(across))
}

func describeCost(study estimate.Study, baseline, arm string) string {
	costs := study.Pairs("usd", baseline, arm)
	if len(costs.Baseline) == 0 || costs.Baseline.Mean() == 0 && costs.Candidate.Mean() == 0 {
		return ""
	}
	text := fmt.Sprintf(" A trial of %s cost %s against %s", arm, Dollars(costs.Candidate.Mean()), Dollars(costs.Baseline.Mean()))
	if ratio := study.Ratio("usd", baseline, arm); ratio != nil {
		if times := Number(ratio.Value); times == "1" {
			text += ", a ratio of 1"
		} else {
			text += fmt.Sprintf(", or %s times as much", times)
		}
		if ratio.Interval != nil {
			text += fmt.Sprintf(" (%s)", Range(ratio.Interval, Number))
		}
	}
	return text + "."
}

// describeTrials says what was paid in all, and which trials and tasks the figures leave out or count against an arm.
func describeTrials(study estimate.Study, score string) (lines []string) {
	left, zero, flagged := map[string]int{}, map[string]int{}, map[string]int{}
	var usd float64
	unpriced := 0
	for _, t := range study.Table.Trials {
		value, scored := t.Counted[score]
		switch {
		case t.Counts == tally.Missing:
			left[string(t.Status)]++
		case t.Counts == tally.AsZero:
			zero["of "+t.Arm]++
		case scored && value == nil && !study.Table.Score(score).Kind.Marked():
			left["with no score"]++
		}
		if t.HasEnded() && t.Verdict != traces.Clean {
			flagged[string(t.Verdict)+" in "+t.Arm]++
		}
		if cost := tally.Measures["usd"](&t.Trial); cost != nil {
			dollars, _ := cost.Float64()
			if t.Forked != nil {
				dollars = float64(*t.USD-t.Forked.InheritedUSD) / float64(money.Dollar)
			}
			usd += dollars
		} else if t.HasEnded() {
			unpriced++
		}
	}
	paid := fmt.Sprintf("The trials cost %s in all.", Dollars(usd))
	if trials := study.Table.Trials; len(trials) > 0 && trials[0].Forked != nil {
		paid = fmt.Sprintf("What followed the fork cost %s in all. Each trial's own cost includes its parent's part.", Dollars(usd))
	}
	if unpriced > 0 {
		paid = fmt.Sprintf("The cost of %s is not known.", format.Plural(unpriced, "trial"))
		if usd > 0 {
			paid += fmt.Sprintf(" The others cost %s.", Dollars(usd))
		}
	}
	var absent []string
	if len(left) > 0 {
		absent = append(absent, countsOf(left))
	}
	if study.Lock != nil && len(study.Lock.Protocol.LeftOut) > 0 {
		absent = append(absent, format.Plural(len(study.Lock.Protocol.LeftOut), "task")+" that cannot run")
	}
	if study.Lock != nil && len(study.Lock.Plan) > len(study.Table.Trials) {
		absent = append(absent, format.Plural(len(study.Lock.Plan)-len(study.Table.Trials), "planned trial")+" that this run does not hold")
	}
	line := "Nothing was left out."
	if absent != nil {
		line = "Left out: " + strings.Join(absent, "; ") + "."
	}
	if len(zero) > 0 {
		line += " Counted as zero: " + countsOf(zero) + "."
	}
	if len(flagged) > 0 {
		line += " Not clean: " + countsOf(flagged) + "."
	}
	return []string{paid + " " + line}
}

// countsOf writes the number of trials in all, and of each kind.
func countsOf(counts map[string]int) string {
	var parts []string
	total := 0
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts, total = append(parts, fmt.Sprintf("%d %s", counts[kind], kind)), total+counts[kind]
	}
	return fmt.Sprintf("%s (%s)", format.Plural(total, "trial"), strings.Join(parts, ", "))
}

func excludesZero(interval *stats.Interval) bool {
	return interval != nil && (interval.Low > 0 || interval.High < 0)
}

func inBrackets(study estimate.Study, interval *stats.Interval, write func(float64) string) string {
	if interval == nil {
		return ""
	}
	level := "95% interval"
	if rule := study.Lock.StopRule(); rule != nil && study.AllowsForStopping(study.PrimaryScore()) {
		level = format.Decimal(100*(1-rule.Alpha), 2) + "% interval under the stopping rule"
	}
	return fmt.Sprintf(" (%s %s)", level, Range(interval, write))
}

// Range writes an interval. It is empty for nil.
func Range(interval *stats.Interval, write func(float64) string) string {
	if interval == nil {
		return ""
	}
	return write(interval.Low) + " to " + write(interval.High)
}

// Number writes three decimals at most, and never shows a value that is not zero as zero.
func Number(value float64) string {
	if size := math.Abs(value); size != 0 && size < 0.01 || size >= 1e15 {
		return strconv.FormatFloat(value, 'g', 2, 64)
	}
	return format.Decimal(value, 3)
}

// Signed is Number with a plus sign before a positive value. It takes the error of a floating-point sum for zero.
func Signed(value float64) string {
	if value > 1e-12 {
		return "+" + Number(value)
	} else if value > -1e-12 {
		return "0"
	}
	return Number(value)
}

// Dollars writes an amount of USD with three or more significant digits.
func Dollars(usd float64) string {
	if usd >= 1 {
		return fmt.Sprintf("$%.2f", usd)
	}
	return "$" + format.Decimal(usd, min(9, 2-int(math.Floor(math.Log10(max(usd, 1e-9))))))
}
