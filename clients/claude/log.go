package claude

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// The events that Claude Code prints in the sessions that belljar starts, and that change no count.
var (
	ignoredEvents       = []string{"stream_event", "tool_progress", "tool_use_summary"}
	ignoredSystemEvents = []string{
		"status", "ui_invalidate", "permission_denied", "task_started", "task_progress", "task_updated", "task_notification",
		"vcs_state_changed", "notification",
	}
	hookEvents   = []string{"hook_started", "hook_progress", "hook_response", "stop_hook_summary"}
	noticeEvents = []string{"api_retry", "compact_boundary", "informational", "model_refusal_no_fallback"}
)

// The further events of a session that was run elsewhere.
var (
	importedEvents = []string{
		"control_request", "control_response", "keep_alive", "auth_status", "prompt_suggestion", "summary", "ai-title", "custom-title",
		"agent-name", "agent-setting", "tag", "attachment", "file-history-snapshot", "last-prompt", "mode", "permission-mode",
		"queue-operation", "pr-link",
		"api-request", "api-request-blob", "api-request-shape", "atis-latch", "tools-used",
	}
	importedSystemEvents = []string{
		"informational", "turn_duration", "away_summary", "local_command",
		"background_tasks_changed", "session_state_changed", "commands_changed",
	}
	importedNoticeEvents = []string{"api_error", "model_fallback", "model_refusal_fallback", "microcompact_boundary"}
)

// parser reads Claude Code's stream-json, and its session transcripts, which hold the same messages.
type parser struct {
	*stream.Reader
	transcript bool
	begun      bool
	turns      stream.Turns
	mainAgent  string // in a sub-agent's own transcript, that agent
	hasMessage bool

	compactions                   compactionUsage
	subagentTurns                 stream.Turns
	modelUsage, earlierModelUsage traces.Tokens // of the last result, and of the other sessions in the file

	costSession string    // the session of the last result
	earlierCost money.USD // of the other sessions in the file
}

func (c *parser) Event(e stream.Object) {
	kind := e.Text("type")
	c.SetSession(e.OptionalText("session_id"))
	if c.transcript {
		c.SetSession(e.OptionalText("sessionId"))
		if c.Log.Version == "" {
			c.Log.Version = strings.Clone(e.Field("version").Str)
		}
	}
	if c.Log.Dir == "" {
		c.Log.Dir = strings.Clone(e.Field("cwd").Str)
	}
	switch {
	case kind == "system":
		c.system(e)
	case kind == "assistant" || kind == "user":
		c.message(e, kind)
	case kind == "progress" && !c.Live:
		c.progress(e)
	case kind == "cost-state" && !c.Live:
		c.costState(e)
	case kind == "result":
		c.end(e)
	case kind == "rate_limit_event":
		checkRateLimit(e)
		c.Tolerate(e, kind)
	case slices.Contains(ignoredEvents, kind), !c.Live && slices.Contains(importedEvents, kind):
	default:
		c.UnknownEvent(e, kind)
	}
}

func (c *parser) system(e stream.Object) {
	switch subtype := e.Text("subtype"); {
	case subtype == "init":
		c.begun = true
		c.Log.Model, c.Log.Version = strings.Clone(e.OptionalText("model")), strings.Clone(e.OptionalText("claude_code_version"))
	case subtype == "thinking_tokens":
		e.Only("type", "subtype", "estimated_tokens", "estimated_tokens_delta", "user_message_uuid", "uuid", "session_id")
		for _, name := range []string{"estimated_tokens", "estimated_tokens_delta"} {
			if n := e.Get(name, stream.Number).Num; n != math.Trunc(n) || (n < 0 && name == "estimated_tokens") {
				e.Fail("the field %q is not a count", name)
			}
		}
		c.Tolerate(e, "system/"+subtype)
	case slices.Contains(hookEvents, subtype):
		c.Harmless = true // a hook can outlast the result
	case slices.Contains(ignoredSystemEvents, subtype), !c.Live && slices.Contains(importedSystemEvents, subtype):
	case slices.Contains(noticeEvents, subtype), !c.Live && slices.Contains(importedNoticeEvents, subtype):
		c.compactions.happened = c.compactions.happened || subtype == "compact_boundary"
		said := cmp.Or(e.Field("error").Str, e.Field("content").Str)
		c.AddText(traces.StepNotice, strings.TrimSpace(subtype+" "+said))
	default:
		c.UnknownEvent(e, "system/"+subtype)
	}
}

// rateLimitFields are those that version 2.1.314 declares.
var rateLimitFields = map[string]stream.Shape{
	"status": stream.String, "resetsAt": stream.Number, "rateLimitType": stream.String,
	"utilization": stream.Number, "unifiedWindows": stream.Mapping, "overageStatus": stream.String,
	"overageResetsAt": stream.Number, "overageDisabledReason": stream.String, "isUsingOverage": stream.Boolean,
	"overageInUse": stream.Boolean, "overageEnabled": stream.Boolean, "surpassedThreshold": stream.Number,
	"rateLimitGraceActive": stream.Boolean, "overagePeriodMonthly": stream.Mapping, "overagePeriodChannel": stream.Mapping,
	"limitScope": stream.String, "errorCode": stream.String, "canUserPurchaseCredits": stream.Boolean,
	"hasChargeableSavedPaymentMethod": stream.Boolean, "usageCreditOffer": stream.Mapping, "adminRequestOffer": stream.Mapping,
}

func checkRateLimit(e stream.Object) {
	e.Only("type", "rate_limit_info", "uuid", "session_id")
	info := e.Object("rate_limit_info")
	if status := info.Text("status"); status != "allowed" && status != "allowed_warning" && status != "rejected" {
		e.Fail("the rate limit's status %.80q is not known", status)
	}
	for _, name := range info.Names {
		if want, ok := rateLimitFields[name]; ok {
			info.Get(name, want)
		} else {
			e.Fail("the field %.80q is not known", name)
		}
	}
}

func (c *parser) message(e stream.Object, role string) {
	if !c.begun {
		c.Reject("a message comes before the init event")
	}
	c.Agent = e.OptionalText("parent_tool_use_id")
	if c.transcript {
		if isSet(e, "isSidechain") {
			c.Agent = "sidechain " + e.OptionalText("agentId")
		}
		if !c.hasMessage {
			c.hasMessage, c.mainAgent = true, c.Agent
		}
		if c.Agent == c.mainAgent {
			c.Agent = ""
		}
		c.identify(e)
	}
	c.content(e, role)
}

// content reads the message that an event holds.
func (c *parser) content(e stream.Object, role string) {
	m := e.Object("message")
	if said := m.OptionalText("role"); said != "" && said != role {
		e.Fail("a %s event holds a message of role %.80q", role, said)
	}
	kind := traces.StepPrompt
	if role == "assistant" {
		kind = c.assistant(e, m)
	} else if isSet(e, "isMeta") || isSet(e, "isSynthetic") || isSet(e, "isCompactSummary") {
		kind = traces.StepSystem
	}
	content := m.Get("content", stream.String|stream.Array)
	c.AddText(kind, content.Str)
	m.Each(content, func(block stream.Object) { c.block(block, role, kind) })
}

func isSet(e stream.Object, name string) bool {
	return e.Get(name, stream.Boolean|stream.Absent).Bool()
}

// assistant counts the turn that a line is part of, and returns the kind of step that its text is.
func (c *parser) assistant(e, m stream.Object) traces.StepKind {
	if c.Copied {
		c.compactions.shared = true
		return traces.StepMessage
	}
	model := m.OptionalText("model")
	failure := ""
	if isSet(e, "isApiErrorMessage") {
		failure = m.Content(m.Get("content", stream.String|stream.Array))
	}
	if model == "<synthetic>" { // the client's own words, such as an error
		if failure != "" && c.Agent == "" {
			c.Log.Failure = failure
		}
		return traces.StepNotice
	}
	if !c.Live && c.Agent == "" {
		c.Log.Terminal, c.Log.Failure = false, "" // the session went on
	}
	if c.Log.Model == "" {
		c.Log.Model = strings.Clone(model)
	}
	usage := m.OptionalObject("usage")
	c.Turn = c.turns.Add(m.OptionalText("id"), tokensOf(usage))
	if !c.transcript && c.Agent != "" {
		c.subagentTurns.Add(m.OptionalText("id"), tokensOf(usage))
	}
	if c.transcript && len(usage.Names) > 0 {
		c.CheckUsage(usage)
		c.Log.Tokens = &traces.Tokens{} // Finish fills in the sum
	}
	return traces.StepMessage
}

func (c *parser) block(b stream.Object, role string, said traces.StepKind) {
	switch kind := b.Text("type"); role + "/" + kind {
	case "assistant/text", "user/text":
		c.AddText(said, b.Text("text"))
	case "assistant/thinking":
		c.AddText(traces.StepThinking, b.OptionalText("thinking"))
	case "assistant/redacted_thinking":
	case "user/image", "user/document":
		c.AddText(said, "["+kind+"]")
	case "assistant/tool_use":
		// The client passes on whatever the model wrote, and answers with an error.
		input := b.Get("input", stream.Present)
		call := traces.Call{ID: b.Text("id"), Tool: b.Text("name"), Input: stream.RawJSON(input)}
		c.compactions.shared = c.compactions.shared || slices.Contains(delegatingTools, call.Tool)
		if call.Tool == "Bash" {
			call.Command = spill.TextOf(input.Get("command").Str)
		}
		c.AddCall(call, c.HasTool(call.Tool) && call.Tool != answerTool)
	case "user/tool_result":
		output := b.Content(b.Get("content", stream.String|stream.Array|stream.Absent))
		c.AddResult(b.Text("tool_use_id"), output, stream.Bool(b.Get("is_error", stream.Boolean|stream.Absent)))
	default:
		if !c.Live && c.serverBlock(b, kind) {
			return
		}
		if !c.Live && kind == "fallback" {
			c.AddText(traces.StepNotice, "fallback to "+gjson.Get(b.Raw, "to.model").Str)
			return
		}
		c.UnknownPart(b, role+"/"+kind, fmt.Sprintf("a %s message holds a block of the unknown type %.80q", role, kind))
	}
}

var failureSubtypes = []string{"error_during_execution", "error_max_turns", "error_max_budget_usd", "error_max_structured_output_retries"}

// end reads a result. A success needs both subtype and is_error to say so, as each can report a failure alone.
func (c *parser) end(e stream.Object) {
	subtype, failed := e.Text("subtype"), e.Get("is_error", stream.Boolean).Bool()
	if subtype != "success" && !slices.Contains(failureSubtypes, subtype) {
		e.Fail("the result's subtype %.80q is not known", subtype)
	}
	c.Log.Terminal, c.Log.Failure, c.Log.Structured = true, "", nil
	if failed || subtype != "success" {
		c.Log.Failure = e.OptionalText("result")
		if c.Log.Failure == "" {
			c.Log.Failure = strings.TrimSpace(subtype + " " + e.Get("errors", stream.Array|stream.Absent).Get("0").Str)
		}
	} else {
		if !c.begun {
			c.Reject("the result comes before the init event")
		}
		c.Log.Final = new(e.Text("result"))
		c.SetStructured(e.Field("structured_output"))
	}
	c.RequireResults()

	// Over the results of one session, the cost accumulates and the rest does not.
	if usage := e.OptionalObject("usage"); len(usage.Names) > 0 {
		c.AddTokens(tokensOf(c.CheckUsage(usage)))
	}
	c.noteModelUsage(e)
	cost := e.Get("total_cost_usd", stream.Number|stream.Null|stream.Absent)
	if usd := stream.Dollars(cost); usd != nil {
		if session := e.OptionalText("session_id"); session != c.costSession && c.Log.USD != nil {
			c.earlierCost = *c.Log.USD
		}
		c.Log.USD = new(c.earlierCost + *usd)
	}
	c.costSession = strings.Clone(e.OptionalText("session_id"))
	if e.Get("duration_ms", stream.Number|stream.Absent).Exists() {
		if c.Log.ElapsedMS == nil {
			c.Log.ElapsedMS = new(int64)
		}
		*c.Log.ElapsedMS += e.Count("duration_ms")
	}
}

func (c *parser) Finish() {
	c.Log.Turns = &c.turns.Count
	if !c.transcript {
		if !c.Live {
			c.addUnreportedTokens()
		}
		return // a stream's messages report stale output tokens, so only its results count
	}
	if c.Log.Tokens != nil {
		c.Log.Tokens = new(stream.SumTokens(c.turns.Tokens(), c.compactions.tokens))
	}
	// A transcript has no terminal event. It has ended if the model spoke last.
	c.Log.Terminal = c.Log.Final != nil || c.Log.Failure != ""
}

func tokensOf(usage stream.Object) traces.Tokens {
	written := usage.Count("cache_creation_input_tokens")
	long := min(written, usage.OptionalObject("cache_creation").Count("ephemeral_1h_input_tokens"))
	return traces.Tokens{
		Input: usage.Count("input_tokens"), CacheRead: usage.Count("cache_read_input_tokens"),
		CacheWrite: written - long, CacheWrite1H: long,
		Output: usage.Count("output_tokens"), Reasoning: usage.OptionalObject("output_tokens_details").Count("thinking_tokens"),
	}
}
