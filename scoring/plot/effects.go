package plot

import (
	"fmt"
	"math"
	"slices"

	"github.com/belljar/belljar/scoring/estimate"
	"github.com/belljar/belljar/scoring/stats"
	"github.com/belljar/belljar/scoring/summary"
	"github.com/belljar/belljar/traces/format"
)

// scale places values on an axis from one round number to another.
type scale struct{ low, high, step float64 }

// scaleOf returns the scale that holds 0 and all the values.
func scaleOf(values []float64) scale {
	low, high := min(0, slices.Min(values)), max(0, slices.Max(values))
	step := Measure{decimals: 1}.step(high - low)
	low, high = step*math.Floor(low/step+1e-9), step*math.Ceil(high/step-1e-9)
	return scale{low, max(high, low+step), step}
}

func (s scale) at(value float64) int {
	return int(math.Round(1000 * (value - s.low) / (s.high - s.low)))
}

func (s scale) span(interval *stats.Interval) *[2]int {
	if interval == nil {
		return nil
	}
	return &[2]int{s.at(interval.Low), s.at(interval.High)}
}

func (s scale) ticks(write func(float64) string) (ticks []Tick) {
	for i := math.Round(s.low / s.step); i <= math.Round(s.high/s.step); i++ {
		ticks = append(ticks, Tick{s.at(i * s.step), write(i * s.step)})
	}
	return ticks
}

// Effects plots a candidate's effect on each task and overall, with their intervals.
// With more than mostTasks tasks, they share one row. It has no rows if no task has a pair.
func Effects(study estimate.Study, score, baseline, candidate string, mostTasks int) Plot {
	p := Plot{Title: fmt.Sprintf("Effect on %s", score), Caption: candidate + " − " + baseline, OfEffects: true}
	type effect struct {
		label    string
		value    float64
		interval *stats.Interval
	}
	var effects []effect
	scoreScale := study.Scale(score)
	for _, task := range study.Table.Tasks {
		if pair := study.On(task).Pairs(score, baseline, candidate); len(pair.Baseline) > 0 {
			_, within := stats.EffectIntervals(pair, scoreScale)
			effects = append(effects, effect{task, pair.Candidate.Mean() - pair.Baseline.Mean(), within})
		}
	}
	tasks := len(effects)
	if tasks == 0 {
		return p
	}
	pairs := study.Pairs(score, baseline, candidate)
	overall := pairs.Candidate.Mean() - pairs.Baseline.Mean()
	across, within := study.Effect(score, baseline, candidate)
	if tasks == 1 {
		effects[0].interval = within
	} else if effects = append(effects, effect{"these " + format.Plural(tasks, "task"), overall, within}); across != within {
		effects = append(effects, effect{"tasks like these", overall, across})
	}
	var shown []float64
	for i := range effects {
		if i < tasks && tasks > mostTasks {
			effects[i].interval = nil
		}
		if shown = append(shown, effects[i].value); effects[i].interval != nil {
			shown = append(shown, effects[i].interval.Low, effects[i].interval.High)
		}
	}
	axis, arm := scaleOf(shown), slices.Index(study.Table.Arms, candidate)
	p.Ticks = axis.ticks(summary.Signed)
	for i, e := range effects {
		point := Point{At: axis.at(e.value), Radius: 4, Label: e.label + ": " + summary.Signed(e.value), Completed: true}
		row := Row{Label: e.label, Span: summary.Signed(e.value), Arm: arm, Caps: []int{axis.at(0)}, Interval: axis.span(e.interval)}
		if e.interval != nil {
			row.Span += " (" + summary.Range(e.interval, summary.Signed) + ")"
		}
		if i < tasks && tasks > mostTasks {
			row.Label, row.Span = "each task", ""
		}
		if i == 0 || i >= tasks || tasks <= mostTasks {
			p.Rows = append(p.Rows, row)
		}
		p.Rows[len(p.Rows)-1].Points = append(p.Rows[len(p.Rows)-1].Points, point)
	}
	return p
}

// Scatter shows each arm's mean score against what a trial of it costs. Positions are thousandths of their axes.
type Scatter struct {
	Title, Caption string
	Across, Up     []Tick
	Arms           []ArmPoint
}

// ArmPoint is one arm in a Scatter.
type ArmPoint struct {
	Name, Label string
	Arm, X, Y   int
	Interval    *[2]int // of the score
}

// ScoreAgainstCost plots the arms. Where nothing was paid, a trial's time stands for its cost. It is nil if neither is known.
func ScoreAgainstCost(study estimate.Study, score string) *Scatter {
	for _, measure := range []string{"usd", "seconds"} {
		s, write := &Scatter{Title: score + " against cost", Caption: "the mean of a trial, with the score's 95% interval"}, summary.Dollars
		if measure == "seconds" {
			s.Title, write = score+" against time", func(seconds float64) string { return Time.Format(&seconds) }
		}
		var costs, means, shown []float64
		var intervals []*stats.Interval
		for i, arm := range study.Table.Arms {
			cost, scores := study.Pairs(measure, arm, arm).Baseline, study.Pairs(score, arm, arm).Baseline
			if len(cost) == 0 || len(scores) == 0 {
				continue
			}
			interval := study.Mean(score, arm)
			costs, means, intervals = append(costs, cost.Mean()), append(means, scores.Mean()), append(intervals, interval)
			if shown = append(shown, scores.Mean()); interval != nil {
				shown = append(shown, interval.Low, interval.High)
			}
			label := fmt.Sprintf("%s: %s at %s", arm, summary.Number(scores.Mean()), write(cost.Mean()))
			s.Arms = append(s.Arms, ArmPoint{Name: arm, Label: label, Arm: i})
		}
		if len(costs) == 0 || slices.Max(costs) == 0 {
			continue
		}
		across, up := scaleOf(costs), scaleOf(shown)
		s.Across, s.Up = across.ticks(write), up.ticks(summary.Number)
		for i := range s.Arms {
			s.Arms[i].X, s.Arms[i].Y, s.Arms[i].Interval = across.at(costs[i]), up.at(means[i]), up.span(intervals[i])
		}
		return s
	}
	return nil
}
