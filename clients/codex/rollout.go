package codex

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// rolloutShells are the names that Codex's shell tool has had.
var rolloutShells = []string{"shell", "shell_command", "container.exec", "local_shell", shellTool}

// rolloutParser reads the files that Codex keeps of its sessions.
type rolloutParser struct {
	*stream.Reader
	inTurn bool // the last item was the model's, so the next of its items is in the same turn
	usage  rolloutUsage
	rolloutFork
}

func (r *rolloutParser) Event(e stream.Object) {
	kind := e.OptionalText("type")
	r.placeLine(e, kind)
	switch kind {
	case "session_meta":
		r.header(e.Object("payload"))
	case "turn_context":
		r.Log.Model = strings.Clone(e.Object("payload").OptionalText("model"))
	case "response_item":
		r.item(e.Object("payload"))
	case "event_msg":
		r.message(e.Object("payload"))
	case "compacted":
		if e.Field("payload").Get("compaction_response_id").Str != "" && !r.Copied {
			r.Turn, r.inTurn = r.Turn+1, false
		}
		r.AddText(traces.StepNotice, "compacted")
	case "token_usage_record":
		r.usageRecord(e.OptionalObject("payload"))
	case "world_state", "inter_agent_communication", "inter_agent_communication_metadata":
	// The earliest files hold bare items, after a header with no type.
	case "message", "reasoning", "function_call", "function_call_output", "local_shell_call",
		"custom_tool_call", "custom_tool_call_output":
		r.item(e)
	default:
		isHeader := kind == "" && (e.OptionalText("record_type") == "state" ||
			e.OptionalText("id") != "" && e.OptionalText("timestamp") != "")
		if !isHeader {
			r.UnknownEvent(e, kind)
		}
	}
}

// repeatedEvents repeat for the user interface what the response items hold.
var repeatedEvents = []string{
	"user_message", "agent_message", "agent_reasoning", "agent_reasoning_raw_content", "item_completed",
	"context_compacted", "exec_command_end", "patch_apply_end", "mcp_tool_call_end", "web_search_end", "thread_name_updated",
	"entered_review_mode", "exited_review_mode", "thread_settings_applied", "thread_goal_updated", "image_generation_end",
	"sub_agent_activity",
}

func (r *rolloutParser) message(m stream.Object) {
	switch kind := m.Text("type"); kind {
	case "token_count":
		r.runningTotal(m.OptionalObject("info"))
	case "task_started", "turn_started":
		r.settleUsage()
	case "task_complete", "turn_complete":
		r.Log.Terminal = r.Log.Terminal || !r.Copied
	case "error":
		r.Log.Terminal, r.Log.Failure = true, cmp.Or(m.OptionalText("message"), kind)
		r.AddText(traces.StepNotice, r.Log.Failure)
	case "turn_aborted", "thread_rolled_back":
		r.AddText(traces.StepNotice, kind)
	default:
		if !slices.Contains(repeatedEvents, kind) {
			r.UnknownEvent(m, "event_msg/"+kind)
		}
	}
}

// modelItem counts a new turn if the item before was not the model's too.
func (r *rolloutParser) modelItem() {
	if r.Copied {
		return
	}
	if !r.inTurn {
		r.Turn++
	}
	r.inTurn, r.Log.Terminal, r.Log.Failure = true, false, ""
}

func (r *rolloutParser) item(item stream.Object) {
	switch kind := item.Text("type"); kind {
	case "message":
		step := traces.StepSystem
		switch item.Text("role") {
		case "assistant":
			step = traces.StepMessage
			r.modelItem()
		case "user":
			step, r.inTurn = traces.StepPrompt, false
		}
		r.AddText(step, item.Content(item.Get("content", stream.String|stream.Array)))
	case "reasoning":
		r.modelItem()
		r.AddText(traces.StepThinking, item.Content(item.Get("summary", stream.Array|stream.Null|stream.Absent)))
	case "function_call", "custom_tool_call", "local_shell_call":
		r.modelItem()
		r.AddCall(r.call(item, kind), true)
	case "function_call_output", "custom_tool_call_output":
		r.inTurn = false
		r.AddResult(item.Text("call_id"), item.Content(item.Get("output", stream.Present)), nil)
	case "web_search_call", "image_generation_call", "tool_search_call": // The provider's own have no call_id.
		r.modelItem()
		id := cmp.Or(item.OptionalText("call_id"), "line_"+strconv.Itoa(r.Line))
		input := cmp.Or(item.Field("action").Raw, item.Field("arguments").Raw, "null")
		r.AddCall(traces.Call{ID: id, Tool: strings.TrimSuffix(kind, "_call"), Input: spill.JSONOf(input)}, true)
	case "tool_search_output":
		if id := item.OptionalText("call_id"); id != "" {
			r.inTurn = false
			r.AddResult(id, item.Field("tools").Raw, nil)
		}
	case "agent_message": // from another agent
		r.inTurn = false
		r.AddText(traces.StepPrompt, item.Content(item.Field("content")))
	case "ghost_snapshot", "compaction", "context_compaction":
	default:
		r.UnknownEvent(item, "response_item/"+kind)
	}
}

func (r *rolloutParser) call(item stream.Object, kind string) traces.Call {
	call := traces.Call{ID: item.Text("call_id")}
	switch kind {
	case "local_shell_call":
		call.Tool, call.Input = "local_shell", stream.RawJSON(item.Get("action", stream.Mapping))
	case "custom_tool_call":
		call.Tool, call.Input = item.Text("name"), stream.RawJSON(item.Get("input", stream.String))
	default:
		arguments := item.Get("arguments", stream.String)
		call.Tool, call.Input = item.Text("name"), stream.RawJSON(arguments)
		if json.Valid([]byte(arguments.Str)) {
			call.Input = spill.JSONOf(arguments.Str)
		}
	}
	if slices.Contains(rolloutShells, call.Tool) {
		call.Command = spill.TextOf(commandOf(call.Input.Parse()))
	}
	return call
}

func (r *rolloutParser) Finish() {
	r.Log.Turns = &r.Turn
	r.settleUsage()
	// Older files mark no end. They have ended if the model spoke last.
	r.Log.Terminal = r.Log.Terminal || r.Log.Final != nil
}
