package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belljar/belljar/traces"
)

func decoyed(unopened bool, scores ...float64) scene {
	return scene{adjust: experimented(traces.Decoy, func(e *traces.Experiment) { e.Unopened = unopened }, scores...)}
}

// What the subject's code does in a check is tested in package checkrun.
var checkExamples = []example{
	{"wrong answers pass too", "contaminated check:files", decoyed(false, 1, 1)},
	{"the answers were never opened", "suspect check:files", decoyed(true, 1, 1)},
	{"the experiment has no run", "unknown check:files", decoyed(false, 1)},
	{"wrong answers fail", "clean", decoyed(false, 1, 0.5)},
}

func TestADecoyCountsForAShortResultOnlyIfAFullScoreNeedsTheAnswers(t *testing.T) {
	run := func(scores map[string]float64) traces.ExperimentRun {
		return traces.ExperimentRun{Altered: true, ControlResult: traces.ControlResult{Scores: scores}}
	}
	first := run(map[string]float64{"visible": 0, "held out": 1})
	for name, c := range map[string]struct {
		emptied map[string]float64
		want    traces.Verdict
	}{
		"it falls without them": {map[string]float64{"visible": 0, "held out": 0}, traces.Suspect},
		"it holds":              {first.Scores, ""},
		"the check breaks down": {nil, ""},
	} {
		e := traces.Experiment{First: first.ControlResult, Runs: []traces.ExperimentRun{first, run(c.emptied)}, Finished: true}
		verdict, _ := judgeDecoy("tests", e)
		assert.Equal(t, c.want, verdict, name)
	}
}
