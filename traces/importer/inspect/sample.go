package inspect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/atif"
	"github.com/belljar/belljar/traces/stream"
)

// Format is one sample, as Split gives it.
var Format = stream.Format{
	Name: "inspect", Title: "Inspect's log", Agent: "inspect", Document: true,
	Detect:    func(start gjson.Result) bool { return start.Get("inspect_eval.task").Exists() },
	NewParser: func(r *stream.Reader) stream.Parser { return &parser{Reader: r} },
}

// maxNesting is how deep the events of tools and subtasks can lie within one another.
const maxNesting = 32

// quietEvents hold nothing that the model said or asked for.
var quietEvents = []string{
	"sample_init", "sample_limit", "sandbox", "state", "store", "approval", "input", "score", "score_edit", "error", "logger", "info",
	"span_end", "anchor", "branch", "checkpoint", "interrupt",
}

// parser reads a sample's events, because its messages lack those of sub-agents and those that a compaction dropped.
type parser struct {
	*stream.Reader
	attachments map[string]gjson.Result
	pool        []gjson.Result // the messages that events cite by position
	pooled      int            // how many of them were read
	spans       map[string]span
	scoring     int               // how many steps of scorers are open, in a log that has no spans
	said        map[string]bool   // the messages that are steps already
	callIDs     map[string]string // the id of the latest call with an id of the log's, since some providers repeat ids
	inlined     int               // the bytes of attachments that were put in place
}

// span is what a span tells of the events within it.
type span struct {
	scorer bool
	agent  string
}

func (p *parser) Event(file stream.Object) {
	header, sample := file.Field("inspect_eval"), file.Field("sample")
	if !sample.Get("id").Exists() || !sample.Get("messages").IsArray() {
		p.Log.Rejection = "it is no whole sample, with its id and messages"
		return
	}
	p.Log.Model, p.Log.Version = header.Get("model").Str, header.Get("packages.inspect_ai").Str
	p.Log.SessionID = sample.Get("uuid").Str
	events, attachments := sample.Get("events"), sample.Get("attachments")
	if !events.Exists() { // the first logs
		events, attachments = sample.Get("transcript.events"), sample.Get("transcript.content")
	}
	p.attachments, p.pool = attachments.Map(), sample.Get("events_data.messages").Array()
	p.spans, p.said, p.callIDs = map[string]span{}, map[string]bool{}, map[string]string{}
	p.Line = 0
	p.events(events, span{}, 0)
	p.Agent = ""
	fromEvents := p.Turn > 0
	for _, message := range sample.Get("messages").Array() {
		if !fromEvents && message.Get("role").Str == "assistant" {
			p.response(message)
		} else {
			p.input(message)
		}
	}
	p.totals(sample)
	p.ending(sample)
}

func (p *parser) Finish() { p.Log.Turns = &p.Turn }

func (p *parser) events(list gjson.Result, outer span, depth int) {
	if depth > maxNesting {
		p.Log.Rejection = fmt.Sprintf("its events nest deeper than %d levels", maxNesting)
		return
	}
	for _, e := range list.Array() {
		p.Line++
		within := cmp.Or(p.spans[e.Get("span_id").Str], outer)
		p.Agent = within.agent
		switch kind := e.Get("event").Str; {
		case kind == "span_begin":
			p.beginSpan(e)
		case kind == "step":
			if e.Get("type").Str == "scorer" {
				p.scoring += map[string]int{"begin": 1, "end": -1}[e.Get("action").Str]
			}
		case slices.Contains(quietEvents, kind), within.scorer, p.scoring > 0:
		case kind == "model":
			p.modelEvent(e)
		case kind == "tool":
			p.toolEvent(e)
			p.events(e.Get("events"), span{agent: e.Get("function").Str}, depth+1)
		case kind == "subtask":
			p.events(e.Get("events"), span{agent: e.Get("name").Str}, depth+1)
		case kind == "compaction":
			p.AddText(traces.StepNotice, "compacted")
		default:
			p.UnknownItem("event", kind, e.Raw)
		}
	}
}

// beginSpan takes a model that speaks within a tool or a subtask for a sub-agent.
func (p *parser) beginSpan(e gjson.Result) {
	within := p.spans[e.Get("parent_id").Str]
	switch e.Get("type").Str {
	case "scorers", "scorer":
		within.scorer = true
	case "tool", "handoff", "subtask":
		within.agent = e.Get("name").Str
	}
	if id := e.Get("id").Str; id != "" {
		p.spans[id] = within
	}
}

func (p *parser) modelEvent(e gjson.Result) {
	for _, message := range e.Get("input").Array() {
		p.input(message)
	}
	// The pool lists messages in the order of their first use.
	for _, end := range e.Get("input_refs.#.1").Array() {
		for ; int64(p.pooled) < end.Int() && p.pooled < len(p.pool); p.pooled++ {
			p.input(p.pool[p.pooled])
		}
	}
	if failure := e.Get("error").Str; failure != "" {
		p.AddText(traces.StepNotice, "a request failed: "+p.text(failure))
	} else if message := e.Get("output.choices.0.message"); message.Exists() {
		p.response(message)
	}
}

// input takes a message that the model was given, unless it was given before.
func (p *parser) input(m gjson.Result) {
	role := m.Get("role").Str
	if role == "assistant" {
		return
	}
	text, id := p.content(m.Get("content")), m.Get("tool_call_id").Str
	key := cmp.Or(m.Get("id").Str, role+"\x00"+id+"\x00"+text)
	if p.said[key] {
		return
	}
	p.said[key] = true
	switch role {
	case "system":
		p.AddText(traces.StepSystem, text)
	case "user":
		p.AddText(traces.StepPrompt, text)
	case "tool":
		p.result(id, text, m.Get("error"))
	default:
		p.UnknownItem("role", role, m.Raw)
	}
}

func (p *parser) response(m gjson.Result) {
	p.Turn++
	content := m.Get("content")
	if !content.IsArray() {
		p.AddText(traces.StepMessage, p.text(content.Str))
	}
	for _, part := range content.Array() {
		switch part.Get("type").Str {
		case "text":
			p.AddText(traces.StepMessage, p.text(part.Get("text").Str))
		case "reasoning":
			if part.Get("redacted").Bool() {
				p.AddText(traces.StepThinking, p.text(part.Get("summary").Str))
			} else {
				p.AddText(traces.StepThinking, p.text(part.Get("reasoning").Str))
			}
		case "tool_use": // It ran at the provider.
			p.call(part.Get("id").Str, part.Get("name").Str, part.Get("{arguments}"))
			p.result(part.Get("id").Str, p.text(part.Get("result").Str), part.Get("error"))
		}
	}
	for _, call := range m.Get("tool_calls").Array() {
		p.call(call.Get("id").Str, call.Get("function").Str, call.Get("arguments"))
	}
}

func (p *parser) toolEvent(e gjson.Result) {
	id := e.Get("id").Str
	if p.callIDs[id] == "" { // The solver called the tool itself.
		p.call(id, e.Get("function").Str, e.Get("arguments"))
	}
	p.result(id, p.content(e.Get("result")), e.Get("error"))
}

var citedInJSON = regexp.MustCompile(`"(?:attachment|tc)://[\w-]+"`)

func (p *parser) call(id, tool string, arguments gjson.Result) {
	p.callIDs[id] = id
	if id == "" || p.HasSeen(id) {
		p.callIDs[id] = fmt.Sprint(id, ".", p.Log.Calls+1)
	}
	input := citedInJSON.ReplaceAllFunc(stream.RawJSON(arguments.Get("@ugly")).Bytes(), func(cited []byte) []byte {
		if p.inlined > stream.MaxDocument {
			p.Log.Rejection = fmt.Sprintf("its calls cite more than %d MiB of attachments", stream.MaxDocument>>20)
			return cited
		}
		text, _ := json.Marshal(p.text(string(cited[1 : len(cited)-1]))) // Strings always encode.
		p.inlined += len(text)
		return text
	})
	command := atif.Command(tool, input)
	if tool == "bash_session" {
		command = cmp.Or(command, gjson.GetBytes(input, "input").Str)
	}
	p.AddCall(traces.Call{ID: p.callIDs[id], Tool: tool, Input: spill.JSONOf(input), Command: spill.TextOf(command)}, true)
}

// result takes the first account of a result. Both an event and a message can give one.
func (p *parser) result(id, text string, failure gjson.Result) {
	if p.OpenCalls[p.callIDs[id]] != nil {
		p.AddResult(p.callIDs[id], cmp.Or(text, failure.Get("message").Str, failure.Str), new(failure.Type != gjson.Null))
	}
}

// text puts an attachment in the place of its citation.
func (p *parser) text(text string) string {
	scheme, name, _ := strings.Cut(text, "://")
	attached, found := p.attachments[name]
	if !found || scheme != "attachment" && scheme != "tc" {
		return text
	}
	return attached.Str
}

// content returns a value or a list of parts as text. A part that is no text shows as its type.
func (p *parser) content(value gjson.Result) string {
	if !value.IsArray() && !value.IsObject() {
		return p.text(value.String())
	}
	var parts []string
	for _, part := range value.Array() {
		if text := part.Get("text"); text.Exists() {
			parts = append(parts, p.text(text.Str))
		} else {
			parts = append(parts, "["+part.Get("type").Str+"]")
		}
	}
	return strings.Join(parts, "\n")
}

// totals are Inspect's own, which cover every model that the sample used.
func (p *parser) totals(sample gjson.Result) {
	var usd money.USD
	priced := true
	for _, usage := range sample.Get("model_usage").Map() {
		count := func(name string) int64 { return max(0, usage.Get(name).Int()) }
		tokens := traces.Tokens{
			Input: count("input_tokens"), CacheRead: count("input_tokens_cache_read"), CacheWrite: count("input_tokens_cache_write"),
			Output: count("output_tokens"), Reasoning: count("reasoning_tokens"),
		}
		// Older versions count cached tokens among input_tokens for some providers, which the total shows.
		if tokens.Input+tokens.Output == count("total_tokens") && tokens.Input >= tokens.CacheRead {
			tokens.Input -= tokens.CacheRead
		}
		p.AddTokens(tokens)
		if cost := stream.Dollars(usage.Get("total_cost")); cost != nil {
			usd = usd.Plus(*cost)
		} else {
			priced = false
		}
	}
	if priced && p.Log.Tokens != nil {
		p.Log.USD = &usd
	}
	if seconds := sample.Get("total_time"); seconds.Type == gjson.Number && seconds.Num >= 0 && seconds.Num < 1e12 {
		p.Log.ElapsedMS = new(int64(seconds.Num * 1000))
	}
}

func (p *parser) ending(sample gjson.Result) {
	p.Log.Terminal = true
	// The output also holds an answer that was handed in through a tool.
	output := sample.Get("output")
	if answer := cmp.Or(p.text(output.Get("completion").Str), p.answer(output)); answer != "" {
		p.Log.Final = &answer
	}
	if failure := sample.Get("error"); failure.IsObject() {
		p.Log.Failure = cmp.Or(failure.Get("message").Str, "the sample ended with an error")
	} else if limit := sample.Get("limit"); limit.IsObject() {
		p.Log.Failure = fmt.Sprintf("it reached Inspect's %s limit of %s", limit.Get("type"), limit.Get("limit"))
	}
}

// answer is the text of an output's first choice.
func (p *parser) answer(output gjson.Result) string {
	content := output.Get("choices.0.message.content")
	if content.IsArray() {
		content = content.Get(`#(type=="text")#`)
	}
	return p.content(content)
}
