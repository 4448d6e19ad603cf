package compare

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/viewer/diff"
)

// MaxCalls is how many calls of each attempt are compared.
const MaxCalls = 400

// absent is the index on the side of a pair that has nothing.
const absent = -1

// Side is one of the two attempts, which may be of different runs.
type Side struct {
	Run   *traces.Run
	Trace *traces.Trace
}

// SessionPair is a session beside its counterpart. One of them is nil where only one attempt has such a session.
type SessionPair struct {
	Sessions [2]*traces.Session
	Calls    []CallPair
	// MoreCalls says that there are calls beyond MaxCalls.
	MoreCalls bool
}

// Relation says how two calls compare.
type Relation string

// The relations. The last three are those of the same call.
const (
	OtherCall   Relation = ""
	Same        Relation = "same"
	OtherResult Relation = "other result"
	NoResult    Relation = "no result to compare"
)

// CallPair is a call beside its counterpart.
type CallPair struct {
	// Steps holds each call's index among its trace's steps, which is negative on a side that has none.
	Steps    [2]int
	Relation Relation
	Results  *diff.Diff // for OtherResult
}

// Sessions pairs two attempts' sessions by role and name, in order, and the calls within each pair.
func Sessions(sides [2]Side) (pairs []SessionPair) {
	var keys [2][]string
	for i, side := range sides {
		for _, s := range side.Trace.Sessions {
			name := s.Started.Name
			if s.Started.Imported { // Its name is that of its file.
				name = ""
			}
			keys[i] = append(keys[i], fmt.Sprintln(s.Started.Role, name, s.Started.Resumes > 0, s.Started.Experiment))
		}
	}
	room := [2]int{MaxCalls, MaxCalls}
	for _, row := range align(keys, false) {
		var pair SessionPair
		var calls [2][]comparableCall
		for i, index := range row {
			if index == absent {
				continue
			}
			pair.Sessions[i] = &sides[i].Trace.Sessions[index]
			var more bool
			calls[i], more = callsOf(sides[i].Trace, pair.Sessions[i], room[i])
			room[i], pair.MoreCalls = room[i]-len(calls[i]), pair.MoreCalls || more
		}
		pair.Calls = pairCalls(calls)
		pairs = append(pairs, pair)
	}
	return pairs
}

// comparableCall is a call without what its client makes anew in each run.
type comparableCall struct {
	step   int
	input  string
	result *string
}

var word = regexp.MustCompile(`[\w-]+`)

func callsOf(trace *traces.Trace, s *traces.Session, limit int) (calls []comparableCall, more bool) {
	ids := map[string]bool{}
	for i, step := range trace.Steps {
		if step.Session != s.Number || step.Call == nil {
			continue
		} else if len(calls) == limit {
			return calls, true
		}
		call := comparableCall{step: i, input: cmp.Or(step.Call.Command.String(), step.Call.Tool+" "+step.Call.Input.String())}
		if len(ids) > 0 {
			call.input = word.ReplaceAllStringFunc(call.input, func(found string) string {
				if ids[found] {
					return "…"
				}
				return found
			})
		}
		if step.Call.Withheld {
			call.result = new("[stopped by a cap, never run]")
		} else if step.Call.Result != nil {
			call.result = new(clients.ComparableResult(s.Started.Client, step.Call))
			_, cited := clients.NormalizeResult(s.Started.Client, step.Call.Result.String())
			for _, id := range cited {
				ids[id] = true
			}
		}
		calls = append(calls, call)
	}
	return calls, false
}

func pairCalls(calls [2][]comparableCall) (pairs []CallPair) {
	var inputs [2][]string
	for i := range calls {
		for _, call := range calls[i] {
			inputs[i] = append(inputs[i], call.input)
		}
	}
	for _, row := range align(inputs, true) {
		pair := CallPair{Steps: [2]int{absent, absent}}
		var both [2]comparableCall
		for i, index := range row {
			if index != absent {
				both[i], pair.Steps[i] = calls[i][index], calls[i][index].step
			}
		}
		switch a, b := both[0], both[1]; {
		case a.input != b.input:
		case a.result == nil || b.result == nil:
			pair.Relation = NoResult
		case *a.result == *b.result:
			pair.Relation = Same
		default:
			pair.Relation, pair.Results = OtherResult, diff.Texts(*a.result+"\n", *b.result+"\n", 1, 40)
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

// align gives rows of indices into two lists, with equal keys on one row. Keys that differ share a row only if shareRows is set.
func align(keys [2][]string, shareRows bool) (rows [][2]int) {
	const lineLength = 2*sha256.Size + 1
	var texts [2]strings.Builder
	for i := range keys {
		for _, key := range keys[i] {
			fmt.Fprintf(&texts[i], "%x\n", sha256.Sum256([]byte(key)))
		}
	}
	var next [2]int
	add := func(counts ...int) {
		for n := range max(counts[0], counts[1]) {
			row := [2]int{absent, absent}
			for i := range row {
				if n < counts[i] {
					row[i], next[i] = next[i], next[i]+1
				}
			}
			rows = append(rows, row)
		}
	}
	for _, edit := range udiff.Lines(texts[0].String(), texts[1].String()) {
		equal, left, right := edit.Start/lineLength-next[0], (edit.End-edit.Start)/lineLength, len(edit.New)/lineLength
		add(equal, equal)
		if shareRows {
			add(left, right)
		} else {
			add(left, 0)
			add(0, right)
		}
	}
	add(len(keys[0])-next[0], len(keys[1])-next[1])
	return rows
}
