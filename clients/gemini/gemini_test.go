package gemini

import (
	"os"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

func init() {
	for _, format := range Client.Formats() {
		stream.Register(format)
	}
}

func launch(t *testing.T, s adapter.Session) adapter.Launch {
	s.Home, s.Model = "/h", &protocol.Model{Provider: protocol.Scripted, Name: "m"}
	l, err := Client.Launch(s)
	require.NoError(t, err)
	return l
}

func TestAPromptRunsNoCommandAndReadsNoFile(t *testing.T) {
	const plain = "/quit \"\"\" ''' \\ @notes.txt\r\n"
	l := launch(t, adapter.Session{Prompt: plain})
	var command map[string]string
	require.NoError(t, toml.Unmarshal(l.Files["/h/.gemini/commands/belljar-prompt.toml"], &command))
	require.Equal(t, map[string]string{"prompt": plain}, command)

	for prompt, want := range map[string]string{
		"git log @{u} !{id} {{args}}": "git log @{u} !{id} {{args}}",
		"/quit !{id} @a @@b":          ` /quit !{id} \@a \@\@b`,
	} {
		l = launch(t, adapter.Session{Prompt: prompt})
		require.Equal(t, want, string(l.Stdin))
		require.NotContains(t, strings.Join(l.Argv, " "), "--prompt")
	}
}

func TestSettingsJoinBelljarsOwnOrAreRefused(t *testing.T) {
	given := protocol.Treatment{Kind: protocol.Settings, Text: `{"model": {"disableLoopDetection": false}}`}
	require.NoError(t, checkSettings(given))
	settings := launch(t, adapter.Session{Prompt: "a", Treatments: []protocol.Treatment{given}}).Files["/h/.gemini/settings.json"]
	require.JSONEq(t, `{"disableLoopDetection": false, "compressionThreshold": 0.5}`, gjson.GetBytes(settings, "model").Raw)

	for text, want := range map[string]string{
		`{"model": {"name": "x"}}`:      "set model.name",
		`{"hooks": {"PreToolUse": []}}`: `no hook "PreToolUse"`,
		`{"permissions": {}}`:           "would do nothing",
		`[]`:                            "not a JSON object",
	} {
		require.ErrorContains(t, checkSettings(protocol.Treatment{Text: text}), want)
	}
}

func TestWhatItCannotDoIsRefused(t *testing.T) {
	for want, model := range map[string]protocol.Model{
		"speaks only Google's":              {Provider: protocol.OpenAI},
		"does not ask for gemini-3.5-flash": {Provider: "google", Name: "gemini-3.5-flash"},
		"give its budget":                   {Provider: "google", Name: "gemini-2.5-pro", Effort: "low"},
		`no effort "max"`:                   {Provider: "google", Name: "gemini-3.8-flash", Effort: "max"},
	} {
		faults := Client.Validate(protocol.Client{Kind: "gemini", Version: testedVersion}, &model)
		require.Len(t, faults, 1, want)
		require.ErrorContains(t, faults[0], want)
	}
}

func TestTheLogCountsThoughtsAndJoinsAMessage(t *testing.T) {
	text, err := os.ReadFile("testdata/stream.jsonl")
	require.NoError(t, err)
	log, err := stream.Read(traces.SessionStarted{Client: "gemini"}, strings.NewReader(string(text)), false, &spill.Store{})
	require.NoError(t, err)
	require.Empty(t, log.Rejection)
	require.Equal(t, []any{2, 2, "Done."}, []any{log.Calls, *log.Turns, *log.Final})
	require.Equal(t, &traces.Tokens{Input: 15, CacheRead: 5, Output: 14, Reasoning: 4}, log.Tokens)
}

func TestASessionFileCountsWhatItRepeatsOnce(t *testing.T) {
	text, err := os.ReadFile("testdata/session.jsonl")
	require.NoError(t, err)
	started := traces.SessionStarted{Client: "gemini-session", Imported: true, Strict: true}
	log, err := stream.Read(started, strings.NewReader(string(text)), false, &spill.Store{})
	require.NoError(t, err)
	require.Empty(t, log.Rejection)
	require.Equal(t, []any{1, 2, "Done.", true}, []any{log.Calls, *log.Turns, *log.Final, log.Terminal})
	require.Equal(t, &traces.Tokens{Input: 15, CacheRead: 5, Output: 14, Reasoning: 4}, log.Tokens)
	require.Len(t, log.Steps, 4)
	require.Equal(t, "x", log.Steps[2].Call.Result.String())
}

func TestCallsThatHadNoIDPairByTheirContent(t *testing.T) {
	call := func(id, command string) *traces.Call {
		return &traces.Call{ID: id, Tool: shellTool, Input: spill.JSONOf(`{"command":"` + command + `"}`)}
	}
	wire := []*traces.Call{call("unnamed_a_1", "ls"), call("unnamed_b_1", "of a sub-agent"), call("x", "ls"), call("unnamed_a_1", "ls")}
	const madeUp = shellTool + "__" + shellTool + "_1798711200000_"
	logged := []*traces.Call{call(madeUp+"0", "ls"), call(shellTool+"__x", "ls"), call(madeUp+"1", "ls")}
	require.Equal(t, []int{0, -1, 1, 2}, matcher{}.Pair(wire, logged))
}
