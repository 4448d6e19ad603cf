package derive

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// blameRejections finds out, for each stream that was rejected, whether the subject spoiled it.
// Only the wire and the kernel are asked, since the stream itself may say whatever the subject likes.
func (d *deriver) blameRejections() error {
	for i := range d.Sessions {
		s, a := &d.Sessions[i], &d.totals[i]
		if s.Started.Role != traces.RoleSubject || s.Log == nil {
			continue
		}
		// A client answers the use of a tool that it lacks with an error. That is in order if the model did ask for it.
		unasked := func(call *traces.Call) bool { return call.Unlisted && !call.OnWire }
		if s.Log.UnlistedTool != "" && slices.ContainsFunc(d.callsOf(s), unasked) {
			s.Log.Rejection = cmp.Or(s.Log.Rejection, s.Log.UnlistedTool)
		}
		if s.Log.Rejection == "" || s.Started.Imported || d.turns == 0 {
			continue
		}
		interference, err := kernel.Interference(d.run, d.Trace, s)
		if err != nil {
			return err
		}
		a.spoiled = cmp.Or(interference, d.spoiledOnWire(s, a))
	}
	return nil
}

// spoiledOnWire says what the model did, or did not get to do, that accounts for a rejected stream.
func (d *deriver) spoiledOnWire(s *traces.Session, a *sessionTotals) string {
	for _, call := range d.callsOf(s) {
		switch {
		case !call.OnWire || call.Withheld:
		case call.Logged != nil && call.Logged.Unlisted && s.Log.Rejection == s.Log.UnlistedTool:
			return "the model called a tool that it does not have"
		case !fitsInEvent(call.Input.Bytes()):
			return "the model gave a tool an input that is not well-formed JSON"
		}
	}
	if a.structured != nil && !fitsInEvent(a.structured) {
		return "the model handed in an answer that is not well-formed JSON"
	}
	if a.midTask && (!s.Log.Terminal || s.Log.Failure != "") {
		return "its client was stopped before the model had answered"
	}
	return ""
}

// fitsInEvent says whether JSON is UTF-8, has no key twice, and leaves room for the levels that an event puts around it.
func fitsInEvent(value []byte) bool {
	return utf8.Valid(value) && jsontext.Value("[[[[["+string(value)+"]]]]]").IsValid(jsontext.AllowInvalidUTF8(true))
}

func (d *deriver) callsOf(s *traces.Session) (calls []*traces.Call) {
	for _, step := range d.Steps {
		if step.Session == s.Number && step.Call != nil {
			calls = append(calls, step.Call)
		}
	}
	return calls
}
