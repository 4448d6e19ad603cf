package codex

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// The names that Codex's tools have on the wire.
const (
	shellTool = "exec_command"
	patchTool = "apply_patch"
	stdinTool = "write_stdin"
)

var reconnecting = regexp.MustCompile(`^Reconnecting\.\.\. \d+/\d+`)

// parser reads the events of `codex exec --json`. They do not show where a turn ends.
type parser struct {
	*stream.Reader
	threads, turns int
	fatal          bool                     // an error came, so that only a failure can follow
	totals         map[string]traces.Tokens // by thread; cumulative over its resumes
	thread         string
}

func (c *parser) Event(e stream.Object) {
	kind := e.Text("type")
	switch kind {
	case "thread.started":
		c.threads++
		if c.threads > 1 {
			c.Reject("a second thread starts")
		}
		c.thread = strings.Clone(e.Text("thread_id"))
		c.SetSession(c.thread)
		c.Log.Model = c.model()
	case "turn.started":
		c.turns++
		if c.turns > 1 {
			c.Reject("a second turn starts")
		}
		c.Log.Terminal, c.Log.Failure = false, ""
	case "item.started", "item.updated", "item.completed":
		c.item(e, kind)
	case "error":
		message := e.Text("message")
		c.fatal = c.fatal || !reconnecting.MatchString(message)
		c.AddText(traces.StepNotice, message)
	case "turn.failed":
		c.Log.Terminal, c.Log.Failure = true, cmp.Or(e.Object("error").Text("message"), "the turn failed")
	case "turn.completed":
		c.end(e)
	default:
		c.UnknownEvent(e, kind)
	}
	if c.threads == 0 && !c.Harmless {
		c.Reject("the stream does not begin with thread.started")
	}
}

func (c *parser) end(e stream.Object) {
	if c.fatal || c.turns == 0 {
		c.Reject("the turn completes after an error, or without having started")
	}
	c.Log.Terminal = true
	if c.totals == nil {
		c.totals = map[string]traces.Tokens{}
	}
	c.totals[c.thread] = tokensOf(c.CheckUsage(e.Object("usage")))
	// A command that outlasts its call may never complete. Any other tool use must.
	for id, call := range c.OpenCalls {
		if call.Tool == shellTool {
			delete(c.OpenCalls, id)
		}
	}
	c.RequireResults()
	if c.Started.Schema != nil && c.Log.Final != nil && json.Valid([]byte(*c.Log.Final)) {
		c.Log.Structured = json.RawMessage(*c.Log.Final)
	}
}

func (c *parser) item(e stream.Object, stage string) {
	item := e.Object("item")
	kind := item.Text("type")
	said := func(step traces.StepKind, text string) {
		if stage == "item.completed" {
			c.AddText(step, text)
		}
	}
	switch kind {
	case "agent_message":
		said(traces.StepMessage, item.Text("text"))
	case "reasoning":
		said(traces.StepThinking, item.Text("text"))
	case "error":
		message := item.Text("message")
		if c.Live && (!c.isAllowedWarning(message) || c.turns > 0) {
			e.Fail("the warning %.200q is not the one that is allowed", message)
			c.Tolerate(e, stage+"/"+kind)
			return
		}
		said(traces.StepNotice, message)
	case "command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call":
		c.toolItem(item, kind, stage)
	default:
		if c.Live || kind != "todo_list" {
			c.UnknownEvent(e, stage+"/"+kind)
		}
	}
}

// model is the one that Codex was started with. Its events do not name it.
func (c *parser) model() string {
	if i := slices.Index(c.Started.Argv, "--model"); i >= 0 && i+1 < len(c.Started.Argv) {
		return c.Started.Argv[i+1]
	}
	return ""
}

// isAllowedWarning knows what Codex says of a model that is not in its catalogue, and of hooks that belljar has told it to trust.
func (c *parser) isAllowedWarning(message string) bool {
	return slices.Contains(c.Started.Argv, trustHooks) && strings.HasPrefix(message, "`"+trustHooks+"` is enabled.") ||
		message == "Model metadata for `"+c.model()+"` not found. "+
			"Defaulting to fallback metadata; this can degrade performance and cause issues."
}

func (c *parser) toolItem(item stream.Object, kind, stage string) {
	call := traces.Call{ID: item.Text("id"), Tool: kind, Input: spill.JSONOf(item.Raw)}
	if c.threads > 1 { // ids start again in each of several streams that were joined
		call.ID += "." + strconv.Itoa(c.threads)
	}
	status := item.OptionalText("status")
	output := status
	switch kind {
	case "command_execution":
		argv := shellWords(item.Text("command"))
		if len(argv) > 3 && strings.Contains(item.Raw, redacted) { // a redaction broke the quoting
			argv = append(argv[:2], strings.Join(argv[2:], " "))
		}
		call.Tool, call.Command = shellTool, spill.TextOf(commandLine(argv))
		input, _ := json.Marshal(map[string]spill.Text{"cmd": call.Command})
		call.Input = spill.JSONOf(input)
		output = item.Text("aggregated_output")
		item.Get("exit_code", stream.Number|stream.Null)
	case "file_change":
		call.Tool = patchTool
		call.Input = spill.JSONOf(`{"changes":` + stream.RawJSON(item.Get("changes", stream.Array)).String() + `}`)
	case "mcp_tool_call":
		call.Tool = "mcp__" + item.OptionalText("server") + "__" + item.OptionalText("tool")
		call.Input = stream.RawJSON(item.Field("arguments"))
		content := item.Content(item.OptionalObject("result").Field("content"))
		output = cmp.Or(content, item.OptionalObject("error").OptionalText("message"), status)
	case "collab_tool_call":
		call.Tool = cmp.Or(item.OptionalText("tool"), kind)
	}
	begun := c.HasSeen(call.ID)
	if open := c.OpenCalls[call.ID]; open != nil && (open.Tool != call.Tool || !open.Command.Is(call.Command.String())) {
		c.Reject("the item %.80q changes after it has started", call.ID)
	}
	if stage == "item.started" || !begun {
		if stage != "item.started" && kind == "command_execution" {
			c.Reject("the result for %.80q follows no tool use", call.ID)
		}
		// Codex also applies a patch that comes as a shell command, whether or not it offers the tool.
		c.AddCall(call, call.Tool == patchTool || c.HasTool(call.Tool) || c.HasTool(groupOf(item, kind)))
	}
	if stage == "item.completed" {
		if !slices.Contains([]string{"completed", "failed", "declined"}, status) && kind != "web_search" {
			item.Fail("a completed item has the status %.80q", status)
		}
		if open := c.OpenCalls[call.ID]; open != nil && kind == "web_search" {
			open.Input = call.Input // the query is known only now
		}
		c.AddResult(call.ID, output, new(status == "failed" || status == "declined"))
	}
}

// groupOf names a tool that a session has whenever it has the tool of an item: the group in which a request offers that.
func groupOf(item stream.Object, kind string) string {
	switch {
	case kind == "collab_tool_call":
		return agentTools[0]
	case kind == "mcp_tool_call" && slices.Contains(resourceTools, item.OptionalText("tool")):
		return item.OptionalText("tool")
	case kind == "mcp_tool_call":
		return namespace(item.OptionalText("server"))
	}
	return kind
}

func (c *parser) Finish() {
	for _, usage := range c.totals {
		c.AddTokens(usage)
	}
	c.Survey.RunningTotal = true
}

// tokensOf splits OpenAI's totals, which include the cached tokens.
func tokensOf(usage stream.Object) traces.Tokens {
	read, written := usage.Count("cached_input_tokens"), usage.Count("cache_write_input_tokens")
	return traces.Tokens{
		Input: max(0, usage.Count("input_tokens")-read-written), CacheRead: read, CacheWrite: written,
		Output: usage.Count("output_tokens"), Reasoning: usage.Count("reasoning_output_tokens"),
	}
}

// commandLine returns the command that an argument list runs: SCRIPT for `bash -lc SCRIPT`.
func commandLine(argv []string) string {
	if len(argv) == 3 && (argv[1] == "-c" || argv[1] == "-lc") && strings.HasSuffix(path.Base(argv[0]), "sh") {
		return argv[2]
	}
	quoted := make([]string, len(argv))
	for i, word := range argv {
		if word == "" || strings.ContainsAny(word, " \t\n'\"\\$`&|;<>()*?[]{}#~!") {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

// shellWords undoes the quoting with which Codex joins an argument list. Nothing is expanded.
func shellWords(line string) (words []string) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(line); i++ {
		switch ch := line[i]; {
		case quote != 0 && ch == quote:
			quote = 0
		case quote == 0 && (ch == '\'' || ch == '"'):
			quote, inWord = ch, true
		case ch == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\$`", line[i+1]) >= 0):
			i++
			word, inWord = append(word, line[i]), true
		case quote == 0 && ch == ' ':
			if inWord {
				words, word, inWord = append(words, string(word)), word[:0], false
			}
		default:
			word, inWord = append(word, ch), true
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words
}

// commandOf returns the command in the input of one of Codex's shell tools, of any version.
func commandOf(input gjson.Result) string {
	command := input.Get("cmd")
	if !command.Exists() {
		command = input.Get("command")
	}
	if !command.IsArray() {
		return command.Str
	}
	var argv []string
	for _, word := range command.Array() {
		argv = append(argv, word.String())
	}
	return commandLine(argv)
}
