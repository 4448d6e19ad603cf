package estimate

import (
	"math"
	"slices"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/scoring/stats"
	"github.com/belljar/belljar/scoring/tally"
)

// Study is a table of scores with the lock that it was run from. The lock is nil for imported traces.
type Study struct {
	Lock  *protocol.Lock
	Table *tally.Table

	only []string // the tasks that it is limited to, if any
}

// On returns the study of some of the tasks.
func (s Study) On(tasks ...string) Study {
	s.only = tasks
	return s
}

func (s Study) tasks() []string {
	if s.only != nil {
		return s.only
	}
	return s.Table.Tasks
}

// Rule returns the protocol's decision rule, or nil.
func (s Study) Rule() *protocol.Decision {
	if s.Lock == nil {
		return nil
	}
	return s.Lock.Protocol.Decision
}

// Effect returns the 95% intervals of the candidate's mean less the baseline's: for other tasks like these, and for these very tasks.
// Either is nil where too little is known. Under a stopping rule, both are the one that stays valid, where the score has one.
func (s Study) Effect(score, baseline, candidate string) (across, within *stats.Interval) {
	pairs := s.Pairs(score, baseline, candidate)
	if len(pairs.Baseline) == 0 {
		return nil, nil
	}
	if s.AllowsForStopping(score) {
		interval := s.differences(score, baseline, candidate).Interval()
		return interval, interval
	}
	return stats.EffectIntervals(pairs, s.Scale(score))
}

// Mean returns the 95% interval of an arm's mean, or nil where too little is known.
func (s Study) Mean(score, arm string) *stats.Interval {
	values := s.Pairs(score, arm, arm).Baseline
	switch {
	case len(values) == 0:
		return nil
	case s.AllowsForStopping(score):
		return s.levels(score, arm).Interval()
	}
	interval := stats.MeanInterval(values, s.Scale(score))
	if interval != nil && s.Table.Score(score) == nil {
		interval.Low = max(interval.Low, 0) // No measure is negative.
	}
	return interval
}

// Ratio is one arm's mean over another's, on the tasks that both have.
type Ratio struct {
	Value    float64         `json:"value"`
	Interval *stats.Interval `json:"interval"`
}

// Ratio returns the candidate's mean of a measure over the baseline's. It is nil where no task has a pair, or the baseline's is 0.
func (s Study) Ratio(measure, baseline, candidate string) *Ratio {
	value, interval := stats.Ratio(s.Pairs(measure, baseline, candidate))
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	// Twelve decimals drop the error of the sums, so that equal costs give exactly 1.
	return &Ratio{math.Round(value*1e12) / 1e12, interval}
}

// Pairs returns the known values of a score or measure, on the tasks where both arms have one.
func (s Study) Pairs(score, baseline, candidate string) (pairs stats.Pairs) {
	known := func(task, arm string) (values []float64) {
		for _, trial := range s.Table.Cell(task, arm) {
			if value, ok := s.value(trial, score); ok {
				values = append(values, value)
			}
		}
		return values
	}
	for _, task := range s.tasks() {
		if a, b := known(task, baseline), known(task, candidate); len(a) > 0 && len(b) > 0 {
			pairs.Baseline, pairs.Candidate = append(pairs.Baseline, a), append(pairs.Candidate, b)
		}
	}
	return pairs
}

func (s Study) value(trial *tally.Scored, score string) (value float64, known bool) {
	if counted := trial.Counted[score]; counted != nil {
		return *counted, true
	}
	if measured := s.Table.Value(trial, score); measured != nil {
		value, _ = measured.Float64()
		return value, true
	}
	return 0, false
}

// Scale is the highest value of a score. An evaluator's is taken to be 1, unless it has given a value outside 0 to 1.
func (s Study) Scale(name string) stats.Scale {
	score, most := s.Table.Score(name), 0
	if score == nil {
		return stats.Unbounded
	}
	for _, ofTask := range score.Most {
		most = max(most, ofTask)
	}
	if slices.ContainsFunc(s.Table.Trials, func(trial *tally.Scored) bool {
		value := trial.Counted[name]
		return value != nil && (*value < 0 || *value > float64(most))
	}) {
		return stats.Unbounded
	}
	return stats.Scale(most)
}

// Family names the baseline and the arms that are tested against it, over which Holm's correction runs.
// An arm that the rule does not judge, such as a control, is one of them. Without a rule the first arm is the baseline.
func Family(rule *protocol.Decision, arms []string) (baseline string, others []string) {
	if rule != nil {
		baseline = rule.Baseline
	} else if len(arms) > 0 {
		baseline = arms[0]
	}
	return baseline, slices.DeleteFunc(slices.Clone(arms), func(arm string) bool { return arm == baseline })
}

// JudgedArms names the baseline and the arms that a rule judges.
func JudgedArms(rule *protocol.Decision, arms []string) (baseline string, candidates []string) {
	if rule != nil && rule.Candidate != "" {
		return rule.Baseline, []string{rule.Candidate}
	}
	return Family(rule, arms)
}
