package replay

import (
	"testing"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/traces"
)

func TestAReplayIsComparedOnlyWhereBothListsKnowAName(t *testing.T) {
	folders := func(incomplete string, names ...string) *traces.Files {
		list := &traces.Files{Incomplete: incomplete}
		for _, name := range names {
			list.Files = append(list.Files, traces.File{Path: name, Kind: "dir"})
		}
		return list
	}
	lost := folders("", "/work/\ufffd")
	lost.Files[0].NameLost = true
	for name, c := range map[string]struct {
		recorded, replayed *traces.Files
		differences        int
	}{
		"names that differ in one byte":  {folders("", "/work/\xe9"), folders("", "/work/\xe8"), 2},
		"a name that the record lost":    {lost, folders("", "/work/\xe9"), 0},
		"a replay under narrower limits": {folders("", "/work/a", "/work/b"), folders("too many", "/work/a"), 0},
		"a replay that makes too many":   {folders("", "/work/b"), folders("too many", "/work/a"), 1},
	} {
		var got comparer
		got.files(trial.SetWorkspace, c.recorded, c.replayed)
		if got.Differences != c.differences {
			t.Errorf("%s: %d differences, want %d", name, got.Differences, c.differences)
		}
	}
}

func TestOnTheWayToAShellOnlyADifferenceInSubstanceCounts(t *testing.T) {
	for replayed, differences := range map[string]int{"a\nb\nin 4.5s": 0, "b\na\nin 0.1s": 0, "a\nc\nin 0.1s": 1} {
		got := comparer{lenient: true}
		if got.compareText("the result", nil, "a\nb\nin 0.1s", replayed); got.Differences != differences {
			t.Errorf("%q: %d differences, want %d", replayed, got.Differences, differences)
		}
	}
}

func TestACallThatIsUnderWayAtTheStopIsNotCompared(t *testing.T) {
	withSubagent := func(result string) side {
		return side{Trace: &traces.Trace{Steps: []traces.Step{
			{Session: 1, Call: &traces.Call{Number: 1, ID: "agent", Result: new(spill.TextOf(result)), ResultExchange: 4}},
			{Session: 1, Call: &traces.Call{Number: 2, ID: "its own", Result: new(spill.TextOf("x")), ResultExchange: 3}},
		}}}
	}
	for upTo, differences := range map[int]int{2: 0, 1: 1, -1: 1} {
		got := comparer{record: withSubagent("done"), replay: withSubagent("the replay stops")}
		if got.calls(traces.Session{Number: 1}, upTo); got.Differences != differences {
			t.Errorf("up to call %d: %d differences, want %d", upTo, got.Differences, differences)
		}
	}
}
