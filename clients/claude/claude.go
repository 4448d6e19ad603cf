package claude

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

const (
	testedVersion = "2.1.314"
	answerTool    = "StructuredOutput"
)

// Client is Claude Code.
var Client adapter.Client = impl{}

type impl struct{}

func (impl) Kind() string { return "claude" }

func (impl) Package() *adapter.Package {
	return &adapter.Package{
		TestedVersion: testedVersion, Programs: []string{"claude"}, Locate: locate, Changes: changes, StockTools: true,
	}
}

func locate(version string, arch build.Architecture) build.Package {
	return build.Package{
		Name: "@anthropic-ai/claude-code-linux-" + arch.NPM, Version: version,
		Root: "/package/", Program: "claude", Needs: []string{"bash"},
	}
}

func (impl) Requests() adapter.Requests {
	return adapter.Requests{
		FirstSize: 20_000, AnswerTool: answerTool, SummaryPrompt: "Your task is to create a detailed summary of", ShortCache: true,
	}
}

// savedResult is the path under which Claude Code saves a long result.
var savedResult = regexp.MustCompile(
	`/\.claude/projects/[^/\s]+/(?P<id>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/tool-results/(?P<id>[\w-]+)\.\w+`)

// agentSummary ends the result of a sub-agent.
var agentSummary = regexp.MustCompile(
	`\nagentId: (?P<id>\w+)(?: \(([^\n]*)\))?\n<usage>\w+_tokens: (\d+)\ntool_uses: \d+\nduration_ms: (\d+)</usage>`)

// tokensLeft ends the last result of a turn for some models. For others it is a message of its own.
var tokensLeft = regexp.MustCompile(
	`(?P<optional>\n\n<system-reminder>\n<total_tokens>\d+ tokens left</total_tokens>\n</system-reminder>)`)

func (impl) VaryingResults() []*regexp.Regexp {
	return []*regexp.Regexp{savedResult, agentSummary, tokensLeft}
}

func (c impl) Formats() []stream.Format {
	return []stream.Format{{
		Name: c.Kind(), Title: "Claude Code's stream-json", Agent: "claude-code", AnswerTool: answerTool,
		LastEvents: []string{"result"}, Matcher: matcher{}, PublicPaths: []string{"/home/claude/.claude/remote/"},
		NewParser: func(r *stream.Reader) stream.Parser { return &parser{Reader: r} },
		Detect:    inStream,
	}, {
		Name: "claude-transcript", Title: "Claude Code's transcript", Agent: "claude-code", AnswerTool: answerTool,
		NewParser: func(r *stream.Reader) stream.Parser { return &parser{Reader: r, transcript: true} },
		Detect:    inTranscript,
	}}
}

func inStream(e gjson.Result) bool {
	switch e.Get("type").Str {
	case "assistant", "user":
		return e.Get("message.role").Exists() && !inTranscript(e)
	case "system", "result":
		return e.Get("subtype").Exists() && !inTranscript(e)
	}
	return false
}

func inTranscript(e gjson.Result) bool {
	return e.Get("type").Str != "" && (e.Get("sessionId").Exists() || e.Get("parentUuid").Exists() || e.Get("leafUuid").Exists())
}

// matcher compares Claude Code's log with the wire. The log has every call under its id, but tidies the input.
type matcher struct{ stream.Exact }

var leadingCD = regexp.MustCompile(`^cd /\S* && `)

func (matcher) Agree(wire, logged *traces.Call) bool {
	if wire.Tool != logged.Tool {
		return false
	}
	if wire.Tool == "Bash" {
		// Claude Code drops a change to the folder that it is already in, and corrects find's `\\;`.
		ran := strings.ReplaceAll(wire.Command.String(), `\\;`, `\;`)
		return logged.Command.Is(wire.Command.String()) || logged.Command.Is(ran) || logged.Command.Is(leadingCD.ReplaceAllString(ran, ""))
	}
	// It also fills in defaults and tidies the text of edits, so only a call's target is compared.
	for _, name := range []string{"file_path", "path", "pattern", "url"} {
		if asked := wire.Input.Get(name); asked.Type == gjson.String && asked.Str != logged.Input.Get(name).Str {
			return false
		}
	}
	return true
}
