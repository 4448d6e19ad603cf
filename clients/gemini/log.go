package gemini

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// parser reads what Gemini CLI prints with --output-format stream-json.
type parser struct {
	*stream.Reader
	begun  bool
	inTurn bool            // the model has spoken since the last result or prompt
	text   strings.Builder // the pieces of the model's current message
	failed string          // the last error that it reported
}

func (p *parser) Event(e stream.Object) {
	kind := e.Text("type")
	misplaced := p.begun == (kind == "init")
	switch kind {
	case "init":
		p.endMessage()
		p.begun = true
		p.SetSession(e.Text("session_id"))
		p.Log.Model = strings.Clone(e.Text("model"))
	case "message":
		p.message(e)
	case "tool_use":
		p.endMessage()
		p.beginTurn()
		call := newCall(e.Text("tool_id"), e.Text("tool_name"), e.Get("parameters", stream.Present))
		if p.Live {
			call.Command = spill.TextOf(withoutShellWrapper(call.Command.String()))
		}
		p.AddCall(call, p.HasTool(call.Tool))
	case "tool_result":
		p.endMessage()
		p.inTurn = false
		output := cmp.Or(e.OptionalText("output"), e.OptionalObject("error").OptionalText("message"))
		p.AddResult(e.Text("tool_id"), output, new(!succeeded(e)))
	case "error":
		p.endMessage()
		// It stops a model that repeats itself with only a warning, and then reports success.
		if message := e.Text("message"); e.Text("severity") == "error" || strings.HasPrefix(message, "Loop detected") {
			p.failed = strings.Clone(message)
		}
		p.AddText(traces.StepNotice, e.Text("message"))
	case "result":
		p.result(e)
	default:
		p.UnknownEvent(e, kind)
	}
	if misplaced && !p.Harmless {
		p.Reject("the stream must begin with its one init event")
	}
}

func newCall(id, tool string, input gjson.Result) traces.Call {
	call := traces.Call{ID: id, Tool: tool, Input: stream.RawJSON(input)}
	if tool == shellTool {
		call.Command = spill.TextOf(input.Get("command").Str)
	}
	return call
}

func succeeded(e stream.Object) bool {
	status := e.Text("status")
	if status != "success" && status != "error" {
		e.Fail("the status %.80q is not known", status)
	}
	return status == "success"
}

func (p *parser) message(e stream.Object) {
	switch role, content := e.Text("role"), e.Text("content"); role {
	case "assistant":
		p.beginTurn()
		p.text.WriteString(content)
	case "user":
		p.endMessage()
		p.inTurn = false
		p.AddText(traces.StepPrompt, content)
	default:
		e.Fail("the role %.80q is not known", role)
	}
}

func (p *parser) beginTurn() {
	if !p.inTurn {
		p.inTurn = true
		p.Turn++
	}
}

func (p *parser) endMessage() {
	p.AddText(traces.StepMessage, p.text.String())
	p.text.Reset()
}

func (p *parser) result(e stream.Object) {
	p.endMessage()
	p.Log.Terminal = true
	if !succeeded(e) || p.failed != "" {
		p.Log.Failure = cmp.Or(e.OptionalObject("error").OptionalText("message"), p.failed, "Gemini CLI reported an error")
	} else {
		p.RequireResults()
	}
	if stats := e.OptionalObject("stats"); stats.Raw != "" {
		p.CheckUsage(stats)
		// Its count of output leaves out the thoughts, which only the total shows.
		input, cached, output := stats.Count("input_tokens"), stats.Count("cached"), stats.Count("output_tokens")
		thoughts := max(stats.Count("total_tokens")-input-output, 0)
		p.AddTokens(traces.Tokens{Input: max(input-cached, 0), CacheRead: cached, Output: output + thoughts, Reasoning: thoughts})
	}
}

func (p *parser) Finish() {
	p.endMessage()
	p.Log.Turns = &p.Turn
}
