package public

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/runtest"
	"github.com/belljar/belljar/traces/verify"
)

func TestOraclesAreWithheldWhereverTheirBytesOccur(t *testing.T) {
	testenv.Slow(t)
	const solved, untouched = "def solve(): return sorted(everything)\n", "A file that the solution leaves as it was.\n"
	huge := drawn(longestFile+longestText, alphanumeric)
	source, started := protocol.Memory{}, traces.RunStarted{Name: "study", Plan: runtest.Plan("t.a.1", "t.a.2", "t.a.3")}
	for _, input := range [][2]string{
		{"tasks.t.oracle", oracle}, {"tasks.short.oracle", "42"}, {"tasks.huge.oracle", huge},
		{"tasks.t.cells.code", "XK-4711-b"}, {"files/code", "XK-4711-b"},
		{"tasks.json.oracle", `{"command":"echo the right one"}`},
		{"tasks.t.solution.files/solve.py", solved}, {"tasks.t.solution.files/README", untouched},
		{"checks.c.files/want.txt", oracle}, {"checks.c.files/want.py", solved}, {"files/expected.txt", "42\r\n"},
		{"files/README", untouched},
		{"files/notes.md", "Saved:\r\n" + strings.ReplaceAll(oracle, "\n", "\r\n")}, {"tasks.back.prompt", "42"},
	} {
		in, private := source.Add([]byte(input[1])), strings.HasPrefix(input[0], "tasks.") && !strings.HasSuffix(input[0], "prompt")
		started.Inputs = append(started.Inputs, traces.Input{
			Name: input[0], Ref: traces.Ref{SHA256: in.SHA256, Size: in.Size}, Private: private,
		})
	}
	w, err := traces.Create(filepath.Join(t.TempDir(), "run"), started, nil, source)
	require.NoError(t, err)
	trial := func(id, answer string, files map[string]string, calls ...runtest.Call) {
		a := runtest.Start(t, w, id, traces.AttemptStarted{})
		a.Agent(traces.RoleSubject, "", "Go.")
		a.Turn("", calls...)
		a.Turn(answer)
		a.Finish()
		for path, text := range files {
			a.Add(traces.Files{Set: "workspace", Files: []traces.File{a.File(path, text)}})
		}
		a.End()
	}
	require.NoError(t, w.Append(traces.Scope{}, traces.Control{Task: "t", Runner: &traces.TestRunner{Solved: []string{"/work/solve.py"}}}))
	trial("t.a.1", "42", nil, runtest.Call{Command: "ls | wc -l", Result: "42"}, runtest.Call{Command: "echo the right one", Result: "ok"})
	trial("t.a.2", "Done.", map[string]string{"/work/a": "42\n", "/work/b": solved, "/work/c": "=" + huge, "/work/d": "is XK-4711-b."},
		runtest.Call{Command: "cat expected.txt", Result: "42\r\n"},
		runtest.Call{Command: "cat -n notes.md", Result: "1\t" + strings.ReplaceAll(oracle, "\n", "\n2\t")})
	trial("t.a.3", "Well. "+oracle, nil, runtest.Call{Command: "true"})

	dir := filepath.Join(t.TempDir(), "public")
	result, err := Export(runtest.Open(t, runtest.Seal(t, w)), dir, Options{})
	require.NoError(t, err)
	report, err := verify.Run(dir, verify.Options{})
	require.NoError(t, errors.Join(err, report.Err()))
	all, public := everything(t, dir), runtest.Open(t, dir)
	for _, secret := range []string{
		"answer is blue", line, "sorted(everything)", "XK-4711-b", huge[:32], huge[len(huge)-32:], "right one",
	} {
		if strings.Contains(all, secret) {
			t.Errorf("the copy holds %q", secret)
		}
	}
	for _, short := range []string{"42\n", "42\r\n"} {
		if text, err := public.Bytes(traces.Ref{SHA256: digest([]byte(short)), Size: int64(len(short))}); err == nil {
			t.Errorf("the copy holds a file with %q", text)
		}
	}
	for _, name := range []string{"solve.py", "solution.files/README"} {
		if strings.Contains(all, name) || strings.Contains(strings.Join(result.Withheld, " "), name) {
			t.Errorf("the copy names the private file %s", name)
		}
	}
	if !strings.Contains(all, untouched) || slices.Contains(result.Withheld, "files/README") ||
		!slices.Equal(result.Unproved, []string{"t.a.3"}) {
		t.Errorf("%+v", result)
	}
	for id, want := range map[string]string{"t.a.1": `["42","42"]`, "t.a.2": `["Done.","#\r\n"]`} {
		trace, err := derive.Recorded(public, id, 0)
		require.NoError(t, err)
		call := trace.Steps[slices.IndexFunc(trace.Steps, func(s traces.Step) bool { return s.Call != nil })].Call
		result := placeholderForm.ReplaceAllString(call.Result.String(), "#")
		if got, _ := json.Marshal([]string{*trace.Answer, result}); string(got) != want {
			t.Errorf("%s has the answer and result %s, want %s", id, got, want)
		}
	}
}

func TestACredentialIsWithheldWhereItIsRepeated(t *testing.T) {
	w := runtest.Create(t, "t.a.1")
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Agent(traces.RoleSubject, "", "Go.")
	a.Turn("", runtest.Call{Command: "cat .env", Result: "DB_PASS=tr0ub4dor\n"})
	a.Turn("I logged in with tr0ub4dor.")
	a.Finish()
	a.End()
	dir := filepath.Join(t.TempDir(), "public")
	_, err := Export(runtest.Open(t, runtest.Seal(t, w)), dir, Options{})
	require.NoError(t, err)
	if all := everything(t, dir); strings.Contains(all, "tr0ub4dor") || !strings.Contains(all, "I logged in with <credential>.") {
		t.Error(all)
	}
}

func TestAFaultDoesNotPublishWhatAPrivateCheckAskedFor(t *testing.T) {
	const address = "https://files.example/expected?answer=azure&n=1"
	source := protocol.Memory{}
	in := source.Add([]byte(oracle))
	started := traces.RunStarted{Name: "study", Plan: runtest.Plan("t.a.1"), Inputs: []traces.Input{
		{Name: "tasks.t.oracle", Ref: traces.Ref{SHA256: in.SHA256, Size: in.Size}, Private: true},
	}}
	w, err := traces.Create(filepath.Join(t.TempDir(), "run"), started, nil, source)
	require.NoError(t, err)
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Command("Done.")
	a.Begin(traces.SessionStarted{Role: traces.RoleEvaluator, Client: "command", Name: "judge"})
	a.Add(traces.Fetch{Method: "GET", URL: address, Refused: "it was not recorded"})
	a.Exit(1)
	a.Session = 0
	a.Add(traces.Fault{Status: traces.Errored, Reason: "evaluator judge: it asked for what was not recorded: " + address})
	a.End()
	dir := filepath.Join(t.TempDir(), "public")
	_, err = Export(runtest.Open(t, runtest.Seal(t, w)), dir, Options{})
	require.NoError(t, err)
	report, err := verify.Run(dir, verify.Options{})
	require.NoError(t, errors.Join(err, report.Err()))
	require.NotContains(t, everything(t, dir), "azure")
	require.Contains(t, everything(t, dir), "//files.example")
}
