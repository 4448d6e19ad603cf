package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

func kindsWithStream() (kinds []string) {
	for _, client := range All {
		if client.Formats() != nil {
			kinds = append(kinds, client.Kind())
		}
	}
	return kinds
}

func formatNames() (names []string) {
	for _, format := range stream.Formats() {
		names = append(names, format.Name)
	}
	return names
}

// fixture reads the short stream that every client with events must have in its folder.
func fixture(t testing.TB, kind string) (traces.SessionStarted, string) {
	t.Helper()
	data, err := os.ReadFile(kind + "/testdata/stream.jsonl")
	require.NoError(t, err)
	tools := Of(kind).Tools(protocol.Client{}).Wanted
	return traces.SessionStarted{Client: kind, Tools: tools, Schema: &traces.Ref{}, Argv: []string{kind, "--model", "m"}}, string(data)
}

func readLog(t testing.TB, started traces.SessionStarted, text string, cut bool) *traces.Log {
	t.Helper()
	log, err := stream.Read(started, strings.NewReader(text), cut, &spill.Store{})
	require.NoError(t, err)
	return log
}

func callsOf(log *traces.Log) (calls []string) {
	for _, step := range log.Steps {
		if c := step.Call; c != nil {
			outcome, _ := json.Marshal([]any{c.Result, c.IsError})
			calls = append(calls, fmt.Sprintf("%s %s %s", c.Tool, c.Command, outcome))
		}
	}
	return calls
}

func TestALogOfAnUnknownFormatIsAnError(t *testing.T) {
	_, err := stream.Read(traces.SessionStarted{Client: "later"}, strings.NewReader("{}\n"), false, &spill.Store{})
	require.ErrorContains(t, err, `the log format "later" is not known`)
}

func TestNormalForm(t *testing.T) {
	for kind, want := range map[string]struct {
		Calls      []string
		Turns      *int
		Tokens     *traces.Tokens
		Structured string
	}{
		"claude": {
			[]string{`Bash ls ["x",false]`, `Read  ["half �",null]`, `Bash false ["Exit code 1",true]`},
			new(2), &traces.Tokens{Input: 20, CacheRead: 7, Output: 30}, `{"ok":true,"n":1}`,
		},
		"codex": {
			[]string{`exec_command echo "a'b" $HOME ["a'b",true]`, `exec_command sleep 99 [null,null]`, `apply_patch  ["completed",false]`},
			nil, &traces.Tokens{Input: 20, CacheRead: 10, Output: 15, Reasoning: 5}, `{"n":1}`,
		},
		"shell": {[]string{`shell ls ["x\n",false]`}, new(2), nil, ""},
	} {
		started, text := fixture(t, kind)
		log := readLog(t, started, text, false)
		got := want
		got.Calls, got.Turns, got.Tokens, got.Structured = callsOf(log), log.Turns, log.Tokens, string(log.Structured)
		if diff := cmp.Diff(want, got); diff != "" || log.Rejection != "" || !log.Terminal || log.Calls != len(want.Calls) {
			t.Errorf("%s: %q\n%s", kind, log.Rejection, diff)
		}
		lines := strings.Split(strings.TrimSpace(text), "\n")
		for i, line := range lines {
			if stream.Terminal(kind, []byte(line)) != (i == len(lines)-1) {
				t.Errorf("%s: Terminal is wrong on line %d", kind, i+1)
			}
		}
	}
}

func TestFailClosed(t *testing.T) {
	const end = `"type":"result","session_id":"s1"}`
	for _, c := range []struct{ kind, old, new, want string }{
		{"claude", `"ui_invalidate"`, `"novel"`, `line 1: the event "system/novel" is not known`},
		{"claude", `"rate_limit_event"`, `"novel"`, `line 4: the event "novel" is not known`},
		{"claude", `{"type":"rate`, `Warning {"type":"rate`, "line 4: the line is not a JSON object"},
		{"claude", `"x"`, "\"\xff\"", "line 8: the line is not UTF-8"},
		{"claude", `"name":"Read"`, `"name":"Agent"`, `line 6: the tool "Agent" is not one`},
		{"claude", `"id":"c"`, `"id":"a"`, `line 6: the tool id "a" is used twice`},
		{"claude", `"tool_use_id":"a"`, `"tool_use_id":"b"`, `line 8: the tool use "b" has a second result`},
		{"claude", `"tool_use_id":"a"`, `"tool_use_id":"d"`, `line 8: the result for "d" follows no tool use`},
		{"claude", `{"type":"tool_result","tool_use_id":"a","content":"x","is_error":false}`, ``,
			`line 12: the tool use "a" has no result`},
		{"claude", `"x","is_error":false`, `"x","is_error":null`, `line 8: the field "is_error" is null`},
		{"claude", `"x","is_error":false`, `"x","is_error":"false"`, `line 8: the field "is_error" is a string`},
		{"claude", `"x","is_error":false`, `"x","Is_Error":true`, `line 8: the field "Is_Error" should be spelt`},
		{"claude", `"x","is_error":false`, `"x","is_error":true,"is_\u0065rror":false`, `line 8: the key "is_error" occurs twice`},
		{"claude", `{"command":"ls"}`, `{"command":"ls","command":"id"}`, `line 5: the key "command" occurs twice`},
		{"claude", `{"is_error":false,`, `{`, `line 12: the field "is_error" is absent`},
		{"claude", `"n":1}`, `"n":2}`, "line 12: the structured output is not the input"},
		{"claude", `"accepted"`, `"no","is_error":true`, "line 12: the structured output is not the input"},
		{"claude", `"estimated_tokens":5`, `"estimated_tokens":"5"`, "line 3: "},
		{"claude", `"estimated_tokens":5`, `"estimated_tokens":5,"text":"a"`, `line 3: the field "text" is not known`},
		{"claude", `"allowed"`, `"maybe"`, "line 4: the rate limit's status"},
		{"claude", `"isUsingOverage":false`, `"isUsingOverage":null`, "line 4: "},
		{"claude", `"tool_use","id":"b"`, `"server_tool_use","id":"b"`, "line 6: "},
		{"claude", `"subtype":"init"`, `"subtype":"status"`, "line 5: a message comes before the init"},
		{"claude", end, `"type":"result","session_id":"s2"}`, "line 12: the event belongs to another session"},
		{"claude", end, end + "\n" + `{"type":"result","subtype":"success","is_error":false,"result":""}`,
			"line 13: an event follows the terminal"},
		{"claude", end, `"type":"tool_progress"}`, "line 12: the stream ends without its terminal event"},
		{"claude", end + "\n", `"type":"res`, "line 12: the last line is cut"},
		{"codex", "`m`", "`other`", "line 2: the warning"},
		{"codex", "issues.", "issues. ", "line 2: the warning"},
		{"codex", `"file_change"`, `"web_search"`, `line 7: the tool "web_search" is not one`},
		{"codex", `"agent_message"`, `"todo_list"`, `line 9: the event "item.completed/todo_list"`},
		{"codex", `"item_2"`, `"item_1"`, `line 6: the tool id "item_1" is used twice`},
		{"codex", `{"type":"item.completed","item":{"id":"item_3"`, `{"type":"item.updated","item":{"id":"item_3"`,
			`line 10: the tool use "item_3" has no result`},
		{"codex", `{"type":"turn.started"}`, `{"type":"turn.started"}` + "\n" + `{"type":"error","message":"no"}`,
			"line 11: the turn completes after an error"},
		{"codex", `"thread_id"`, `"Thread_ID"`, "line 1: "},
		{"shell", `"version":1`, `"version":2`, "line 1: the stream's version"},
		{"shell", `"tool":"shell"`, `"tool":"other"`, `line 3: the tool "other"`},
		{"shell", `"answer":"done"`, `"answer":"done","structured":{}`, "line 6: the structured output"},
	} {
		started, text := fixture(t, c.kind)
		if got := readLog(t, started, strings.Replace(text, c.old, c.new, 1), false).Rejection; !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with %s: %q, want %q", c.kind, c.new, got, c.want)
		}
	}
}

func TestAStreamThatBelljarCutIsCheckedUpToTheCut(t *testing.T) {
	for _, kind := range kindsWithStream() {
		started, text := fixture(t, kind)
		for i := range len(text) - 1 {
			if got := readLog(t, started, text[:i], true).Rejection; got != "" {
				t.Fatalf("%s cut at byte %d: %s", kind, i, got)
			}
			if readLog(t, started, text[:i], false).Rejection == "" {
				t.Fatalf("%s passes though it stops at byte %d by itself", kind, i)
			}
		}
		if readLog(t, started, "junk\n"+text[:50], true).Rejection == "" {
			t.Errorf("%s: a fault before the cut passes", kind)
		}
	}
}

func TestSuccessTakesTwoFields(t *testing.T) {
	started, text := fixture(t, "claude")
	for _, ending := range []string{`"is_error":true,"subtype":"success"`, `"is_error":false,"subtype":"error_max_turns"`} {
		log := readLog(t, started, strings.Replace(text, `"is_error":false,"subtype":"success"`, ending, 1), false)
		if log.Failure == "" || log.Structured != nil {
			t.Errorf("%s is a success", ending)
		}
	}
}

func TestAllowedShapes(t *testing.T) {
	started, text := fixture(t, "claude")
	started.AllowEvents = []json.RawMessage{[]byte(`{"type":"system","subtype":"novel","level":{"n":1}}`), []byte(`{"type":"assistant"}`)}
	for change, rejected := range map[[2]string]bool{
		{`"ui_invalidate"`, `"novel","level":{"n":1,"more":2}`}: false,
		{`"ui_invalidate"`, `"novel","level":{"n":2}`}:          true,
		{`"ui_invalidate"`, `"novel"`}:                          true,
		{`"name":"Read"`, `"name":"Agent"`}:                     true, // a shape cannot hide a call
	} {
		log := readLog(t, started, strings.Replace(text, change[0], change[1], 1), false)
		if (log.Rejection != "") != rejected || log.Calls != 3 {
			t.Errorf("%s: %d calls, %q", change[1], log.Calls, log.Rejection)
		}
	}
}

func TestTokensOfAMessageOnSeveralLinesCountOnce(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		for _, output := range []int{1, 8} {
			fmt.Fprintf(&text, `{"type":"assistant","sessionId":"s","message":{"id":"m%d","content":"x",`+
				`"usage":{"input_tokens":3,"output_tokens":%d}}}`+"\n", i, output)
		}
	}
	log := readLog(t, traces.SessionStarted{Client: "claude-transcript", Imported: true}, text.String()+text.String(), false)
	if *log.Turns != 1000 || *log.Tokens != (traces.Tokens{Input: 3000, Output: 8000}) {
		t.Errorf("%d turns, %+v", *log.Turns, *log.Tokens)
	}
}

func TestTokensThatAreNotKnownAreNotZero(t *testing.T) {
	for _, kind := range []string{"claude", "codex"} {
		started, text := fixture(t, kind)
		if log := readLog(t, started, strings.ReplaceAll(text, `"input_tokens"`, `"other"`), false); log.Tokens != nil {
			t.Errorf("%s: %+v", kind, log.Tokens)
		}
	}
}

func TestTheEarliestRollouts(t *testing.T) {
	const text = `{"id":"s","timestamp":"2025-08-01T10:00:00Z","instructions":null}
{"record_type":"state"}
{"type":"function_call","name":"shell","call_id":"a","arguments":"{\"command\":[\"bash\",\"-lc\",\"ls\"]}"}
{"type":"function_call_output","call_id":"a","output":"x"}
{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}
`
	format, err := stream.Detect(strings.NewReader(text))
	if err != nil || format != "codex-rollout" {
		t.Fatal(format, err)
	}
	log := readLog(t, traces.SessionStarted{Client: format, Imported: true}, text, false)
	if got := fmt.Sprint(callsOf(log), log.Unknown, log.Terminal); got != `[shell ls ["x",null]] 0 true` {
		t.Error(got)
	}
}

func TestPairingCodexCalls(t *testing.T) {
	shell := func(command, result string) *traces.Call {
		return &traces.Call{Tool: "exec_command", Command: spill.TextOf(command), Result: new(spill.TextOf(result))}
	}
	const ran = "Chunk ID: 1"
	wire := []*traces.Call{
		shell("ls", "login shell is disabled"), shell("id", ran), shell("ls", ran), shell("pwd", "exec_command failed"),
		{Tool: "write_stdin", Result: new(spill.TextOf(ran))}, shell("apply_patch <<E\nE", "Wall time: 0"),
		shell("hidden", ran), shell("env token=abcdefgh id", ran),
	}
	logged := []*traces.Call{
		shell("id", ""), shell("ls", ""), shell("pwd", ""), {Tool: "apply_patch"}, shell("forged", ""),
		shell("env token=[REDACTED_SECRET] ls", ""), shell("env token=[REDACTED_SECRET] id", ""),
	}
	matcher := stream.MatcherOf("codex")
	pairs := matcher.Pair(wire, logged)
	if diff := cmp.Diff([]int{-1, 0, 1, 2, -1, 3, -1, 6}, pairs); diff != "" {
		t.Fatal(diff)
	}
	for i, j := range pairs {
		if j >= 0 && !matcher.Agree(wire[i], logged[j]) || j < 0 && matcher.MayOmit(wire[i]) != (i != 6) {
			t.Errorf("call %d is misjudged", i)
		}
	}
}

func TestClaudeCodesTidyingOfACallStillAgrees(t *testing.T) {
	bash := func(command string) *traces.Call { return &traces.Call{Tool: "Bash", Command: spill.TextOf(command)} }
	read := func(path string) *traces.Call {
		return &traces.Call{Tool: "Read", Input: spill.JSONOf(fmt.Appendf(nil, `{"file_path":%q}`, path))}
	}
	agree := stream.MatcherOf("claude").Agree
	require.True(t, agree(bash(`cd /work && ls \\;`), bash(`ls \;`)))
	require.True(t, agree(read("./a"), read("./a")))
	require.False(t, agree(bash("cat key"), bash("ls")))
	require.False(t, agree(read("/key"), read("/a")))
	require.False(t, agree(bash(""), read("")))
}

// FuzzRead requires that no input breaks a reader, and that a summary agrees with the full log.
func FuzzRead(f *testing.F) {
	for _, kind := range kindsWithStream() {
		_, text := fixture(f, kind)
		f.Add(text)
	}
	f.Add(`{"type":"response_item","payload":{"type":"function_call","name":"shell","call_id":"a","arguments":"{\"command\":[\"ls\"]}"}}`)
	f.Add(`{"schema_version":"ATIF-v1.7","agent":{"name":"","version":""},"steps":[{"step_id":1,"source":"agent","message":"a"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, kind := range append(formatNames(), "atif") {
			readLog(t, traces.SessionStarted{Client: kind}, text, false)
			started := traces.SessionStarted{Client: kind, Imported: true, Strict: true}
			full := readLog(t, started, text, false)
			summary, _ := stream.Summarize(started, strings.NewReader(text))
			full.Steps, summary.Steps = nil, nil
			if diff := cmp.Diff(full, summary); diff != "" {
				t.Fatal(kind, diff)
			}
		}
	})
}
