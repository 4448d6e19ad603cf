package opencode

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// pluginLoaded is the type of an event that belljar adds: see loadedEvent.
const pluginLoaded = "plugin_loaded"

// invalidTool stands in the log for a use of a tool that does not exist, or whose input is not JSON.
const invalidTool = "invalid"

// parser reads the events of `opencode run --format json`. Each is a finished part of a message, so a call comes with its result.
type parser struct {
	*stream.Reader
	turns    map[string]int // the latest turn of each agent
	count    int
	ended    bool // the main agent's last step left nothing to do, or failed
	hasCalls bool // its current step has
	usd      money.USD
	answer   gjson.Result
}

func (p *parser) Event(e stream.Object) {
	p.SetSession(e.OptionalText("sessionID"))
	p.Agent = e.OptionalText("subagent")
	p.Turn = p.turns[p.Agent]
	switch kind := e.Text("type"); kind {
	case "step_start":
		p.startStep()
	case "text":
		p.AddText(traces.StepMessage, e.Object("part").Text("text"))
	case "reasoning":
		p.AddText(traces.StepThinking, e.Object("part").Text("text"))
	case "tool_use":
		p.toolUse(e.Object("part"))
	case "step_finish":
		p.finishStep(e.Object("part"))
	case "error": // The session can go on, as it does after a context that is too long.
		failure := e.Field("error")
		p.ended, p.Log.Failure = true, cmp.Or(failure.Get("data.message").Str, failure.Get("name").Str, "the session failed")
		p.AddText(traces.StepNotice, p.Log.Failure)
	case pluginLoaded:
	default:
		p.UnknownEvent(e, kind)
	}
}

func (p *parser) startStep() {
	if p.turns == nil {
		p.turns = map[string]int{}
	}
	p.count++
	p.turns[strings.Clone(p.Agent)] = p.count
	if p.Agent == "" {
		p.ended, p.hasCalls, p.Log.Failure = false, false, ""
	}
}

func (p *parser) toolUse(part stream.Object) {
	state := part.Object("state")
	input := state.Field("input")
	call := traces.Call{ID: part.Text("callID"), Tool: part.Text("tool"), Input: stream.RawJSON(input)}
	if p.HasSeen(call.ID) { // Some servers use an id again, and opencode prints a part again when it prunes the result.
		if state.Field("time").Get("compacted").Exists() {
			return
		}
		call.ID += idSuffix + strconv.Itoa(p.Line)
	}
	if call.Tool == "bash" {
		call.Command = spill.TextOf(input.Get("command").Str)
	}
	status := state.Text("status")
	if status != "completed" && status != "error" {
		state.Fail("a tool use has the status %.80q", status)
	}
	p.hasCalls = p.hasCalls || p.Agent == ""
	known := call.Tool != answerTool && (p.HasTool(call.Tool) || isEditTool(call.Tool) || call.Tool == invalidTool)
	p.AddCall(call, known)
	p.AddResult(call.ID, state.OptionalText("output")+state.OptionalText("error"), new(status == "error"))
	if call.Tool == answerTool && status == "completed" && p.Agent == "" {
		p.answer = input
	}
}

func (p *parser) finishStep(part stream.Object) {
	if reason := part.Text("reason"); p.Agent == "" {
		p.ended = reason != "tool-calls" && reason != "unknown" && !p.hasCalls
	}
	// Its figure for the output leaves out the reasoning.
	tokens := part.Object("tokens")
	cache, reasoning := tokens.OptionalObject("cache"), tokens.Count("reasoning")
	p.AddTokens(traces.Tokens{
		Input: tokens.Count("input"), CacheRead: cache.Count("read"), CacheWrite: cache.Count("write"),
		Output: tokens.Count("output") + reasoning, Reasoning: reasoning,
	})
	if usd := stream.Dollars(part.Field("cost")); usd != nil {
		p.usd = p.usd.Plus(*usd)
	}
}

func (p *parser) Finish() {
	p.Log.Terminal, p.Log.Turns = p.ended, &p.count
	p.SetStructured(p.answer)
	if p.usd > 0 { // It reports 0 for a model whose price it does not know.
		p.Log.USD = &p.usd
	}
}
