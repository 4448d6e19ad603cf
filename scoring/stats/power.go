package stats

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Noise says how much the scores of a study vary.
type Noise struct {
	// Tasks is the variance of the true effect from task to task.
	Tasks float64
	// Trials is the variance of a trial's score about its task's mean, summed over the two arms.
	Trials float64
	// Spread is the distance from the lowest score to the highest.
	Spread float64
}

// NoiseOf estimates the noise from a pilot. A part that the pilot cannot tell from the other is put where more trials help least.
func NoiseOf(pilot Pairs, scale Scale) Noise {
	noise := Noise{Spread: scale.spread(pilot.Baseline, pilot.Candidate)}
	var inEffects float64 // what the trials' own variance adds to that of the tasks' effects
	for _, arm := range []Sample{pilot.Baseline, pilot.Candidate} {
		var sum, freedom, perTrial float64
		for _, values := range arm {
			sum, freedom = sum+squares(values), freedom+float64(len(values)-1)
			perTrial += 1 / float64(len(values)) / float64(len(arm))
		}
		if freedom > 0 {
			// One imagined trial keeps a small pilot in which nothing varied from promising that nothing will.
			noise.Trials += (sum + noise.Spread*noise.Spread/4) / (freedom + 1)
			inEffects += sum / freedom * perTrial
		}
	}
	if effects := pilot.effects(); len(effects) > 1 {
		noise.Tasks = max(0, squares(effects)/float64(len(effects)-1)-inEffects)
	}
	return noise
}

// Power is the chance that the interval across tasks excludes 0 when the true effect has a given size.
func (n Noise) Power(effect float64, tasks, repetitions int) float64 {
	variance := n.Tasks + n.Trials/float64(repetitions)
	reach := halfWidth(tasks, variance*float64(tasks-1), n.Spread)
	if tasks == 1 {
		variance = n.Trials / float64(repetitions)
		r := float64(repetitions + imagined)
		reach = tQuantile(2*(r-1)) * math.Sqrt((n.Trials*float64(repetitions-1)+2*imagined*n.Spread*n.Spread)/(r-1)/r)
	}
	return math.Erfc((reach-math.Abs(effect))/math.Sqrt(2*variance/float64(tasks)+1e-18)) / 2
}

// TasksFor returns the fewest tasks, from two up, with which Power reaches a chance. It returns 0 if that takes more than most.
func (n Noise) TasksFor(effect, power float64, repetitions, most int) int {
	if n.Power(effect, most, repetitions) < power {
		return 0
	}
	tooFew, enough := 1, most
	for enough-tooFew > 1 {
		if middle := (tooFew + enough) / 2; n.Power(effect, middle, repetitions) >= power {
			enough = middle
		} else {
			tooFew = middle
		}
	}
	return enough
}

// simulatedPairs is the number of pairs after which SimulateStopping gives a study up.
const simulatedPairs = 20_000

// Stops holds how simulated studies ended.
type Stops []simulatedStop

type simulatedStop struct {
	after int // pairs, or math.MaxInt if it never settled
	won   bool
}

// SimulateStopping plays a stopping rule on pairs whose difference is -1, 0 or 1, with this noise and an effect.
func (n Noise) SimulateStopping(effect, alpha, above, below float64) Stops {
	differs := min(1, max(math.Abs(effect), n.Tasks+n.Trials+effect*effect))
	random, stops := rand.New(rand.NewPCG(1, 2)), make(Stops, 1000)
	for i := range stops {
		sequence := Sequence{Lowest: -1, Highest: 1, Alpha: alpha}
		for size := simulatedPairs >> 8; stops[i].after == 0 && size <= simulatedPairs; size *= 4 {
			for len(sequence.Observations) < size {
				value := 0.5
				if draw := random.Float64(); draw < (differs+effect)/2 {
					value = 1
				} else if draw < differs {
					value = 0
				}
				sequence.Observations = append(sequence.Observations, Observation{value, value})
			}
			stops[i].after, stops[i].won = sequence.Settle(above, below)
		}
		stops[i].after = cmp.Or(stops[i].after, math.MaxInt)
	}
	slices.SortFunc(stops, func(a, b simulatedStop) int { return cmp.Compare(a.after, b.after) })
	return stops
}

// Within returns the chance of a win within a number of pairs, and the mean number of them that run.
func (s Stops) Within(pairs int) (chance, meanPairs float64) {
	wins, run := 0, 0
	for _, stop := range s {
		run += min(stop.after, pairs)
		if stop.won && stop.after <= pairs {
			wins++
		}
	}
	return float64(wins) / float64(len(s)), float64(run) / float64(len(s))
}

// PairsFor returns the fewest pairs within which a win has a chance, or 0 if no simulated number is enough.
func (s Stops) PairsFor(chance float64) int {
	wins := 0
	for _, stop := range s {
		if stop.won {
			wins++
		}
		if float64(wins) >= chance*float64(len(s)) {
			return stop.after
		}
	}
	return 0
}
