package shell

import (
	"cmp"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// streamVersion is the version of the built-in agent's stream.
const streamVersion = 1

// parser reads the stream of the built-in agent.
type parser struct {
	*stream.Reader
	begun bool
}

func (s *parser) Event(e stream.Object) {
	kind := e.Text("type")
	misplaced := s.begun == (kind == "started")
	switch kind {
	case "started":
		s.begun = true
		if version := e.Get("version", stream.Number); version.Num != streamVersion {
			e.Fail("the stream's version %.20s is not known", version.Raw)
		}
		s.SetSession(e.Text("session_id"))
		s.Log.Model = e.Text("model")
	case "turn":
		s.Turn++
		if e.Get("turn", stream.Number).Num != float64(s.Turn) {
			e.Fail("turn %d should come next", s.Turn)
		}
		s.AddText(traces.StepMessage, e.Text("text"))
	case "call":
		input := e.Get("input", stream.Present)
		call := traces.Call{ID: e.Text("id"), Tool: e.Text("tool"), Input: stream.RawJSON(input)}
		if call.Tool == shellTool {
			call.Command = spill.TextOf(input.Get("command").Str)
		}
		s.AddCall(call, call.Tool == shellTool)
	case "result":
		s.AddResult(e.Text("id"), e.Text("output"), stream.Bool(e.Get("is_error", stream.Boolean)))
	case "ended":
		s.Log.Terminal = true
		if failure := e.Get("error", stream.String|stream.Absent); failure.Exists() {
			s.Log.Failure = cmp.Or(failure.Str, "the agent failed")
		} else {
			s.Log.Final = new(e.Text("answer"))
			s.SetStructured(e.Get("structured", stream.Mapping|stream.Absent))
		}
		s.RequireResults()
	default:
		s.UnknownEvent(e, kind)
	}
	if misplaced && !s.Harmless {
		s.Reject("the stream must begin with its one started event")
	}
}

func (s *parser) Finish() { s.Log.Turns = &s.Turn }
