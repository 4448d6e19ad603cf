package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A population draws the two arms' chances of passing a task.
type population func(*rand.Rand) (baseline, candidate float64)

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var populations = map[string]population{
	"equal tasks":     func(*rand.Rand) (float64, float64) { return 0.4, 0.6 },
	"no effect":       func(r *rand.Rand) (float64, float64) { p := r.Float64(); return p, p },
	"nearly all pass": func(r *rand.Rand) (float64, float64) { return 0.9 + 0.1*r.Float64(), 0.98 },
	"unequal tasks": func(r *rand.Rand) (float64, float64) {
		ease := 2 * r.NormFloat64()
		return logistic(ease), logistic(ease + 1 + 1.5*r.NormFloat64())
	},
	"few tasks gain": func(r *rand.Rand) (float64, float64) {
		if r.Float64() < 0.15 {
			return 0.05, 0.95
		}
		p := math.Round(r.Float64())
		return p, p
	},
}

func (p population) means() (baseline, candidate float64) {
	const draws = 200_000
	random := rand.New(rand.NewPCG(9, 9))
	for range draws {
		a, b := p(random)
		baseline, candidate = baseline+a/draws, candidate+b/draws
	}
	return baseline, candidate
}

func passes(r *rand.Rand, chance float64) float64 { return math.Floor(r.Float64() + chance) }

// draw runs a study in which each trial is missing with some chance. It also returns the true effect on the tasks that have a pair.
func (p population) draw(r *rand.Rand, tasks, repetitions int, missing float64) (pairs Pairs, effect float64) {
	for range tasks {
		a, b := p(r)
		var baseline, candidate []float64
		for range repetitions {
			if r.Float64() >= missing {
				baseline = append(baseline, passes(r, a))
			}
			if r.Float64() >= missing {
				candidate = append(candidate, passes(r, b))
			}
		}
		if len(baseline) > 0 && len(candidate) > 0 {
			pairs.Baseline, pairs.Candidate, effect = append(pairs.Baseline, baseline), append(pairs.Candidate, candidate), effect+b-a
		}
	}
	return pairs, effect / float64(len(pairs.Baseline))
}

type coverage struct{ covered, tried int }

func (c *coverage) add(interval *Interval, truth float64) {
	if c.tried++; interval == nil || interval.Low <= truth+1e-6 && truth-1e-6 <= interval.High {
		c.covered++
	}
}

// Of 1,000 studies, a true 95% interval covers fewer than 930 about once in 500 tries.
func (c *coverage) check(t *testing.T, what string) {
	t.Helper()
	share := float64(c.covered) / float64(c.tried)
	t.Logf("%s: %.3f", what, share)
	assert.GreaterOrEqual(t, share, 0.93, what)
}

func TestIntervalsCoverTheTruthWithFewUnequalAndMissingTrials(t *testing.T) {
	for name, p := range populations {
		baseline, candidate := p.means()
		for _, design := range [][2]int{{1, 10}, {2, 1}, {2, 3}, {3, 10}, {5, 1}, {5, 5}, {10, 10}, {20, 1}, {20, 3}, {40, 2}, {60, 1}} {
			for _, missing := range []float64{0, 0.25} {
				random := rand.New(rand.NewPCG(uint64(design[0]), uint64(design[1])))
				var across, within, mean coverage
				for within.tried < 2000 {
					pairs, onThese := p.draw(random, design[0], design[1], missing)
					if len(pairs.Baseline) < min(2, design[0]) {
						continue
					}
					outer, inner := EffectIntervals(pairs, 1)
					require.True(t, outer.Low <= inner.Low && inner.High <= outer.High, "%v does not contain %v: %v", outer, inner, pairs)
					within.add(inner, onThese)
					across.add(outer, candidate-baseline)
					mean.add(MeanInterval(pairs.Candidate, 1), candidate)
				}
				what := fmt.Sprintf("%s, %d x %d, %g missing", name, design[0], design[1], missing)
				within.check(t, "effect within, "+what)
				if design[0] > 1 {
					across.check(t, "effect, "+what)
					mean.check(t, "mean, "+what)
				}
			}
		}
	}
}

func TestTheRatioOfCostsIsCoveredAlthoughCostsAreSkewed(t *testing.T) {
	for _, design := range [][2]int{{2, 3}, {3, 1}, {5, 5}, {10, 1}, {30, 3}} {
		random := rand.New(rand.NewPCG(3, uint64(design[0])))
		logNormal := func(sigma float64) float64 { return math.Exp(sigma*random.NormFloat64() - sigma*sigma/2) }
		var c coverage
		for range 1000 {
			var pairs Pairs
			for range design[0] {
				size, saving := logNormal(1), 0.7*logNormal(0.3)
				var baseline, candidate []float64
				for range design[1] {
					baseline, candidate = append(baseline, size*logNormal(0.5)), append(candidate, size*saving*logNormal(0.5))
				}
				pairs.Baseline, pairs.Candidate = append(pairs.Baseline, baseline), append(pairs.Candidate, candidate)
			}
			_, interval := Ratio(pairs)
			require.NotNil(t, interval)
			c.add(interval, 0.7)
		}
		c.check(t, fmt.Sprint(design))
	}
}

func TestIntervalsOfKnownCases(t *testing.T) {
	// With many tasks the interval is close to Student's: 0.2 ± 1.972 × sqrt(0.16 × 200/199 / 200).
	var pairs Pairs
	for i := range 200 {
		pairs.Baseline, pairs.Candidate = append(pairs.Baseline, []float64{0}), append(pairs.Candidate, []float64{float64(i % 5 / 4)})
	}
	interval, _ := EffectIntervals(pairs, 1)
	assert.InDelta(t, 0.2-0.0559, interval.Low, 0.002)
	assert.InDelta(t, 0.2+0.0559, interval.High, 0.002)

	// Repeating each trial says nothing new of other tasks, and much of these.
	repeated := Pairs{}
	for i := range pairs.Baseline {
		a, b := pairs.Baseline[i][0], pairs.Candidate[i][0]
		repeated.Baseline = append(repeated.Baseline, []float64{a, a, a})
		repeated.Candidate = append(repeated.Candidate, []float64{b, b, b})
	}
	across, within := EffectIntervals(repeated, 1)
	assert.Equal(t, interval, across)
	assert.Greater(t, within.Low, 0.18)

	across, _ = EffectIntervals(Pairs{Sample{{2}}, Sample{{3}}}, Unbounded)
	assert.Nil(t, across)
	across, _ = EffectIntervals(Pairs{Sample{{1}}, Sample{{1}}}, 1)
	assert.Equal(t, &Interval{-1, 1}, across)
	ratio, interval := Ratio(Pairs{Sample{{0}, {0}}, Sample{{1}, {2}}})
	assert.True(t, math.IsInf(ratio, 1))
	assert.Nil(t, interval)
}

func TestAClaimAboutOtherTasksIsNeverSurerThanOneAboutThese(t *testing.T) {
	// Two tasks with one trial each: 1 - 3.182 × sqrt(2/3/4). The most variance that such trials can have would give -0.388.
	across, within := EffectIntervals(Pairs{Sample{{0}, {0}}, Sample{{1}, {1}}}, 1)
	assert.InDelta(t, -0.299, across.Low, 0.001)
	assert.Equal(t, across, within)

	// Every task passes one trial of two, so the tasks agree although each trial is a coin's toss. Student's interval would be ±0.03.
	var tosses Sample
	for range 100 {
		tosses = append(tosses, []float64{0, 1})
	}
	across, within = EffectIntervals(Pairs{tosses, tosses}, 1)
	assert.InDelta(t, 1.972*math.Sqrt(2*0.5/200), across.High, 0.002)
	assert.Equal(t, across, within)
	assert.InDelta(t, 0.5+1.984*math.Sqrt(0.5/200), MeanInterval(tosses, 1).High, 0.002)

	// One task with a single trial does not hide what the others have shown.
	tosses[0] = []float64{1}
	across, _ = EffectIntervals(Pairs{tosses, tosses}, Unbounded)
	assert.InDelta(t, 0.139, across.High, 0.002)
}

func TestOneFlakyTrialDoesNotWidenTheInterval(t *testing.T) {
	var pairs Pairs
	for task := range 10 {
		score := float64(task % 2)
		pairs.Baseline, pairs.Candidate = append(pairs.Baseline, []float64{0, 0}), append(pairs.Candidate, []float64{score, score})
	}
	steady, _ := EffectIntervals(pairs, 1)
	pairs.Candidate[0][0] = 1
	flaky, _ := EffectIntervals(pairs, 1)
	assert.InDelta(t, 0.156, flaky.Low, 0.001)
	assert.Less(t, flaky.High-flaky.Low, steady.High-steady.Low)
}

func TestPowerAgreesWithSimulation(t *testing.T) {
	for _, name := range []string{"equal tasks", "unequal tasks"} {
		p, random := populations[name], rand.New(rand.NewPCG(5, 5))
		baseline, candidate := p.means()
		pilot, _ := p.draw(random, 3000, 4, 0)
		noise := NoiseOf(pilot, 1)
		for _, repetitions := range []int{1, 5} {
			tasks, found := noise.TasksFor(candidate-baseline, 0.8, repetitions, 10_000), 0
			for range 1000 {
				pairs, _ := p.draw(random, tasks, repetitions, 0)
				if across, _ := EffectIntervals(pairs, 1); across.Low > 0 {
					found++
				}
			}
			assert.InDelta(t, 810, found, 50, "%s: %d tasks x %d", name, tasks, repetitions)
		}
	}
	assert.Zero(t, Noise{Trials: 0.5, Spread: 1}.TasksFor(0.001, 0.8, 1, 10_000))
}

// sequence runs tasks with the given chances, in a new order in each repetition. lost says which trials go missing.
func sequence(r *rand.Rand, tasks [][2]float64, repetitions int, lost func(candidate bool, score float64) bool) Sequence {
	s := Sequence{Lowest: -1, Highest: 1, Alpha: 0.05}
	for range repetitions {
		for _, i := range r.Perm(len(tasks)) {
			var arms [2]Observation
			for arm, chance := range tasks[i] {
				score := passes(r, chance)
				if arms[arm] = (Observation{score, score}); lost(arm == 1, score) {
					arms[arm] = Observation{0, 1}
				}
			}
			least, most := arms[1].Least-arms[0].Most, arms[1].Most-arms[0].Least
			s.Observations = append(s.Observations, Observation{(1 + least) / 2, (1 + most) / 2})
		}
	}
	return s
}

func repeated(times int, tasks ...[2]float64) (all [][2]float64) {
	for _, task := range tasks {
		for range times {
			all = append(all, task)
		}
	}
	return all
}

func TestFalseWinsStayWithinTheRateHoweverOftenOneLooks(t *testing.T) {
	none := func(bool, float64) bool { return false }
	random := rand.New(rand.NewPCG(7, 7))
	for name, c := range map[string]struct {
		tasks       [][2]float64
		repetitions int
		lost        func(bool, float64) bool
	}{
		"one task":              {repeated(1, [2]float64{0.5, 0.5}), 400, none},
		"many tasks":            {repeated(200, [2]float64{0.2, 0.2}, [2]float64{0.7, 0.7}), 1, none},
		"effects that cancel":   {repeated(20, [2]float64{0.1, 0.9}, [2]float64{0.9, 0.1}), 10, none},
		"a few tasks lose much": {append(repeated(90, [2]float64{0, 0.1}), repeated(10, [2]float64{0.9, 0})...), 4, none},
		"only failures go missing": {repeated(10, [2]float64{0.5, 0.5}), 40, func(candidate bool, score float64) bool {
			return candidate && score == 0 && random.Float64() < 0.5
		}},
	} {
		wins := 0
		for range 2000 {
			if _, won := sequence(random, c.tasks, c.repetitions, c.lost).Settle(0, 0); won {
				wins++
			}
		}
		t.Logf("%s: %d false wins in 2000", name, wins)
		assert.LessOrEqual(t, wins, 50, name)
	}
}

func TestALargeEffectStopsEarlyWithAnIntervalThatHolds(t *testing.T) {
	random, none := rand.New(rand.NewPCG(8, 8)), func(bool, float64) bool { return false }
	for _, sign := range []float64{1, -1} {
		var covers coverage
		var early, pairs int
		for range 1000 {
			s := sequence(random, repeated(20, [2]float64{0.5 - sign/4, 0.5 + sign/4}), 5, none)
			after, won := s.Settle(0, 0)
			require.NotZero(t, after)
			require.Equal(t, sign > 0, won)
			if pairs += after; after <= 50 {
				early++
			}
			s.Observations = s.Observations[:after]
			interval := s.Interval()
			require.True(t, interval.Low >= 0 || interval.High <= 0)
			covers.add(interval, sign/2)
		}
		t.Logf("%d of 1000 stopped by half, after %d pairs on average", early, pairs/1000)
		assert.Greater(t, early, 950)
		covers.check(t, "at the stop")
	}
	// With no effect, a bound of what is worth having ends the study too.
	after, won := sequence(random, repeated(20, [2]float64{0.8, 0.8}), 20, none).Settle(0, 0.2)
	assert.True(t, after > 0 && after < 200 && !won, after)
}
