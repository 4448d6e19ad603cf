package stats

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mathext"
)

// Interval holds the values that the trials leave plausible, to six decimals.
type Interval struct {
	Low  float64 `json:"low" expr:"low"`
	High float64 `json:"high" expr:"high"`
}

func newInterval(low, high float64) *Interval {
	round := func(value float64) float64 { return math.Round(value*1e6)/1e6 + 0 } // Adding 0 turns -0 into 0.
	return &Interval{round(low), round(high)}
}

// imagined is the number of imagined values that each interval allows for. They lie one whole spread from the mean, and stand for
// what a small sample has not met. Without them, a few tasks that happen to agree would give an interval of no width.
const imagined = 2

// Sample holds the values of one arm, task by task. No task is empty.
type Sample [][]float64

// Pairs holds two arms' values on the same tasks, in the same order.
type Pairs struct{ Baseline, Candidate Sample }

// Scale is the highest value of a score whose lowest is 0. It is Unbounded for any other value.
type Scale float64

// Unbounded is the scale of a value with no known bounds, such as a cost.
const Unbounded Scale = 0

// MeanInterval is the 95% interval of an arm's mean on other tasks like these. With one task it speaks of that task alone.
// It is nil where there are too few values to tell.
func MeanInterval(arm Sample, scale Scale) *Interval {
	means := arm.means()
	across, _ := halfWidths(means, scale, arm)
	return scale.around(average(means), across, 0)
}

// EffectIntervals are the 95% intervals of the mean effect: on other tasks like these, and on these very tasks if they were repeated
// without end. The first always contains the second, and with one task they are the same. Each task counts once, however often it was
// repeated.
func EffectIntervals(pairs Pairs, scale Scale) (across, within *Interval) {
	effects := pairs.effects()
	acrossHalf, withinHalf := halfWidths(effects, scale, pairs.Baseline, pairs.Candidate)
	return scale.around(average(effects), acrossHalf, -1), scale.around(average(effects), withinHalf, -1)
}

// Ratio returns the candidate's mean over the baseline's, for values that are never negative, and its 95% interval on other tasks
// like these. The ratio is NaN or infinite where the baseline's mean is 0, and the interval is nil where either mean is.
func Ratio(pairs Pairs) (float64, *Interval) {
	baseline, candidate := pairs.Baseline.Mean(), pairs.Candidate.Mean()
	ratio := candidate / baseline
	if !(baseline > 0 && candidate > 0) {
		return ratio, nil
	}
	// The logarithm of the ratio varies as the effect does when each arm's values are divided by that arm's mean.
	relative, _ := EffectIntervals(Pairs{pairs.Baseline.dividedBy(baseline), pairs.Candidate.dividedBy(candidate)}, Unbounded)
	if relative == nil || relative.High > 20 {
		return ratio, nil
	}
	return ratio, newInterval(ratio*math.Exp(relative.Low), ratio*math.Exp(relative.High))
}

// halfWidths returns half the width of the intervals across and within tasks, for the mean of one value of each task.
//
// The tasks' values vary both because the tasks differ and because their trials do, so the interval across tasks must be the wider one.
// Where tasks agree by chance more closely than their repeated trials do, it is widened. Where the interval within tasks is wider only
// because it assumes the most variance for tasks with one trial, it is narrowed, since the tasks' values have shown that there is less.
func halfWidths(ofTasks []float64, scale Scale, arms ...Sample) (across, within float64) {
	spread := scale.spread(arms...)
	within = withinTasks(spread, scale.mostVariance(), 1, arms...)
	if len(ofTasks) == 1 {
		return within, within
	}
	// Welch gives one degree of freedom where the trials of only one task disagree, although every task has had its say.
	freedom := float64(len(ofTasks) - 1)
	across = max(halfWidth(len(ofTasks), squares(ofTasks), spread), withinTasks(spread, 0, freedom, arms...))
	return across, min(within, across)
}

// halfWidth is that of Student's interval, with or without the imagined values, whichever is wider.
// squares is the sum of the squared distances of the n values from their mean.
func halfWidth(n int, squares, spread float64) float64 {
	student := func(n, squares float64) float64 { return tQuantile(n-1) * math.Sqrt(squares/(n-1)/n) }
	if n < 2 {
		return math.NaN()
	}
	return max(student(float64(n), squares), student(float64(n+imagined), squares+imagined*spread*spread))
}

// withinTasks returns half the width of Welch's interval for a sum or difference of the arms' means, with or without the imagined
// values, whichever is wider. Each arm shares its imagined values out among its tasks. One trial shows nothing of its variance, which is
// taken to be ofOneTrial.
func withinTasks(spread, ofOneTrial, leastFreedom float64, arms ...Sample) float64 {
	welch := func(imagined float64) float64 {
		var variance, uncertainty float64
		for _, arm := range arms {
			tasks := float64(len(arm))
			for _, values := range arm {
				n := float64(len(values)) + imagined/tasks
				ofMean := (squares(values) + imagined/tasks*spread*spread) / (n - 1) / n / tasks / tasks
				if len(values) == 1 { // It is given one degree of freedom, as a few such trials are far from a normal distribution.
					n, ofMean = 2, ofOneTrial/tasks/tasks
				}
				variance, uncertainty = variance+ofMean, uncertainty+ofMean*ofMean/(n-1)
			}
		}
		if !(variance > 0) {
			return variance
		}
		return tQuantile(max(variance*variance/uncertainty, leastFreedom)) * math.Sqrt(variance)
	}
	return max(welch(0), welch(imagined))
}

// tQuantiles holds what tQuantile has computed, which is slow work.
var tQuantiles sync.Map

// tQuantile is the value that Student's t exceeds in size with a chance of 5%. The degrees of freedom are rounded down.
func tQuantile(freedom float64) float64 {
	freedom = math.Floor(min(max(freedom+1e-9, 1), 1000))
	quantile, known := tQuantiles.Load(freedom)
	if !known {
		quantile = math.Sqrt(freedom * (1/mathext.InvRegIncBeta(freedom/2, 0.5, 0.05) - 1))
		tQuantiles.Store(freedom, quantile)
	}
	return quantile.(float64)
}

// around returns the interval about a centre, cut to what the scale allows: from lowest times its top, up to its top.
func (s Scale) around(centre, halfWidth, lowest float64) *Interval {
	low, high := centre-halfWidth, centre+halfWidth
	switch {
	case math.IsNaN(low) || math.IsInf(high-low, 0):
		return nil
	case s == Unbounded:
		return newInterval(low, high)
	}
	return newInterval(max(low, lowest*float64(s)), min(high, float64(s)))
}

// mostVariance is that of a score which is at either end of its scale half of the time. It is NaN where the scale has no ends.
func (s Scale) mostVariance() float64 {
	if s == Unbounded {
		return math.NaN()
	}
	return float64(s*s) / 4
}

// spread is the distance from the lowest value to the highest. Where all values are equal, it is the whole scale.
func (s Scale) spread(arms ...Sample) float64 {
	low, high := math.Inf(1), math.Inf(-1)
	for _, values := range slices.Concat(arms...) {
		low, high = min(low, slices.Min(values)), max(high, slices.Max(values))
	}
	if high > low {
		return high - low
	}
	return float64(s)
}

// Mean gives each task the same weight.
func (s Sample) Mean() float64 { return average(s.means()) }

func (s Sample) means() []float64 {
	means := make([]float64, len(s))
	for i, values := range s {
		means[i] = average(values)
	}
	return means
}

func (s Sample) dividedBy(divisor float64) Sample {
	divided := make(Sample, len(s))
	for i, values := range s {
		for _, value := range values {
			divided[i] = append(divided[i], value/divisor)
		}
	}
	return divided
}

func (p Pairs) effects() []float64 {
	effects := p.Candidate.means()
	for i, mean := range p.Baseline.means() {
		effects[i] -= mean
	}
	return effects
}

func average(values []float64) (mean float64) {
	for _, value := range values {
		mean += value
	}
	return mean / float64(len(values))
}

// squares sums the squared distances of values from their mean.
func squares(values []float64) (sum float64) {
	mean := average(values)
	for _, value := range values {
		sum += float64((value - mean) * (value - mean))
	}
	return sum
}
