package importer

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/atif"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/runtest"
	"github.com/belljar/belljar/traces/verify"
)

// imported imports into a new run, which must verify, and returns its traces.
func imported(t *testing.T, names ...string) (*Report, []*traces.Trace) {
	t.Helper()
	out := filepath.Join(t.TempDir(), "run")
	report, err := Import(names, Options{Out: out})
	require.NoError(t, err)
	verified, err := verify.Run(out, verify.Options{})
	require.NoError(t, err)
	require.NoError(t, verified.Err())
	run := runtest.Open(t, out)
	var all []*traces.Trace
	for _, trial := range report.Trials {
		trace, err := derive.Recorded(run, trial.ID, 0)
		require.NoError(t, err)
		all = append(all, trace)
	}
	return report, all
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// content lists every message, call and result.
func content(trace *traces.Trace) (items []string) {
	for _, s := range trace.Steps {
		if c := s.Call; c != nil {
			var input any
			_ = json.Unmarshal(c.Input.Bytes(), &input)
			text, _ := json.Marshal([]any{c.ID, c.Tool, input, c.Result, c.IsError}) // It all came from JSON.
			items = append(items, string(text))
		} else if s.Kind != traces.StepThinking && !s.Text.IsZero() {
			items = append(items, string(s.Kind)+" "+s.Text.String())
		}
	}
	slices.Sort(items)
	return items
}

// samples has a file of each format. Each holds three calls.
var samples = []string{
	"../../clients/claude/testdata/stream.jsonl", "../../clients/codex/testdata/stream.jsonl", "../atif/testdata/trajectory.json",
}

// outsideSamples gives the numbers of calls of further real traces, by their paths, if any lie beside the checkout.
func outsideSamples(t *testing.T) map[string]int {
	calls := map[string]int{}
	lists, err := filepath.Glob("../../../shared/*/SOURCES.tsv")
	require.NoError(t, err)
	for _, list := range lists {
		text, err := os.ReadFile(list)
		require.NoError(t, err)
		table := csv.NewReader(bytes.NewReader(text))
		table.Comma, table.LazyQuotes = '\t', true
		header, err := table.Read()
		require.NoError(t, err)
		column := slices.Index(header, "tool_calls")
		if column < 0 {
			continue
		}
		rows, err := table.ReadAll()
		require.NoError(t, err)
		for _, row := range rows {
			calls[filepath.Join(filepath.Dir(list), row[0])], err = strconv.Atoi(row[column])
			require.NoError(t, err)
		}
	}
	return calls
}

func TestFilesOpenAndSurviveATIF(t *testing.T) {
	calls := map[string]int{}
	if !testing.Short() {
		calls = outsideSamples(t)
	}
	for _, name := range samples {
		calls[name] = 3
	}
	t.Logf("%d files", len(calls))
	for name, want := range calls {
		_, all := imported(t, name)
		require.Len(t, all, 1, name)
		require.Equal(t, want, *all[0].Calls, name)
		var exported strings.Builder
		require.NoError(t, atif.Write(&exported, all[0], ""))
		_, again := imported(t, write(t, filepath.Join(t.TempDir(), all[0].ID+".json"), exported.String()))
		if diff := cmp.Diff(content(all[0]), content(again[0])); diff != "" || again[0].ID != all[0].ID {
			t.Errorf("%s changed on its way through ATIF:\n%.2000s", name, diff)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, name := range samples {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		text, dir := string(data), t.TempDir()
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		for i, saved := range []string{
			text, "\ufeff" + windows, strings.TrimSpace(text), strings.ReplaceAll(text, "\n", "\r"),
			"\n" + strings.ReplaceAll(text, "\n", "\n \n"),
			utf16,
		} {
			write(t, filepath.Join(dir, fmt.Sprint(i, ".txt")), saved)
		}
		report, all := imported(t, dir)
		require.Len(t, all, 6)
		for i, trace := range all {
			if diff := cmp.Diff(content(all[0]), content(trace)); diff != "" || report.Trials[i].Files[0].Unknown > 0 || *trace.Calls != 3 {
				t.Errorf("%s, form %d: %s", name, i, diff)
			}
		}
	}
}

func TestLinkedTrajectoriesAreOneTrial(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "traces")
	trajectory := func(fields, steps string) string {
		return `{"schema_version":"ATIF-v1.6","agent":{"name":"a","version":"1"},` + fields + `"steps":[` + steps + `]}`
	}
	step := func(id int, text, more string) string {
		return fmt.Sprintf(`{"step_id":%d,"source":"agent","message":%q,"metrics":{"prompt_tokens":10,"completion_tokens":1},`+
			`"tool_calls":[{"tool_call_id":"c","function_name":"f","arguments":{}}]%s}`, id, text, more)
	}
	secret := write(t, filepath.Join(outside, "secret.json"), trajectory("", step(1, "secret", "")))
	if os.Mkdir(dir, 0o700) != nil || os.Symlink(outside, filepath.Join(dir, "up")) != nil {
		t.Fatal("set-up")
	}
	refs := fmt.Sprintf(`,"observation":{"results":[{"subagent_trajectory_ref":[{"trajectory_path":"sub.json"},`+
		`{"trajectory_path":"../secret.json"},{"trajectory_path":%q},{"trajectory_path":"up/secret.json"}]}]}`, secret)
	root := write(t, dir+"/main.json", trajectory(`"continued_trajectory_ref":"a-next.json",`, step(1, "first", refs)))
	write(t, dir+"/sub.json", trajectory("", step(1, "helper", "")))
	write(t, dir+"/a-next.json", trajectory(`"final_metrics":{"total_prompt_tokens":30,"total_completion_tokens":3},`,
		step(1, "first", `,"is_copied_context":true`)+","+step(2, "last", "")))
	for _, name := range []string{dir, root} {
		report, all := imported(t, name)
		trace := all[0]
		if len(all) != 1 || trace.ID != "main.imported.1" || *trace.Calls != 3 || *trace.Answer != "last" || trace.Tokens.Input != 30 ||
			len(report.Trials[0].Files[0].Notes) != 3 || slices.Contains(content(trace), "message secret") {
			t.Fatalf("%+v\n%q", report, content(trace))
		}
	}
	write(t, dir+"/sub.json", trajectory(`"continued_trajectory_ref":"main.json",`, step(1, "helper", "")))
	calls := 0
	_, all := imported(t, dir)
	for _, trace := range all {
		calls += *trace.Calls
	}
	if calls != 3 {
		t.Fatal("files that name one another are lost or doubled")
	}
}

func TestFilesOfOneNameAreRepetitions(t *testing.T) {
	var trials [][]part
	for _, name := range []string{"a/log.jsonl", "log.imported.3.json", "b/LOG.jsonl", "c/log.jsonl", "t.b.2.json", "日本.jsonl"} {
		trials = append(trials, []part{{source: &source{name: name}}})
	}
	var ids []string
	for _, p := range plan(trials) {
		ids = append(ids, p.ID)
	}
	if got := strings.Join(ids, " "); got != "log.imported.1 log.imported.3 LOG.imported.2 log.imported.4 t.b.2 trace.imported.1" {
		t.Fatal(got)
	}
}

// longStream writes a stream of calls whose results have the given size.
func longStream(t testing.TB, calls, size int) string {
	path := filepath.Join(t.TempDir(), "session.jsonl")
	file, err := os.Create(path)
	require.NoError(t, err)
	out, r := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for i := range calls {
		fmt.Fprintf(out, `{"type":"assistant","session_id":"s","message":{"id":"m%d","role":"assistant",`+
			`"usage":{"input_tokens":4,"output_tokens":9},`+
			`"content":[{"type":"tool_use","id":"t%d","name":"Bash","input":{"command":"cat %d.go"}}]}}`+"\n", i, i, i)
		fmt.Fprintf(out, `{"type":"user","session_id":"s","message":{"role":"user",`+
			`"content":[{"type":"tool_result","tool_use_id":"t%d","content":"`, i)
		for n := 0; n < size; {
			written, err := fmt.Fprintf(out, `\tif err := store.Put(\"key %d\", value); err != nil {\n`, r.IntN(1000))
			require.NoError(t, err)
			n += written
		}
		fmt.Fprintln(out, `"}]}}`)
	}
	if out.Flush() != nil || file.Close() != nil {
		t.Fatal("set-up")
	}
	return path
}

func TestALineOf64MB(t *testing.T) {
	testenv.Slow(t)
	report, err := Import([]string{longStream(t, 1, 64<<20)}, Options{Out: filepath.Join(t.TempDir(), "run"), Strict: true})
	require.NoError(t, err)
	if trial := report.Trials[0]; *trial.Calls != 1 || trial.Files[0].Unknown != 0 {
		t.Fatalf("%+v", trial)
	}
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	testenv.Slow(t)
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	peak := func(path string) (most uint64) {
		runtime.GC()
		done := make(chan error)
		go func() {
			_, err := Import([]string{path}, Options{Out: filepath.Join(t.TempDir(), "run")})
			done <- err
		}()
		for stats := new(runtime.MemStats); ; {
			select {
			case err := <-done:
				require.NoError(t, err)
				return most
			case <-time.After(5 * time.Millisecond):
				runtime.ReadMemStats(stats)
				most = max(most, stats.HeapAlloc)
			}
		}
	}
	if small, large := peak(longStream(t, 2000, 4<<10)), peak(longStream(t, 24000, 4<<10)); large > small+32<<20 {
		t.Fatalf("the heap held %d MiB for 9 MB, and %d MiB for 108 MB", small>>20, large>>20)
	}
}

// BenchmarkImport reports the time of an import, evidence and seal included, over that of `jq -c .`.
func BenchmarkImport(b *testing.B) {
	for name, path := range map[string]string{
		"short-lines": longStream(b, 100_000, 100), "long-lines": longStream(b, 5000, 10<<10), "one-line": longStream(b, 1, 64<<20),
	} {
		b.Run(name, func(b *testing.B) {
			var ours, theirs time.Duration
			for b.Loop() {
				start := time.Now()
				_, err := Import([]string{path}, Options{Out: filepath.Join(b.TempDir(), "run")})
				require.NoError(b, err)
				ours, start = ours+time.Since(start), time.Now()
				if err := exec.Command("jq", "-c", ".", path).Run(); err != nil {
					b.Fatal(err)
				}
				theirs += time.Since(start)
			}
			b.ReportMetric(float64(ours)/float64(theirs), "import/jq")
		})
	}
}
