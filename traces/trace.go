package traces

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
)

// Trace is one attempt as its witnesses tell it. It is a pure function of the attempt's records.
type Trace struct {
	Trial
	Answer *string `json:"answer"` // nil if there is none
	// AnswerCut says that Answer holds only the first 8 MiB. AnswerData then holds all of it.
	AnswerCut  bool      `json:"answer_cut,omitempty"`
	AnswerData []Ref     `json:"-"`
	Caps       Caps      `json:"caps"`
	Sessions   []Session `json:"sessions"`
	Steps      []Step    `json:"steps"`
}

// Session is one process of a client, a service or a check, from its start to its end.
type Session struct {
	Number    int            `json:"number"`
	Time      time.Time      `json:"time"`
	Started   SessionStarted `json:"started"`
	Ended     *SessionEnded  `json:"ended"`
	Outcome   *Outcome       `json:"outcome,omitempty"`
	Exchanges []Exchange     `json:"exchanges,omitempty"`
	Files     []Files        `json:"files,omitempty"`
	Markers   []Marker       `json:"markers,omitempty"`
	Fetches   []Fetch        `json:"fetches,omitempty"`
	// Experiments are those that were made on a check's result.
	Experiments []Experiment `json:"experiments,omitempty"`
	// Output holds the pieces of each stream, in order.
	Output map[Stream][]Ref `json:"output,omitempty"`
	// Log is the client's own account. It is nil for a client that gives none.
	Log *Log `json:"-"`
}

// LastGradings gives the latest session of each evaluator that has an outcome, by its name. One can run after each step of a task.
func (t *Trace) LastGradings() map[string]*Session {
	latest := map[string]*Session{}
	for i, s := range t.Sessions {
		if s.Started.Role == RoleEvaluator && s.Outcome != nil {
			latest[s.Started.Name] = &t.Sessions[i]
		}
	}
	return latest
}

// Exchange is one request to the gateway and, unless it was cut off, its response.
type Exchange struct {
	Time     time.Time `json:"time"`
	Request  Request   `json:"request"`
	Response *Response `json:"response"`
	// Failed lists the sends that failed, and Resends the sends after the first, both in order.
	Failed  []SendFailed `json:"failed_sends,omitempty"`
	Resends []Resend     `json:"resends,omitempty"`
}

// AllSendsFailed says that Failed accounts for every send, so that the exchange has no charge of its own, with or without a response.
func (x Exchange) AllSendsFailed() bool { return len(x.Failed) > len(x.Resends) }

// StepKind says what a step is.
type StepKind string

// The kinds of step.
const (
	StepSystem   StepKind = "system"
	StepPrompt   StepKind = "prompt"
	StepThinking StepKind = "thinking"
	StepMessage  StepKind = "message"
	StepCall     StepKind = "call"
	StepNotice   StepKind = "notice" // a warning, an error or an event that is not known
)

// Step is one thing that was said or done. The wire is its source where there is one, else the client.
type Step struct {
	Session  int        `json:"session"`
	Kind     StepKind   `json:"kind"`
	Turn     int        `json:"turn,omitempty"`
	Exchange int        `json:"exchange,omitempty"` // the exchange that delivered it
	Line     int        `json:"line,omitempty"`     // its line in the client's stream
	Agent    string     `json:"agent,omitempty"`    // the sub-agent that took it
	Text     spill.Text `json:"text,omitzero"`
	Call     *Call      `json:"call,omitempty"`
}

// KeepIn hands the step's texts to a store, so that the memory of a trace grows with the number of its steps and not with their length.
func (s *Step) KeepIn(store *spill.Store) {
	s.Agent, s.Text = strings.Clone(s.Agent), store.Keep(s.Text)
	if s.Call != nil {
		s.Call.KeepIn(store)
	}
}

// Call is one tool use.
type Call struct {
	Number   int        `json:"number,omitempty"` // from 1 within the attempt; 0 if it was not delivered
	ID       string     `json:"id"`
	Tool     string     `json:"tool"`
	Input    spill.JSON `json:"input"`
	Command  spill.Text `json:"command,omitzero"` // for a shell tool
	Withheld bool       `json:"withheld,omitempty"`
	// Result is what the model was told, or else what the client logged.
	Result  *spill.Text `json:"result"`
	IsError *bool       `json:"is_error"` // nil where it is absent
	OnWire  bool        `json:"on_wire"`
	InLog   bool        `json:"in_log"`
	// ResultExchange is the exchange whose request first holds the result. It is 0 if none does.
	ResultExchange int `json:"-"`
	// Unlisted says that the client logged the use of a tool that it was not started with.
	Unlisted bool `json:"-"`
	// Logged is the client's account of a call that is also on the wire.
	Logged *Call `json:"logged,omitempty"`
	// Kernel is what the kernel saw under this call.
	Kernel *spill.List[Event] `json:"kernel,omitempty"`
	// KernelMore counts the events that Kernel has no room for.
	KernelMore int `json:"kernel_more,omitempty"`
}

// LogAddsToResult says that the client logged a result which the model was not told in full.
func (c *Call) LogAddsToResult() bool {
	return c.Logged != nil && c.Logged.Result != nil &&
		(c.Result == nil || !strings.Contains(c.Result.String(), strings.TrimSpace(c.Logged.Result.String())))
}

// KeepIn is Step.KeepIn for a call.
func (c *Call) KeepIn(store *spill.Store) {
	c.ID, c.Tool = strings.Clone(c.ID), strings.Clone(c.Tool) // A parser gives parts of a whole line.
	c.Input, c.Command = store.KeepJSON(c.Input), store.Keep(c.Command)
	if c.Result != nil {
		c.Result = new(store.Keep(*c.Result))
	}
}

// Log is a client's stream in normal form.
type Log struct {
	Format     string
	Agent      string // the client's name, where a format serves many
	Version    string // of the client
	Model      string
	SessionID  string
	Dir        string    // where the client worked, if it says
	Began      time.Time // the first time stamp in an imported file, if it has any
	Steps      []Step    // nil in the session of a Trace, which has taken them over
	Turns      *int
	Tokens     *Tokens
	Final      *string         // the final message
	Structured json.RawMessage // the structured answer
	Terminal   bool            // the terminal event came
	Failure    string          // the client's report that it failed
	Rejection  string          // the line and reason, if the stream is not recognised
	// UnlistedTool is the line and reason for the first use of a tool that the client was not started with.
	UnlistedTool string
	// UnknownEvents are those that were noted, and did not reject the stream.
	UnknownEvents []UnknownEvent
	// The client's own figures, which count only for an imported trial.
	Calls     int
	USD       *money.USD
	ElapsedMS *int64
	Unknown   int // events that were not recognised
}
