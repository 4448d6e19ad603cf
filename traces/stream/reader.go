package stream

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// A notice quotes the start of its line, and only so many lines get one. The raw bytes have all.
const (
	maxExcerpt = 300
	maxNotices = 1000
)

// digest stands for an id, so that remembering every id of a large file takes little room.
type digest [12]byte

func digestOf(id string) digest {
	sum := sha256.Sum256([]byte(id))
	return digest(sum[:])
}

// Reader builds a log from what a Parser tells it, and applies the rules for calls and results that all formats share.
type Reader struct {
	Started traces.SessionStarted
	// Live says that this is the stream of a session that belljar ran, to which every rule applies, and no imported file.
	Live bool
	Log  *traces.Log
	Line int
	// The parser sets Turn, Agent and Harmless. The last two are cleared before each event.
	Turn  int
	Agent string // the sub-agent of the current event
	// Harmless says that the current event tells nothing of calls or of the ending, so it may come at any place.
	Harmless bool
	// Copied says that the current event is history from another session, so it adds no step and no count. The parser may set it too.
	Copied bool
	// Surveying says that the file is read only to fill in Survey.
	Surveying bool
	Survey    Survey
	// OpenCalls holds the tool uses that have no result yet, by id.
	OpenCalls map[string]*traces.Call

	store         *spill.Store // takes the texts of the steps; nil if no steps are kept
	answerTool    string
	fault         string // of the current event
	allowed       []any  // the shapes of client.allow_events
	tokensUnknown bool   // some usage lacks a figure, so any sum would be too low

	firstCopied, lastCopied int // lines
	hasText, hasUnknownCall bool

	seen    map[digest]struct{} // the ids of all tool uses
	answers []json.RawMessage   // the structured answers that the client accepted
}

func newReader(started traces.SessionStarted, store *spill.Store) *Reader {
	r := &Reader{
		Started: started, Live: !started.Imported, store: store, Log: &traces.Log{Format: started.Client},
		seen: map[digest]struct{}{}, OpenCalls: map[string]*traces.Call{},
	}
	for _, allowed := range started.AllowEvents {
		r.allowed = append(r.allowed, decodeJSON(string(allowed)))
	}
	return r
}

// readEvent reads one event.
func (r *Reader) readEvent(parser Parser, line string) {
	r.fault, r.Agent, r.Harmless, r.Copied = "", "", false, r.isCopy()
	event := Object{fault: &r.fault}.child(gjson.Parse(line))
	r.noteTime(event)
	ended := r.Log.Terminal
	parser.Event(event)
	if ended && !r.Harmless {
		r.Reject("an event follows the terminal event")
	}
	if r.fault != "" {
		r.unrecognised(r.fault, line)
	}
}

// Reject notes the first rule that a live stream breaks.
func (r *Reader) Reject(format string, args ...any) {
	if r.Live {
		r.rejectAny(fmt.Sprintf(format, args...))
	}
}

func (r *Reader) rejectAny(why string) {
	if r.Log.Rejection == "" {
		r.Log.Rejection = fmt.Sprintf("line %d: %s", max(r.Line, 1), why)
	}
}

// unrecognised keeps a line that could not be read in full.
func (r *Reader) unrecognised(why, line string) {
	if r.Live || r.Started.Strict {
		r.rejectAny(why)
	}
	r.keepUnknown(why, line)
}

func (r *Reader) keepUnknown(why, line string) {
	r.Log.Unknown++
	if r.Log.Unknown <= maxNotices {
		r.notice(fmt.Sprintf("%s: %.*s", why, maxExcerpt, line))
	}
}

func (r *Reader) notice(text string) {
	step := traces.Step{Kind: traces.StepNotice, Line: r.Line, Text: spill.TextOf(strings.Clone(text))}
	if r.store != nil {
		r.addStep(step)
	} else if len(r.Log.Steps) < summaryNotices {
		r.Log.Steps = append(r.Log.Steps, step)
	}
}

func (r *Reader) addStep(step traces.Step) {
	step.KeepIn(r.store)
	r.Log.Steps = append(r.Log.Steps, step)
}

// summaryNotices is how many notices a summary holds as its only steps.
const summaryNotices = 5

// AddText adds a step of text. What the main agent says last, with no call after it, is the final message.
func (r *Reader) AddText(kind traces.StepKind, text string) {
	if text == "" || r.skipCopy() {
		return
	}
	r.hasText = true
	step := traces.Step{Kind: kind, Line: r.Line, Agent: r.Agent, Text: spill.TextOf(text)}
	if kind == traces.StepMessage || kind == traces.StepThinking {
		step.Turn = r.Turn
	}
	if kind == traces.StepMessage && r.Agent == "" {
		r.Log.Final = &text
	}
	if r.store != nil {
		r.addStep(step)
	}
}

// SetSession requires that all events name the same session.
func (r *Reader) SetSession(id string) {
	switch {
	case r.Log.SessionID == "":
		r.Log.SessionID = strings.Clone(id)
	case id != "" && id != r.Log.SessionID:
		r.Reject("the event belongs to another session, %.80q", id)
	}
}

// AddCall adds a tool use. known says whether the client may have that tool.
func (r *Reader) AddCall(call traces.Call, known bool) {
	key := digestOf(call.ID)
	if _, twice := r.seen[key]; twice {
		r.Reject("the tool id %.80q is used twice", call.ID)
		return
	}
	r.seen[key] = struct{}{}
	if r.skipCopy() {
		return
	}
	answer := r.isAnswer(&call) && (!r.Live || r.Started.Schema != nil)
	if call.ID == "" {
		r.Reject("a tool use has no id")
	} else if !known && !answer {
		r.unlisted(&call)
	}
	if !answer {
		r.Log.Calls++
		if r.Agent == "" {
			r.Log.Final = nil
		}
	}
	if r.store == nil {
		return
	}
	call.InLog = true
	if !answer {
		r.addStep(traces.Step{Kind: traces.StepCall, Turn: r.Turn, Line: r.Line, Agent: r.Agent, Call: &call})
	}
	r.OpenCalls[call.ID] = &call
}

func (r *Reader) isAnswer(call *traces.Call) bool {
	return r.answerTool != "" && call.Tool == r.answerTool
}

// HasSeen says whether a tool use with this id was added.
func (r *Reader) HasSeen(id string) bool {
	_, seen := r.seen[digestOf(id)]
	return seen
}

// unlisted takes the use of a tool that the client does not have. Where unknown events are noted it rejects
// nothing here, because the model may have asked for that tool, which only the wire can show.
func (r *Reader) unlisted(call *traces.Call) {
	if !r.Live {
		return
	}
	why := fmt.Sprintf("the tool %.80q is not one of the client's", call.Tool)
	call.Unlisted, r.Log.UnlistedTool = true, cmp.Or(r.Log.UnlistedTool, fmt.Sprintf("line %d: %s", r.Line, why))
	if !r.Started.NoteUnknownEvents {
		r.rejectAny(why)
	}
}

// AddResult closes a tool use. isError is kept as the client gave it: absent, false or true.
func (r *Reader) AddResult(id, output string, isError *bool) {
	call := r.OpenCalls[id]
	if call == nil && r.skipCopy() {
		return
	}
	if call == nil {
		if r.HasSeen(id) {
			r.Reject("the tool use %.80q has a second result", id)
		} else {
			r.Reject("the result for %.80q follows no tool use", id)
			r.AddText(traces.StepNotice, "a result without its call: "+output)
		}
		return
	}
	delete(r.OpenCalls, id)
	call.Result, call.IsError = new(r.store.Keep(spill.TextOf(output))), isError
	if r.isAnswer(call) && (isError == nil || !*isError) {
		r.answers = append(r.answers, call.Input.Bytes())
	}
}

// RequireResults requires a result for every tool use.
func (r *Reader) RequireResults() {
	first := ""
	for id := range r.OpenCalls {
		if first == "" || id < first {
			first = id
		}
	}
	if len(r.OpenCalls) > 0 {
		r.Reject("the tool use %.80q has no result", first)
	}
}

// SetStructured takes the final structured output, which must be one that was handed in.
func (r *Reader) SetStructured(output gjson.Result) {
	if !output.Exists() {
		return
	}
	r.Log.Structured = json.RawMessage(output.Raw)
	if r.Live && !slices.ContainsFunc(r.answers, func(input json.RawMessage) bool { return sameJSON(string(input), output.Raw) }) {
		r.Reject("the structured output is not the input of a successful %s", r.answerTool)
	}
}

// HasTool says whether the session was started with a tool. Where it is not known how it was started, any tool is.
func (r *Reader) HasTool(tool string) bool {
	return len(r.Started.Tools)+len(r.Started.Argv) == 0 || traces.ListsTool(r.Started.Tools, tool)
}

// CheckUsage notes whether a usage has the two figures that every one should.
func (r *Reader) CheckUsage(usage Object) Object {
	for _, name := range []string{"input_tokens", "output_tokens"} {
		r.tokensUnknown = r.tokensUnknown || usage.Field(name).Type != gjson.Number
	}
	return usage
}

// AddTokens adds to the log's sum of tokens.
func (r *Reader) AddTokens(t traces.Tokens) {
	if r.Log.Tokens == nil {
		r.Log.Tokens = &traces.Tokens{}
	}
	*r.Log.Tokens = SumTokens(*r.Log.Tokens, t)
}

// SumTokens adds two usages.
func SumTokens(a, b traces.Tokens) traces.Tokens {
	return traces.Tokens{
		Input: a.Input + b.Input, CacheRead: a.CacheRead + b.CacheRead, CacheWrite: a.CacheWrite + b.CacheWrite,
		CacheWrite1H: a.CacheWrite1H + b.CacheWrite1H, Output: a.Output + b.Output, Reasoning: a.Reasoning + b.Reasoning,
	}
}

// Bool returns nil for anything but true or false.
func Bool(v gjson.Result) *bool {
	if !v.IsBool() {
		return nil
	}
	return new(v.Bool())
}

// Dollars returns nil for anything but a plausible amount.
func Dollars(v gjson.Result) *money.USD {
	if v.Type != gjson.Number || v.Num < 0 || v.Num >= 1e9 {
		return nil
	}
	return new(money.USD(math.Round(v.Num * 1e9)))
}

// RawJSON returns a value as it was written, or null.
func RawJSON(v gjson.Result) spill.JSON {
	if !v.Exists() {
		return spill.JSONOf("null")
	}
	return spill.JSONOf(v.Raw)
}
