package atif

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/jsonstream"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// agentNames are the clients' names as other tools know them, by log format.
var agentNames = map[string]string{}

// RegisterAgent names the agent of the sessions that have a log format.
func RegisterAgent(format, name string) { agentNames[format] = name }

// Write writes a trace as one trajectory. Sub-agents and reviewers are embedded in it.
// seal is that of the trace's run.
func Write(out io.Writer, trace *traces.Trace, seal string) error {
	w := writer{
		sessions: map[int]traces.Session{}, threads: map[thread]*draft{}, callers: map[string]caller{},
		exchanges: map[int]traces.Exchange{},
	}
	var subject traces.Session
	for _, s := range trace.Sessions {
		w.sessions[s.Number] = s
		if subject.Number == 0 && s.Started.Role == traces.RoleSubject {
			subject = s
		}
		for _, x := range s.Exchanges {
			w.exchanges[x.Request.Exchange] = x
		}
	}
	w.root = &draft{trajectory: newTrajectory(trace.ID, subject), turns: map[int]*step{}}
	for _, s := range trace.Steps {
		w.add(s)
	}
	if len(w.root.Steps) == 0 {
		w.root.begin(fromSystem).Extra = &extra[stepExtra]{&stepExtra{Notice: true}}
		w.root.Steps[0].texts = []spill.Text{spill.TextOf("The trial has no steps. " + trace.Reason)}
	}
	w.root.Totals = &totals{Steps: len(w.root.Steps), USD: dollars(trace.USD)}
	if t := trace.Tokens; t != nil {
		w.root.Totals.Prompt, w.root.Totals.Completion, w.root.Totals.Cached = new(t.TotalInput()), &t.Output, &t.CacheRead
	}
	w.root.Extra = &extra[trialExtra]{&trialExtra{Version: extraVersion, Seal: seal, Trial: trace.Trial, Answer: trace.Answer}}
	w.writeMessages(w.root.trajectory)
	return jsonstream.Write(out, w.root.trajectory, "  ")
}

type writer struct {
	root      *draft
	store     spill.Store
	sessions  map[int]traces.Session
	exchanges map[int]traces.Exchange // those whose metrics no step has yet
	threads   map[thread]*draft
	callers   map[string]caller // by call id
}

// thread names a trajectory other than the subject's own.
type thread struct {
	session int // 0 for the subject's sessions
	agent   string
}

type caller struct {
	draft *draft
	step  *step
}

// draft is a trajectory that is being written.
type draft struct {
	*trajectory
	last  traces.Step
	turns map[int]*step
}

func newTrajectory(id string, s traces.Session) *trajectory {
	log := cmp.Or(s.Log, &traces.Log{})
	return &trajectory{Version: writtenVersion, ID: id, SessionID: cmp.Or(log.SessionID, id), Agent: agent{
		Name:    new(cmp.Or(agentNames[s.Started.Client], s.Started.Client, "unknown")),
		Version: new(cmp.Or(s.Started.ClientVersion, log.Version, "unknown")), Model: log.Model,
	}}
}

func (d *draft) begin(source string) *step {
	d.Steps = append(d.Steps, &step{ID: len(d.Steps) + 1, Source: source})
	return d.Steps[len(d.Steps)-1]
}

// draftOf returns the trajectory that a step belongs to, and starts and links it if it is new.
func (w *writer) draftOf(s traces.Step) *draft {
	session := w.sessions[s.Session]
	key := thread{agent: s.Agent}
	if session.Started.Role == traces.RoleReviewer {
		key.session = s.Session
	}
	if key == (thread{}) {
		return w.root
	}
	if w.threads[key] != nil {
		return w.threads[key]
	}
	id := s.Agent
	if key.session != 0 {
		id = strings.TrimSuffix(fmt.Sprintf("reviewer-%d/%s", key.session, id), "/")
	}
	d := &draft{trajectory: newTrajectory(id, session), turns: map[int]*step{}}
	w.threads[key] = d
	// A client may name a sub-agent by the call that started it. Another is linked where it begins.
	by, callID := w.callers[s.Agent], s.Agent
	if by.step == nil {
		by.draft, callID = w.root, ""
		if len(w.root.Steps) == 0 || key.session != 0 || w.root.Steps[len(w.root.Steps)-1].Source == fromUser {
			w.root.begin(fromSystem)
			w.root.last = traces.Step{}
		}
		by.step = w.root.Steps[len(w.root.Steps)-1]
	}
	by.draft.Subagents = append(by.draft.Subagents, d.trajectory)
	r := by.step.result(callID)
	r.Refs = append(r.Refs, reference{ID: id})
	return d
}

// result returns the result of a call, or with no id a new result that belongs to none.
func (s *step) result(callID string) *result {
	if s.Observation == nil {
		s.Observation = &observation{}
	}
	// A call's result is added with the call, so only a link to a sub-agent has to look for it.
	for _, r := range s.Observation.Results {
		if callID != "" && r.CallID == callID {
			return r
		}
	}
	s.Observation.Results = append(s.Observation.Results, &result{CallID: callID})
	return s.Observation.Results[len(s.Observation.Results)-1]
}

func (w *writer) add(s traces.Step) {
	d := w.draftOf(s)
	current := w.stepOf(d, s)
	d.last = s
	switch {
	case s.Kind == traces.StepThinking:
		joined := strings.TrimPrefix(current.Reasoning.String()+"\n\n"+s.Text.String(), "\n\n")
		current.Reasoning = w.store.Keep(spill.TextOf(joined))
	case s.Call != nil && s.Call.Withheld:
		current.Extra = &extra[stepExtra]{&stepExtra{Withheld: append(current.Extra.belljar().Withheld, w.toolCallOf(s.Call))}}
	case s.Call != nil:
		call := w.toolCallOf(s.Call)
		for w.callers[call.ID].step == current { // some servers give all calls one id
			call.ID += fmt.Sprint("-", len(current.Calls))
		}
		current.Calls, w.callers[call.ID] = append(current.Calls, call), caller{d, current}
		if s.Call.Result != nil {
			r := current.result("")
			r.CallID, r.Content = call.ID, w.keep(quote(s.Call.Result.String()))
			if s.Call.IsError != nil {
				r.Extra = &extra[resultExtra]{&resultExtra{s.Call.IsError}}
			}
		}
	case s.Kind == traces.StepNotice && (!current.Extra.belljar().Notice || current.texts != nil):
		current.result("").Content = w.keep(quote(s.Text.String()))
	default:
		current.texts = append(current.texts, s.Text)
	}
}

// stepOf returns the trajectory's step that takes this one: the last, or else a new one.
func (w *writer) stepOf(d *draft, s traces.Step) *step {
	source := map[traces.StepKind]string{traces.StepSystem: fromSystem, traces.StepNotice: fromSystem, traces.StepPrompt: fromUser}[s.Kind]
	source = cmp.Or(source, fromAgent)
	imported := strings.HasPrefix(w.sessions[s.Session].Started.Client, Format)
	// A notice can stand in the middle of a turn, which is still one step.
	if turn := d.turns[s.Turn]; turn != nil && source == fromAgent && !imported {
		return turn
	}
	if len(d.Steps) > 0 && d.last.Session == s.Session {
		last := d.Steps[len(d.Steps)-1]
		// Where the client does not show the end of a turn, new words begin a new step.
		same := s.Turn == 0 && d.last.Turn == 0 && source == fromAgent && last.Source == fromAgent &&
			(s.Call != nil || last.texts == nil && last.Calls == nil)
		if imported && d.last.Line == s.Line || !imported && same {
			return last
		}
	}
	next := d.begin(source)
	if s.Kind == traces.StepNotice {
		next.Extra = &extra[stepExtra]{&stepExtra{Notice: true}}
	}
	if source != fromAgent {
		return next
	}
	next.Copied = imported && s.Turn == 0
	if s.Turn > 0 {
		d.turns[s.Turn] = next
	}
	if x, ok := w.exchanges[s.Exchange]; ok {
		delete(w.exchanges, s.Exchange)
		next.Time, next.Inferences = x.Time.UTC().Format(time.RFC3339Nano), new(1)
		if r := x.Response; r != nil && r.Tokens != nil {
			next.Metrics = &metrics{new(r.Tokens.TotalInput()), &r.Tokens.Output, &r.Tokens.CacheRead, dollars(r.Charged)}
		}
	}
	return next
}

func (w *writer) toolCallOf(c *traces.Call) toolCall {
	call := toolCall{ID: cmp.Or(c.ID, fmt.Sprint("call-", c.Number)), Name: cmp.Or(c.Tool, "unknown")}
	input := json.RawMessage(strings.ToValidUTF8(c.Input.String(), "\uFFFD"))
	switch {
	case len(input) == 0:
		input = json.RawMessage("{}")
	case !json.Valid(input):
		input = quote(string(input))
	}
	if !gjson.ParseBytes(input).IsObject() {
		input, call.Extra = json.RawMessage(`{"input":`+string(input)+`}`), &extra[callExtra]{&callExtra{Wrapped: true}}
	}
	call.Arguments = w.keep(input)
	return call
}

// writeMessages turns each step's texts into its message.
func (w *writer) writeMessages(t *trajectory) {
	for _, s := range t.Steps {
		message := quote("")
		var parts []string
		for _, text := range s.texts {
			message = quote(text.String())
			parts = append(parts, `{"type":"text","text":`+string(message)+`}`)
		}
		if len(parts) > 1 {
			message = json.RawMessage("[" + strings.Join(parts, ",") + "]")
		}
		s.Message, s.texts = w.keep(message), nil
	}
	for _, sub := range t.Subagents {
		w.writeMessages(sub)
	}
}

func (w *writer) keep(value json.RawMessage) spill.JSON { return w.store.KeepJSON(spill.JSONOf(value)) }

func quote(text string) json.RawMessage {
	quoted, _ := jsontext.AppendQuote(nil, text) // it replaces what is not UTF-8
	return quoted
}

func dollars(usd *money.USD) *float64 {
	if usd == nil {
		return nil
	}
	return new(float64(*usd) / 1e9)
}
