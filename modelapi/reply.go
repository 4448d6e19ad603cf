package modelapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
)

// AnswerTool is the tool through which some clients take a structured answer.
const AnswerTool = "StructuredOutput"

// Tool is one that a request offers.
type Tool struct {
	Name     string
	Schema   string // the JSON Schema of its input
	Freeform bool   // its input is text, not JSON
	// Namespace is the group that it is in, if any. Name then starts with that and a dot.
	Namespace string
}

// Reply is one turn, fitted to the request that it answers.
type Reply struct {
	Path    string
	Request gjson.Result
	ID      string // makes the reply's own ids unique
	Text    string
	Calls   []Call
	Tokens  traces.Tokens

	api API
}

// Call is a reply's use of a tool.
type Call struct {
	ID, Tool, Input string
	Freeform        bool
	Namespace       string // see Tool
}

// NewReply fits a turn to the tools that a request offers.
func NewReply(api API, path string, request []byte, turn protocol.Turn, id string) Reply {
	r := Reply{api: api, Path: path, Request: gjson.ParseBytes(request), ID: id, Text: turn.Text}
	tools := api.Tools(request)
	find := func(name string) int { return slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name }) }
	for _, command := range turn.Shell {
		r.add(shellCall(tools, command))
	}
	for _, use := range turn.Tool {
		c := Call{Tool: use.Name, Input: cmp.Or(string(use.Input), "{}")}
		at := find(use.Name)
		if at < 0 && strings.HasPrefix(use.Name, "mcp__") {
			at = slices.IndexFunc(tools, func(t Tool) bool { return foldMCPName(t.Name) == foldMCPName(use.Name) })
		}
		if at >= 0 {
			c.Tool, c.Namespace = tools[at].Name, tools[at].Namespace
		}
		switch {
		case at < 0 && use.Name == AnswerTool:
			r.Text = c.Input // this client takes its structured answer as the final text
			continue
		case at >= 0 && tools[at].Freeform:
			input := gjson.Parse(c.Input)
			c.Input, c.Freeform = cmp.Or(input.Str, input.Get("input").Str), true
		}
		r.add(c)
	}
	text := strings.TrimSpace(r.Text)
	if len(r.Calls) == 0 && strings.HasPrefix(text, "{") && gjson.Valid(text) && find(AnswerTool) >= 0 {
		r.Text = ""
		r.add(Call{Tool: AnswerTool, Input: text})
	}
	r.Tokens = traces.Tokens{Input: estimateTokens(len(request)), Output: estimateTokens(len(r.Text))}
	for _, c := range r.Calls {
		r.Tokens.Output += estimateTokens(len(c.Input))
	}
	if turn.Usage != nil {
		r.Tokens = traces.Tokens(*turn.Usage)
	}
	return r
}

var mcpSpelling = regexp.MustCompile(`^mcp_|[^A-Za-z0-9]`)

// foldMCPName drops what differs between the clients' names for one tool of an MCP server, so that one script serves them all.
func foldMCPName(name string) string { return mcpSpelling.ReplaceAllString(name, "") }

// Repeat makes a reply with the text, calls and call ids of a recorded response.
func Repeat(api API, path string, request []byte, recorded exchange.Response, id string) Reply {
	turn := protocol.Turn{Usage: (*protocol.Usage)(recorded.Tokens)}
	var ids []string
	for _, step := range recorded.Steps {
		if step.Call != nil {
			turn.Tool = append(turn.Tool, protocol.ToolCall{Name: step.Call.Tool, Input: step.Call.Input.Bytes()})
			ids = append(ids, step.Call.ID)
		} else if step.Kind == traces.StepMessage {
			turn.Text += step.Text.String()
		}
	}
	r := NewReply(api, path, request, turn, id)
	for i := range min(len(ids), len(r.Calls)) {
		r.Calls[i].ID = ids[i]
	}
	return r
}

// AnswerID is the id of the reply's structured answer, if it ends with one.
func (r Reply) AnswerID() string {
	if n := len(r.Calls); n > 0 && r.Calls[n-1].Tool == AnswerTool {
		return r.Calls[n-1].ID
	}
	return ""
}

// Render gives the reply's body and content type.
func (r Reply) Render() (body []byte, contentType string) {
	body, streamed := r.api.Render(r)
	if streamed {
		return body, "text/event-stream"
	}
	return body, "application/json"
}

// estimateTokens stands in for a tokenizer.
func estimateTokens(bytes int) int64 { return int64(bytes)/4 + 1 }

func (r *Reply) add(c Call) {
	c.ID = fmt.Sprintf("%s_%s_%d", r.api.Info().CallIDPrefix, r.ID, len(r.Calls)+1)
	r.Calls = append(r.Calls, c)
}

var shellNames = []string{"bash", "exec_command", "shell", "shell_command"}

// shellCall runs a command through the shell tool on offer: one known by name, else the first that takes a command.
func shellCall(tools []Tool, command string) Call {
	at := slices.IndexFunc(tools, func(t Tool) bool { return slices.Contains(shellNames, strings.ToLower(t.Name)) })
	if at < 0 {
		at = slices.IndexFunc(tools, func(t Tool) bool {
			return gjson.Get(t.Schema, "properties.command").Exists() || gjson.Get(t.Schema, "properties.cmd").Exists()
		})
	}
	tool := Tool{Name: "shell"}
	if at >= 0 {
		tool = tools[at]
	}
	return Call{Tool: tool.Name, Input: string(Encode(shellInput(gjson.Get(tool.Schema, "properties"), command)))}
}

func shellInput(fields gjson.Result, command string) Object {
	input := Object{"command": command}
	if fields.Get("cmd").Exists() {
		input = Object{"cmd": command}
	} else if fields.Get("command.type").Str == "array" {
		input["command"] = []string{"bash", "-c", command}
	}
	// A script cannot poll a command that is still running, so it waits as long as the tool lets it.
	if fields.Get("yield_time_ms").Exists() {
		input["yield_time_ms"] = 30000
	}
	return input
}
