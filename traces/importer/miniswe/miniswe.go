package miniswe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// Format is a trajectory.
var Format = stream.Format{
	Name: "mini-swe-agent", Title: "mini-swe-agent's trajectory", Agent: "mini-swe-agent", Document: true,
	Detect: func(start gjson.Result) bool {
		return start.Get("info.mini_version").Exists() || strings.HasPrefix(start.Get("trajectory_format").Str, "mini-swe-agent")
	},
	NewParser: func(r *stream.Reader) stream.Parser { return &parser{Reader: r} },
}

// defaultAction finds the command in a message of format 1, unless the trajectory's configuration has another pattern.
var defaultAction = regexp.MustCompile("(?s)```bash\\s*\\n(.*?)\\n```")

type parser struct {
	*stream.Reader
	action     *regexp.Regexp // nil where messages list their actions
	waiting    []string       // the ids of the calls without a result, in order
	lacksUsage bool
}

func (p *parser) Event(file stream.Object) {
	info, messages := file.Field("info"), file.Field("messages")
	version := file.Field("trajectory_format").Str
	if !slices.Contains([]string{"", "mini-swe-agent-1", "mini-swe-agent-1.1"}, version) {
		p.Log.Rejection = fmt.Sprintf("its trajectory_format is %.40q, and belljar reads mini-swe-agent-1 and mini-swe-agent-1.1", version)
		return
	}
	if !messages.IsArray() {
		p.Log.Rejection = "it has no list of messages"
		return
	}
	if version != "mini-swe-agent-1.1" {
		p.action = defaultAction
	}
	if pattern := info.Get("config.agent.action_regex").Str; pattern != "" && p.action != nil {
		var err error
		if p.action, err = regexp.Compile("(?s)" + pattern); err != nil {
			p.Log.Rejection = "its commands cannot be found, because its action_regex is not RE2: " + err.Error()
			return
		}
	}
	for i, message := range messages.Array() {
		p.Line = i + 1
		p.message(message)
	}
	p.Log.Version, p.Log.Model = info.Get("mini_version").Str, info.Get("config.model.model_name").Str
	p.Log.Dir = info.Get("config.environment.cwd").Str
	p.Log.USD = stream.Dollars(info.Get("model_stats.instance_cost"))
	// A response that could not be parsed may have left no message.
	turns := max(p.Turn, int(info.Get("model_stats.api_calls").Int()))
	p.Log.Turns = &turns
	if p.lacksUsage {
		p.Log.Tokens = nil
	}
	switch status := info.Get("exit_status").Str; status {
	case "":
	case "Submitted":
		p.Log.Terminal, p.Log.Final = true, new(info.Get("submission").Str)
	default:
		p.Log.Terminal, p.Log.Final, p.Log.Failure = true, nil, "it ended with "+status
	}
}

func (*parser) Finish() {}

func (p *parser) message(m gjson.Result) {
	role, text, extra := m.Get("role").Str, textOf(m.Get("content")), m.Get("extra")
	switch {
	case role == "assistant":
		p.turn(extra.Get("response.usage"))
		p.AddText(traces.StepThinking, m.Get("reasoning_content").Str)
		p.AddText(traces.StepMessage, text)
		p.calls(extra, text)
	case m.Get("object").Str == "response":
		p.turn(m.Get("usage"))
		for _, item := range m.Get("output").Array() {
			p.AddText(traces.StepThinking, textOf(item.Get("summary")))
			p.AddText(traces.StepMessage, textOf(item.Get("content")))
		}
		p.calls(extra, "")
	case role == "tool", m.Get("type").Str == "function_call_output":
		p.result(cmp.Or(text, textOf(m.Get("output"))), extra)
	case role == "user" && extra.Get("interrupt_type").Str == "FormatError":
		p.turn(extra.Get("response.usage")) // The response was paid for, and only this message holds it.
		p.AddText(traces.StepMessage, extra.Get("model_response").Str)
		p.AddText(traces.StepSystem, text)
	case role == "user" && len(p.waiting) > 0 && !extra.Get("interrupt_type").Exists():
		p.result(text, extra)
	case role == "user":
		p.AddText(traces.StepPrompt, text)
		if extra.Get("actions").Exists() { // a command that the user typed
			p.calls(extra, "")
		}
	case role == "system":
		p.AddText(traces.StepSystem, text)
	case role == "exit":
		p.AddText(traces.StepNotice, strings.TrimSpace(extra.Get("exception_str").Str))
	default:
		p.UnknownItem("role", role, m.Raw)
	}
}

// turn counts a response. Its usage has the names of OpenAI's Chat or Responses, where the input includes cached tokens.
func (p *parser) turn(usage gjson.Result) {
	p.Turn++
	count := func(paths ...string) (n int64) {
		for _, path := range paths {
			n = max(n, usage.Get(path).Int())
		}
		return n
	}
	p.lacksUsage = p.lacksUsage || !usage.Get("prompt_tokens").Exists() && !usage.Get("input_tokens").Exists()
	read := count("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cache_read_input_tokens")
	written := count("cache_creation_input_tokens", "prompt_tokens_details.cache_write_tokens")
	p.AddTokens(traces.Tokens{
		Input: max(0, count("prompt_tokens", "input_tokens")-read-written), CacheRead: read, CacheWrite: written,
		Output:    count("completion_tokens", "output_tokens"),
		Reasoning: count("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens"),
	})
}

func (p *parser) calls(extra gjson.Result, text string) {
	var commands []string
	for _, command := range extra.Get("actions.#.command").Array() {
		commands = append(commands, command.String())
	}
	// In format 1 the agent runs a command only if the message has exactly one.
	if p.action != nil && commands == nil {
		if found := p.action.FindAllStringSubmatch(text, 2); len(found) == 1 {
			commands = []string{strings.TrimSpace(found[0][min(1, len(found[0])-1)])}
		}
	}
	p.waiting = nil
	for i, command := range commands {
		input, _ := json.Marshal(map[string]string{"command": command}) // Strings always encode.
		id := fmt.Sprintf("message_%d_%d", p.Line, i+1)
		p.AddCall(traces.Call{ID: id, Tool: "bash", Input: spill.JSONOf(input), Command: spill.TextOf(command)}, true)
		p.waiting = append(p.waiting, id)
	}
}

// result goes by order, as the agent runs its commands one by one.
func (p *parser) result(text string, extra gjson.Result) {
	if len(p.waiting) == 0 {
		p.AddText(traces.StepNotice, "a result without its call: "+text)
		return
	}
	var failed *bool
	if code := extra.Get("returncode"); code.Type == gjson.Number {
		failed = new(code.Num != 0)
	}
	p.AddResult(p.waiting[0], text, failed)
	p.waiting = p.waiting[1:]
}

// textOf returns a string, or the text of a list of parts.
func textOf(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var parts []string
	for _, part := range content.Array() {
		if text := part.Get("text"); text.Exists() {
			parts = append(parts, text.Str)
		} else {
			parts = append(parts, "["+part.Get("type").Str+"]")
		}
	}
	return strings.Join(parts, "\n")
}
