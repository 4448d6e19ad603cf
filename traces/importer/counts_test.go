package importer

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// figures imports files, named a, b and so on, and gives each trial's commands, turns, and input and output tokens.
func figures(t *testing.T, files ...string) (lines []string) {
	t.Helper()
	dir := t.TempDir()
	for i, text := range files {
		write(t, filepath.Join(dir, string(rune('a'+i))), text)
	}
	report, all := imported(t, dir)
	for i, trace := range all {
		require.Zero(t, report.Trials[i].Files[0].Unknown, report.Trials[i].Files[0].Notes)
		lines = append(lines, figuresOf(t, trace))
	}
	return lines
}

func figuresOf(t *testing.T, trace *traces.Trace) string {
	var commands []string
	for _, step := range trace.Steps {
		if step.Call != nil {
			commands = append(commands, step.Call.Tool+":"+step.Call.Command.String())
		}
	}
	require.Len(t, commands, *trace.Calls)
	tokens := "-"
	if trace.Tokens != nil {
		tokens = fmt.Sprint(trace.Tokens.TotalInput(), "/", trace.Tokens.Output)
	}
	return fmt.Sprintf("%v %s %s", commands, format.Count(trace.Turns), tokens)
}

func readFile(t testing.TB, name string) string {
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(data)
}

func rolloutLine(kind, payload string, args ...any) string {
	return `{"type":"` + kind + `","payload":{` + fmt.Sprintf(payload, args...) + "}}\n"
}

// rolloutTurn has one call and one message, and ends with a running total of tokens.
func rolloutTurn(id, command string, last, total int) string {
	return rolloutLine("event_msg", `"type":"task_started","turn_id":%q`, id) +
		rolloutLine("event_msg", `"type":"user_message"`) +
		rolloutLine("response_item", `"type":"message","role":"user","content":"Go."`) +
		rolloutLine("response_item", `"type":"function_call","name":"shell","call_id":%q,"arguments":"{\"cmd\":\"%[1]s\"}"`, command) +
		rolloutLine("response_item", `"type":"function_call_output","call_id":%q,"output":"ok"`, command) +
		rolloutLine("response_item", `"type":"message","role":"assistant","content":[{"text":"Done."}]`) +
		rolloutLine("event_msg", `"type":"token_count","info":{"total_token_usage":{"input_tokens":%d,"output_tokens":0},`+
			`"last_token_usage":{"input_tokens":%d,"output_tokens":0}}`, total, last)
}

func TestARolloutsCopiedHistoryCountsOnce(t *testing.T) {
	header := func(id, more string) string { return rolloutLine("session_meta", `"id":%q%s`, id, more) }
	for _, turns := range [][2]string{{"t1", "t2"}, {"", ""}} {
		shared := header("p", "") + rolloutTurn(turns[0], "old", 1000, 1000)
		parent := shared + rolloutTurn(turns[1], "later", 7, 1007)
		child := header("c", `,"forked_from_id":"p"`) + shared + rolloutTurn(turns[1], "new", 50, 1050)
		got := figures(t, child, parent)
		require.Regexp(t, `^\[shell:new\] \d 50/0$`, got[0])
		require.Equal(t, "[shell:old shell:later] 4 1007/0", got[1])
		// Without its parent, nothing shows where the copy ends, and nothing is dropped.
		require.Equal(t, []string{"[shell:old shell:new] 4 1050/0"}, figures(t, child))
	}

	const early, forked, late = "019fec66-0001-7000-8000-000000000000", "019fec66-0002-7000-8000-000000000000",
		"019fec66-0003-7000-8000-000000000000"
	byTime := header(forked, `,"forked_from_id":"p"`) + rolloutTurn(early, "old", 1000, 1000) + rolloutTurn(late, "new", 50, 1050)
	numbered := func(n int, lines string) string {
		return strings.ReplaceAll(lines, `"payload"`, fmt.Sprintf(`"ordinal":%d,"payload"`, n))
	}
	byOrdinal := header("c", `,"subagent_history_start_ordinal":9`) + numbered(8, rolloutTurn("t1", "old", 1000, 1000)) +
		numbered(9, rolloutTurn("t2", "new", 50, 1050))
	onlyTheTotal := header("c", `,"forked_from_id":"p"`) + rolloutTurn("t2", "new", 50, 1050)
	for _, child := range []string{byTime, byOrdinal, onlyTheTotal} {
		require.Equal(t, []string{"[shell:new] 2 50/0"}, figures(t, child))
	}
}

func TestARolloutsCompactionAndToolSearchCount(t *testing.T) {
	record := func(id string, input int) string {
		return rolloutLine("token_usage_record", `"response_id":%q,"usage":{"input_tokens":%d,"output_tokens":3}`, id, input)
	}
	text := rolloutLine("session_meta", `"id":"s"`) + rolloutTurn("t1", "old", 100, 100) + rolloutTurn("t2", "new", 20, 120) +
		record("r1", 20) + record("r2", 1000) + record("r2", 1000) + rolloutLine("compacted", `"compaction_response_id":"r2"`) +
		rolloutLine("response_item", `"type":"tool_search_call","call_id":"s","arguments":{"query":"db"}`) +
		rolloutLine("response_item", `"type":"tool_search_output","call_id":"s","tools":[]`)
	require.Equal(t, []string{"[shell:old shell:new tool_search:] 6 1120/6"}, figures(t, text))
}

// transcriptCall is a model's message with one call, as a transcript holds it.
func transcriptCall(session, command, time, more string) string {
	return fmt.Sprintf(`{"type":"assistant","sessionId":%q,"uuid":%q,"timestamp":%q%s,"message":{"id":%[2]q,"role":"assistant",`+
		`"usage":{"input_tokens":10,"output_tokens":1},`+
		`"content":[{"type":"tool_use","id":%[2]q,"name":"Bash","input":{"command":%[2]q}}]}}`,
		session, command, time, more) + "\n"
}

func TestATranscriptsCopiedHistoryCountsOnce(t *testing.T) {
	parent := transcriptCall("p", "old", "1", "")
	resumed := transcriptCall("c", "old", "1", "") + transcriptCall("c", "new", "2", "")
	require.Equal(t, []string{"[Bash:new] 1 10/1", "[Bash:old] 1 10/1"}, figures(t, resumed, parent))
	require.Equal(t, []string{"[Bash:old] 1 10/1", "[Bash:old] 1 10/1"}, figures(t, parent, parent), "one session, given twice")
	branch := transcriptCall("c", "old", "1", `,"forkedFrom":{"sessionId":"p"}`) + transcriptCall("c", "new", "2", "")
	require.Equal(t, []string{"[Bash:new] 1 10/1"}, figures(t, branch))

	subagent := transcriptCall("p", "sub", "3", `,"isSidechain":true,"agentId":"x"`)
	parent += `{"type":"progress","sessionId":"p","data":{"type":"agent_progress","agentId":"x","message":` +
		strings.TrimSpace(transcriptCall("p", "sub", "4", "")) + "}}\n"
	require.Equal(t, []string{"[Bash:old Bash:sub] 2 20/2"}, figures(t, parent))
	require.Equal(t, []string{"[Bash:old] 1 10/1", "[Bash:sub] 1 10/1"}, figures(t, parent, subagent))
}

func TestATranscriptsCompactionCounts(t *testing.T) {
	text := transcriptCall("s", "ls", "1", "") + `{"type":"system","subtype":"compact_boundary","sessionId":"s"}
{"type":"cost-state","sessionId":"s","modelUsage":{"m":{"inputTokens":110,"outputTokens":8}}}
` + transcriptCall("s", "id", "2", "")
	require.Equal(t, []string{"[Bash:ls Bash:id] 2 120/9"}, figures(t, text))
	require.Equal(t, []string{"[Agent: Bash:id] 2 20/2"}, figures(t, strings.Replace(text, "Bash", "Agent", 1)))
}

func TestAStreamsTokensCoverSubagentsAndNotEarlierStreams(t *testing.T) {
	result := func(own, all int, usd float64) string {
		return fmt.Sprintf(`{"type":"result","subtype":"success","is_error":false,"result":"","session_id":"s","total_cost_usd":%v,`+
			`"usage":{"input_tokens":%d,"output_tokens":0},"modelUsage":{"big":{"inputTokens":%d},"small":{"inputTokens":5}}}`,
			usd, own, all)
	}
	first, second := result(100, 100, 1), result(30, 130, 1.5)
	require.Equal(t, []string{"[] 0 135/0"}, figures(t, first+"\n"+second))
	require.Equal(t, []string{"[] 0 30/0", "[] 0 105/0"}, figures(t, second, first))
	require.Equal(t, []string{"[] 0 105/0", "[] 0 135/0"}, figures(t, first, result(130, 130, 1.5)), "totals that start again")
	dir := t.TempDir()
	_, all := imported(t, write(t, dir+"/a", first), write(t, dir+"/b", second))
	require.Equal(t, "0.5000", format.USD(all[1].USD))
}

func TestEventsInOneArray(t *testing.T) {
	lines := readFile(t, samples[0])
	array := "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]"
	got := figures(t, lines, array, "\ufeff"+gjson.Get(array, "@pretty").Raw)
	require.Equal(t, []string{got[0], got[0], got[0]}, got)

	report, all := imported(t, write(t, t.TempDir()+"/cut.json", array[:len(array)-30]))
	require.Equal(t, []any{traces.Interrupted, 3, 1}, []any{all[0].Status, *all[0].Calls, report.Trials[0].Files[0].Unknown})
}

const inspectLog, miniTrajectory = "inspect/testdata/log.json", "miniswe/testdata/fix.traj.json"

func TestRefusedFiles(t *testing.T) {
	log, trajectory := readFile(t, inspectLog), readFile(t, miniTrajectory)
	for text, why := range map[string]string{
		`{"type":"user","sessionId":"s","parentUuid":null,"message":{"role":"user","parts":[{"text":"List."}]}}`:    "no trace",
		`{"type":"user","message":{"role":"user","content":"List."}}` + "\n" + `{"type":"tool_call","call_id":"a"}`: "no trace",
		`{"type":"click","sessionId":"s"}`:                             "no trace",
		`{"eval":{"task":"t","model":"m"}}`:                            "holds no sample",
		log[:len(log)-100]:                                             "cannot be read at or after its sample 1",
		trajectory[:len(trajectory)-100]:                               "not valid JSON",
		trajectory + trajectory:                                        "more follows",
		strings.Replace(trajectory, "swe-agent-1.1", "swe-agent-2", 1): "trajectory_format",
	} {
		out := filepath.Join(t.TempDir(), "run")
		_, err := Import([]string{write(t, t.TempDir()+"/in.json", text)}, Options{Out: out})
		require.ErrorContains(t, err, why, "%.80s", text)
		require.NoDirExists(t, out)
	}
}

func TestInspectsLogs(t *testing.T) {
	log := readFile(t, inspectLog)
	sample := gjson.Get(log, "samples.0").Raw
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	w.RegisterCompressor(zstd.ZipMethodWinZip, zstd.ZipCompressor())
	for _, member := range [][2]string{
		{"_journal/start.json", gjson.Get(log, "{eval}").Raw},
		{"samples/7_epoch_2.json", `{"id":7,"epoch":2,"messages":[]}`}, {"samples/7_epoch_2.json", sample},
	} {
		out, err := w.CreateHeader(&zip.FileHeader{Name: member[0], Method: zstd.ZipMethodWinZip})
		require.NoError(t, err)
		_, err = out.Write([]byte(strings.Replace(member[1], `"epoch": 2`, `"epoch": 2, "score": NaN`, 1)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	for _, text := range []string{
		log, archive.String(), strings.Replace(log, `"status"`, `"mean": -Infinity, "status"`, 1), gjson.Get(log, "{samples,eval}").Raw,
	} {
		_, all := imported(t, write(t, t.TempDir()+"/log", text))
		require.Len(t, all, 1)
		trace := all[0]
		require.Equal(t, "[bash:git log tester: bash:make test] 3 630/24", figuresOf(t, trace))
		require.Equal(t, "repair-7.model-1-5.2 completed Fixed. 0.2500 1500",
			fmt.Sprint(trace.ID, " ", trace.Status, " ", *trace.Answer, " ", format.USD(trace.USD), " ", *trace.ElapsedMS))
		require.Equal(t, []string{
			`["a","bash",{"cmd":"git log"},"one commit",false]`, `["a.3","bash",{"cmd":"make test"},"Too slow.",true]`,
			`["b","tester",{},"It fails.",false]`, "message Fixed.", "message I will look.", "prompt Fix the parser.", "prompt Test it.",
		}, content(trace))
	}
	limited := strings.Replace(log, `"epoch"`, `"limit": {"type": "token", "limit": 9}, "epoch"`, 1)
	_, all := imported(t, write(t, t.TempDir()+"/log", limited))
	require.Equal(t, "it reached Inspect's token limit of 9", all[0].Reason)
}

func TestMiniSWEAgentsTrajectories(t *testing.T) {
	_, all := imported(t, miniTrajectory)
	trace := all[0]
	require.Equal(t, "[bash:git log bash:cat missing bash:echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo Fixed.] 3 600/24",
		figuresOf(t, trace))
	require.Equal(t, []any{"fix.imported.1", traces.Completed, "Fixed.\n", "0.2500"},
		[]any{trace.ID, trace.Status, *trace.Answer, format.USD(trace.USD)})
	require.Contains(t, content(trace), `["message_4_2","bash",{"command":"cat missing"},"no such file",true]`)

	// In format 1, a message with two commands runs neither.
	_, all = imported(t, write(t, t.TempDir()+"/old.traj.json", strings.ReplaceAll(`{"info":{"exit_status":"LimitsExceeded"},"messages":[
		{"role":"assistant","content":"'''bash\na\n''' '''bash\nb\n'''"},{"role":"user","content":"One command, please."},
		{"role":"assistant","content":"'''bash\nls\n'''"},{"role":"user","content":"x"}],
		"trajectory_format":"mini-swe-agent-1"}`, "'", "`")))
	require.Equal(t, "[bash:ls] 2 - failed", figuresOf(t, all[0])+" "+string(all[0].Status))
}

// FuzzImport requires that a file is either refused or gives a run that verifies.
func FuzzImport(f *testing.F) {
	f.Add(readFile(f, inspectLog))
	f.Add(readFile(f, miniTrajectory))
	f.Add(`[{"type":"user","message":{"role":"user","content":"a"}},{"type":`)
	f.Fuzz(func(t *testing.T, text string) {
		name := write(t, t.TempDir()+"/in", text)
		if _, err := Import([]string{name}, Options{Out: t.TempDir() + "/run"}); err == nil {
			imported(t, name)
		}
	})
}
