package verify_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/runtest"
	"github.com/belljar/belljar/traces/verify"
)

// The fixture was written once, in format 1, and holds a frame of each kind. It must verify for ever.
const (
	fixture     = "testdata/format-1"
	fixtureSeal = "a421c60e743343bdd39e81dcfbcc5f4dfd2306d28cc5ca90ad663b3211e6b5c6"
)

func copyOfFixture(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "run")
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
	return dir
}

func problems(t *testing.T, dir string, options verify.Options) string {
	t.Helper()
	report, err := verify.Run(dir, options)
	require.NoError(t, err)
	if report.OK {
		return ""
	}
	return report.Err().Error()
}

func TestTheFixtureVerifies(t *testing.T) {
	report, err := verify.Run(fixture, verify.Options{Seal: fixtureSeal})
	require.NoError(t, errors.Join(err, report.Err()))
	if *report.Seal != fixtureSeal || report.Attempts != 2 || report.Later != 1 {
		t.Errorf("%+v", report)
	}
}

func edit(name string, change func([]byte) []byte) func(string) error {
	return func(dir string) error {
		text, err := os.ReadFile(filepath.Join(dir, name))
		return errors.Join(err, os.WriteFile(filepath.Join(dir, name), change(text), 0o600))
	}
}

func editLines(change func(lines []string) []string) func(string) error {
	return edit(traces.JournalFile, func(text []byte) []byte {
		lines := strings.SplitAfter(string(text), "\n")
		return []byte(strings.Join(change(lines[:len(lines)-1]), ""))
	})
}

func TestTamperingIsNamed(t *testing.T) {
	remove := func(name string) func(string) error {
		return func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) }
	}
	add := func(name string) func(string) error {
		return func(dir string) error { return os.WriteFile(filepath.Join(dir, name), nil, 0o600) }
	}
	const pack = "blobs/000001.pack"
	for want, tamper := range map[string]func(string) error{
		"was changed: record": edit(traces.JournalFile, func(b []byte) []byte {
			return bytes.Replace(b, []byte(`"calls":2`), []byte(`"calls":1`), 1)
		}),
		"line 3: follows a gap: record 3 was":  editLines(func(l []string) []string { return append(l[:2], l[3:]...) }),
		"line 4: is out of order":              editLines(func(l []string) []string { l[2], l[3] = l[3], l[2]; return l }),
		"was added: record 2 is there already": editLines(func(l []string) []string { return append(l, l[1]) }),
		"is no whole record":                   editLines(func(l []string) []string { return append(l, "more") }),
		"the last records were removed":        editLines(func(l []string) []string { return l[:len(l)-1] }),
		"seal: there is none":                  editLines(func(l []string) []string { return l[:5] }),
		"journal.jsonl: was removed":           remove(traces.JournalFile),
		"head was removed":                     remove(traces.HeadFile),
		"head was changed":                     edit(traces.HeadFile, func([]byte) []byte { return nil }),
		".gitattributes: was removed":          remove(traces.AttributesFile),
		pack + ": was removed":                 remove("blobs"),
		pack + ": was changed: it has":         edit(pack, func(b []byte) []byte { return append(b, 0) }),
		"(session.started): blob": edit(pack, func(b []byte) []byte {
			return bytes.Replace(b, []byte("Which files"), []byte("Whose files"), 1)
		}),
		"extra.txt: was added":                  add("extra.txt"),
		"blobs/000002.pack: was added: no reco": add("blobs/000002.pack"),
	} {
		dir := copyOfFixture(t)
		require.NoError(t, tamper(dir))
		if got := problems(t, dir, verify.Options{}); !strings.Contains(got, want) {
			t.Errorf("want %q in: %s", want, got)
		}
	}
}

func TestSeededChangesOfOneByteAreFound(t *testing.T) {
	dir := copyOfFixture(t)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		for seed := 0; err == nil && !entry.IsDir() && seed < testenv.Seeds(100); seed++ {
			flip := edit(name, func(b []byte) []byte { b[(seed*7919+len(b)-1)%len(b)] ^= 1 << (seed % 8); return b })
			err = flip(dir)
			if problems(t, dir, verify.Options{}) == "" {
				t.Errorf("%s, seed %d: not found", name, seed)
			}
			err = errors.Join(err, flip(dir))
		}
		return err
	}))
}

// Whoever holds the folder can write a new chain. Then the raw bytes, or the cited seal, give them away.
func TestAForgedChainIsFound(t *testing.T) {
	w := runtest.Create(t, "t.a.1")
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Command("one two three")
	a.Session = 0
	a.Add(traces.AttemptEnded{
		Trial: traces.Trial{Planned: w.Run().Started.Plan[0], Status: traces.Completed, Words: new(2), Verdict: traces.Clean},
	})
	a.Add(traces.Fault{Status: traces.Errored})
	report, err := verify.Run(runtest.Seal(t, w),
		verify.Options{Seal: fixtureSeal, Judge: func(*traces.Run) (func(*traces.Trace) error, error) {
			return func(trace *traces.Trace) error { trace.Verdict = traces.Suspect; return nil }, nil
		}})
	require.NoError(t, err)
	for _, want := range []string{
		"words is 2, and the raw bytes give 3", `verdict is "clean", and the raw bytes give "suspect"`, "lies outside its attempt",
		"has the hash " + fixtureSeal,
	} {
		if got := fmt.Sprint(report.Problems); report.OK || !strings.Contains(got, want) {
			t.Errorf("want %q in %s", want, got)
		}
	}
}

// Anyone can add to a chain, so what follows a cited seal must not change how the run is read.
func TestOnlyLaterRecordsMayFollowASeal(t *testing.T) {
	attempt := traces.Scope{Trial: "files.baseline.1", Attempt: 1}
	for _, c := range []struct {
		scope  traces.Scope
		record traces.Payload
		want   string
	}{
		{traces.Scope{}, traces.Projected{Seal: fixtureSeal}, "seal: there is none"},
		{traces.Scope{}, traces.StageReleased{Stage: "main"}, "seal: there is none"},
		{traces.Scope{}, traces.ShardMerged{}, "seal: there is none"},
		{
			attempt, traces.Overridden{Verdict: traces.Suspect, Was: traces.Clean},
			"files.baseline.1 was clean, and a later audit or override made it suspect",
		},
		{attempt, twice{}, "has a key twice"},
	} {
		dir := copyOfFixture(t)
		w, err := traces.Reopen(dir)
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.Append(c.scope, c.record), w.Close()))
		report, err := verify.Run(dir, verify.Options{Seal: fixtureSeal})
		require.NoError(t, err)
		if got := fmt.Sprint(report.Err(), report.Notes); !strings.Contains(got, c.want) {
			t.Errorf("%s: want %q in %s", c.record.RecordType(), c.want, got)
		}
	}
}

type twice struct{}

func (twice) RecordType() string           { return "note" }
func (twice) MarshalJSON() ([]byte, error) { return []byte(`{"text":"one","text":"another"}`), nil }

func TestNoTrialGetsASecondChanceOrJumpsItsStage(t *testing.T) {
	plan := runtest.Plan("sent.a.1", "failed.a.1", "unsent.a.1", "held.a.1", "began.a.1")
	plan[3].Stage = "main"
	w, err := traces.Create(filepath.Join(t.TempDir(), "run"), traces.RunStarted{Plan: plan, Held: []string{"main"}}, nil, nil)
	require.NoError(t, err)
	for _, trial := range plan {
		a := runtest.Start(t, w, trial.ID, traces.AttemptStarted{})
		client := "command"
		if trial.Task == "unsent" { // An agent has done nothing until its model answers.
			client = "shell"
		}
		a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: client})
		switch trial.Task {
		case "sent":
			a.Request()
		case "failed":
			a.Exit(1)
		}
		a.End()
		if trial.Stage == "" {
			runtest.Start(t, w, trial.ID, traces.AttemptStarted{}).End()
		}
	}
	require.NoError(t, w.Append(traces.Scope{}, traces.StageReleased{Stage: "main"}))
	got := problems(t, runtest.Seal(t, w), verify.Options{})
	for _, want := range []string{
		"no proof that its attempt 1 sent no request", "had started work: failed", "had started work: interrupted", "whose stage is held",
	} {
		if strings.Count(got, want) != 1 || strings.Contains(got, "unsent") {
			t.Errorf("want %q once in: %s", want, got)
		}
	}
}

func TestEarlierRulesAreNotHeldToTodays(t *testing.T) {
	report, err := verify.Run(fixture, verify.Options{Judge: func(*traces.Run) (func(*traces.Trace) error, error) {
		return func(trace *traces.Trace) error { trace.Verdict = traces.Contaminated; return nil }, nil
	}})
	require.NoError(t, err)
	const want = `verdict is recorded as "clean", and today would be "contaminated"`
	if got := fmt.Sprint(report.Differences); !report.OK || !strings.Contains(got, want) {
		t.Errorf("want %q in %s; problems: %v", want, got, report.Problems)
	}
}

// A run that an earlier release began is held to today's rules from where today's belljar took it up.
func TestAResultCannotChooseItsRules(t *testing.T) {
	for rules, want := range map[int]string{
		0: "says that words is 7", 1: "says that words is 7", traces.Rules: "says that words is 7",
		traces.Rules + 1: "with a later belljar",
	} {
		w, err := traces.Reopen(copyOfFixture(t))
		require.NoError(t, err)
		require.NoError(t, w.Append(traces.Scope{}, traces.BatchStarted{}))
		a := runtest.Start(t, w, "files.candidate.2", traces.AttemptStarted{})
		a.Command("late")
		trace, err := derive.Trace(w.Run(), a.Trial, a.Attempt)
		require.NoError(t, err)
		trace.Words = new(7)
		data, err := json.Marshal(trace.Trial)
		require.NoError(t, err)
		scope := traces.Scope{Trial: a.Trial, Attempt: a.Attempt}
		require.NoError(t, w.AppendRecord(traces.Record{Type: traces.AttemptEnded{}.RecordType(), Scope: scope, Rules: rules, Data: data}))
		if got := problems(t, runtest.Seal(t, w), verify.Options{}); !strings.Contains(got, want) {
			t.Errorf("rules %d: want %q in: %s", rules, want, got)
		}
	}
}

func TestARunOfLaterRulesIsNotAddedTo(t *testing.T) {
	dir := copyOfFixture(t)
	w, err := traces.Reopen(dir)
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.AppendRecord(traces.Record{Type: "note", Rules: traces.Rules + 1, Data: []byte("{}")}), w.Close()))
	if _, err := traces.Reopen(dir); err == nil || !strings.Contains(err.Error(), "a later belljar") {
		t.Errorf("reopening gives %v", err)
	}
	report, err := verify.Run(dir, verify.Options{})
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(report.Notes), "only a later belljar can check")
}

func TestAPublicCopyOfALaterVersionIsRefused(t *testing.T) {
	w := runtest.Create(t, "t.a.1")
	require.NoError(t, w.Append(traces.Scope{}, traces.Projected{Transformation: fmt.Sprint(traces.PublicPrefix, traces.PublicVersion+1)}))
	_, err := verify.Run(runtest.Seal(t, w), verify.Options{})
	require.ErrorContains(t, err, "use a later belljar")
}

func TestAnEarlierSealDoesNotVouchForLaterTrials(t *testing.T) {
	w, err := traces.Reopen(copyOfFixture(t))
	require.NoError(t, err)
	a := runtest.Start(t, w, "files.candidate.2", traces.AttemptStarted{})
	a.Command("late")
	a.End()
	dir := runtest.Seal(t, w)
	plain, cited := problems(t, dir, verify.Options{}), problems(t, dir, verify.Options{Seal: fixtureSeal})
	if plain != "" || !strings.Contains(cited, "an earlier seal") {
		t.Errorf("without the seal: %s; with it: %s", plain, cited)
	}
}

func TestARunSurvivesItsJourneys(t *testing.T) {
	testenv.Slow(t)
	const commit = `git init -q . && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm run && `
	for name, script := range map[string]string{
		"cp":                      `mkdir to && cp -r run to/ && chmod -R a-w to/run`,
		"tar":                     `tar czf a.tgz run && mkdir to && tar xzf a.tgz -C to`,
		"zip":                     `zip -qrD a.zip run && unzip -q a.zip -d to`,
		"git":                     `echo '* text eol=crlf' > .gitattributes && ` + commit + `git -c core.autocrlf=true clone -q . to`,
		"a repository of its own": `cd run && ` + commit + `git -c core.autocrlf=true clone -q . ../to/run`,
		"CRLF": `mkdir to && cp -r run to/ && cd to/run && for f in journal.jsonl head .gitattributes; ` +
			`do awk '{printf "%s\r\n", $0}' ../../run/$f > $f; done`,
	} {
		t.Run(name, func(t *testing.T) {
			for _, tool := range []string{"git", "zip", "unzip"} {
				if _, err := exec.LookPath(tool); err != nil && strings.Contains(script, tool+" ") {
					testenv.Missing(t, "%s is not installed", tool)
				}
			}
			parent := filepath.Dir(copyOfFixture(t))
			t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", parent).Run() })
			shell := exec.Command("sh", "-c", script)
			shell.Dir, shell.Env = parent, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + parent}
			if out, err := shell.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			dir := filepath.Join(parent, "to", "run")
			if got := problems(t, dir, verify.Options{Seal: fixtureSeal}); got != "" {
				t.Fatal(got)
			} else if name == "cp" {
				return // it is read-only
			}
			w, err := traces.Reopen(dir)
			require.NoError(t, err)
			require.NoError(t, errors.Join(w.Append(traces.Scope{}, traces.Note{Text: "It arrived."}), w.Close()))
			if got := problems(t, dir, verify.Options{Seal: fixtureSeal}); got != "" {
				t.Errorf("after a note: %s", got)
			}
		})
	}
}
