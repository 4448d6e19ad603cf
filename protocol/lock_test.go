package protocol

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/internal/fixture"
	"github.com/belljar/belljar/protocol/units"
)

func copyOfWhole(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "a copy")
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/whole")))
	return dir
}

// A change that fails this test would make every existing lock drift, or change its hash.
func TestTheSameInputsGiveTheStoredLockOnAnyPath(t *testing.T) {
	stored, err := os.ReadFile("testdata/version2.lock")
	require.NoError(t, err)
	parsed, err := ParseLock(stored)
	require.NoError(t, err)
	require.Equal(t, digest(stored), parsed.SHA256())
	for _, dir := range []string{"testdata/whole", copyOfWhole(t)} {
		lock, _ := resolved(t, dir)
		require.Equal(t, string(stored), string(lock.Bytes()))
	}
	for _, damaged := range []string{`{"belljar_lock": 3}`, `{"belljar_lock": 1, "novel": 1}`, string(stored[:100])} {
		if _, err := ParseLock([]byte(damaged)); err == nil {
			t.Errorf("read %s", damaged)
		}
	}
}

func TestALockOfVersion1KeepsItsHashAndItsDefaults(t *testing.T) {
	stored, err := os.ReadFile("testdata/version1.lock")
	require.NoError(t, err)
	old, err := ParseLock(stored)
	require.NoError(t, err)
	require.Equal(t, digest(stored), old.SHA256())
	setup := old.Setup("locks", "candidate")
	require.Equal(t, ScoreByOutput, setup.Checks.Get("judge").Score)
	require.Equal(t, RejectUnknownEvents, setup.Client.UnknownEvents)
	require.Equal(t, false, setup.Controls)
	require.Equal(t, true, setup.Review.Caps.Wall == nil)
	require.Equal(t, "zero", old.Treat().Rejected)

	drift := func(from, to string) (keys []string) {
		dir := copyOfWhole(t)
		text, err := os.ReadFile(filepath.Join(dir, FileName))
		require.NoError(t, err)
		text = bytes.Replace(text, []byte(", cache_read: 0.005"), nil, 1) // The lock was frozen without it.
		require.NoError(t, os.WriteFile(filepath.Join(dir, "belljar.lock"), stored, 0o644))
		require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), bytes.Replace(text, []byte(from), []byte(to), 1), 0o644))
		p, err := Load(dir)
		require.NoError(t, err)
		today, _, err := p.Resolve(old)
		require.NoError(t, err)
		setup := today.Setup("locks", "candidate")
		require.Equal(t, units.Duration(time.Hour), *setup.Review.Caps.Wall)
		require.Equal(t, NoteUnknownEvents, setup.Client.UnknownEvents)
		require.Equal(t, true, setup.Controls)
		require.Equal(t, "", today.Treat().Rejected)
		for _, change := range today.Drift(old) {
			keys = append(keys, change.Key)
		}
		return keys
	}
	require.Equal(t, 0, len(drift("", "")))
	require.Equal(t, []string{"checks.judge.score"}, drift("score: output", "score: exit"))
	require.Equal(t, []string{"caps.wall"}, drift("wall: 1500s, ", ""))
	require.Equal(t, []string{"tasks.locks.controls"}, drift("files: seed", "files: seed\n    controls: true"))
}

func TestTheWallCapIsAnHourUnlessItIsStated(t *testing.T) {
	for text, want := range map[string]*units.Duration{
		"": new(units.Duration(time.Hour)), "caps: {calls: 1}": new(units.Duration(time.Hour)),
		"caps: {wall: 5s}": new(units.Duration(5 * time.Second)), "caps: {wall: none}": nil,
	} {
		path := filepath.Join(t.TempDir(), FileName)
		require.NoError(t, os.WriteFile(path, []byte(fixture.Complete(text)), 0o644))
		p, err := Load(path)
		require.NoError(t, err)
		require.Equal(t, want, p.Caps.Wall)
	}
}

func TestPrivateInputsTravelAsHashesAlone(t *testing.T) {
	lock, source := resolved(t, "testdata/whole")
	inputs, err := lock.Inputs(source)
	require.NoError(t, err)
	var names []string
	public := Memory{}
	for _, input := range inputs {
		data, err := input.Read(source)
		require.NoError(t, err)
		require.Equal(t, bytes.Contains(data, []byte("secret-of")) || input.Name == "checks.judge.files", input.Private)
		if !input.Private {
			public.Add(data)
		}
		names = append(names, input.Name)
	}
	require.Equal(t, "image.files./opt/decoy.md corpus.tree preamble schema arms.candidate.append arms.candidate.review.prompt "+
		"arms.candidate.canaries.0 tasks.locks.prompt tasks.locks.files tasks.locks.files/TASK.md tasks.locks.oracle tasks.locks.rubric "+
		"checks.judge.files checks.judge.files/run.sh audit.canaries.0 corpus/a.go", strings.Join(names, " "))

	require.Equal(t, false, bytes.Contains(lock.Bytes(), []byte("secret-of")))

	withheld, err := lock.Inputs(public)
	require.NoError(t, err)
	require.Equal(t, len(inputs)-1, len(withheld))
	cited, err := lock.CorpusFile(public, "a.go")
	require.NoError(t, err)
	require.Equal(t, "package a\n", string(cited))
	require.Equal(t, []int{2, 1}, []int{len(lock.Setup("locks", "baseline").Canaries), len(lock.Setup("locks", "candidate").Canaries)})
}

func TestPromptHashes(t *testing.T) {
	lock, source := resolved(t, fixture.Folder(t, "preamble: {text: \"One.\\n\"}\narms: {a: {append: {text: \"Two\\u00a0more words.\"}}}"))
	prompt, err := lock.Setup("t", "a").Prompt(source)
	require.NoError(t, err)
	hash := func(s string) string { return digest([]byte(s)) }
	arm, preamble, task := hash("Two\u00a0more words."), hash("One.\n"), hash("Go.")
	require.Equal(t, Prompt{
		System: "One.\n\nTwo\u00a0more words.", User: "Go.", ArmWords: 3, ProtocolHash: hash("One.\n\nTwo\u00a0more words."),
		Inputs:               map[string]string{"arm": arm, "preamble": preamble, "task": task},
		EffectiveContextHash: hash("arm " + arm + "\npreamble " + preamble + "\ntask " + task + "\n"),
	}, prompt)

}

func TestDriftNamesWhatChanged(t *testing.T) {
	dir := copyOfWhole(t)
	first, source := resolved(t, dir)
	require.NoError(t, first.Protocol.WriteLock(first))
	text, _ := os.ReadFile(filepath.Join(dir, FileName))
	fixture.Write(t, dir, files{FileName: "# A comment is no drift.\n" + string(text), "corpus/notes.md": "nor is what is left out"})
	drift := func() (named []string) {
		lock, _ := resolved(t, dir)
		earlier, err := lock.Protocol.ReadLock()
		require.NoError(t, err)
		for _, change := range lock.Drift(earlier) {
			named = append(named, strings.Split(change.String(), ": sha256")[0])
		}
		return named
	}
	require.Equal(t, []string(nil), drift())

	require.NoError(t, os.Remove(filepath.Join(dir, "corpus/sub/b.go")))
	fixture.Write(t, dir, files{
		FileName:      strings.NewReplacer("calls: 16", "calls: 17", "of-the-oracle", "of-another", ", idle: 5m", "").Replace(string(text)),
		"preamble.md": "Changed.", "corpus/a.go": "package b\n", "corpus/sub/c.go": "",
	})
	require.Equal(t, []string{"caps.calls: 16 → 17", `caps.idle: removed, was "300s"`,
		"corpus.tree (corpus): a.go changed, sub/c.go added, sub/b.go removed",
		"image.files./opt/decoy.md (preamble.md)", "preamble (preamble.md)", "tasks.locks.oracle"}, drift())

	if _, err := first.CorpusFile(source, "a.go"); err == nil || !strings.Contains(err.Error(), "no longer has the bytes") {
		t.Errorf("a changed file passed for the locked one: %v", err)
	}
}

func listing(t *testing.T, tree Tree, source Source) (names []string) {
	entries, err := tree.Entries(source)
	require.NoError(t, err)
	for _, entry := range entries {
		var content []byte
		if entry.SHA256 != "" {
			content, err = entry.Input().Read(source)
			require.NoError(t, err)
		}
		names = append(names, strings.TrimSpace(fmt.Sprintf("%s %o %s%s", entry.Path, entry.Mode, entry.Link, content)))
	}
	return names
}

func TestATreeKeepsLinksModesAndBytes(t *testing.T) {
	dir := fixture.Folder(t, "files: w", files{"w/crlf": "a\r\nb", "w/d/run": "x"})
	require.NoError(t, os.Chmod(dir+"/w/d/run", 0o700))
	require.NoError(t, os.Mkdir(dir+"/w/out", 0o700))
	require.NoError(t, os.Symlink("../belljar.yaml", dir+"/w/link"))
	lock, source := resolved(t, dir)
	require.Equal(t, []string{"crlf 644 a\r\nb", "d/run 755 x", "link 755 ../belljar.yaml", "out 755"},
		listing(t, *lock.Protocol.Files, source))
	require.Equal(t, true, strings.Contains(lock.Protocol.Warnings()[0].Problem, "lead out of it (link)"))
	require.NoError(t, syscall.Mkfifo(dir+"/w/pipe", 0o600))
	wantFaults(t, dir, "1: files…is a device, socket or pipe")

	for _, entries := range [][]Entry{{{Path: "../a"}}, {{Path: "/a"}}, {{Path: "a", Link: "/"}, {Path: "a/b"}},
		{{Path: "a"}, {Path: "a"}}} {
		forged := Memory{}
		if _, err := forged.NewTree(entries).Entries(forged); err == nil {
			t.Errorf("read the manifest %v", entries)
		}
	}
}

func TestCorpusPatterns(t *testing.T) {
	tree := files{"c/a.go": "", "c/a.md": "", "c/sync/m.go": "", "c/sync/testdata/t.go": "", "c/x/sync/n.go": "", "c/synced/o.go": ""}
	for patterns, want := range map[string]string{
		"include: [sync]": "sync/m.go sync/testdata/t.go",
		"include: [./sync/], exclude: ['**/testdata']": "sync/m.go",
		"exclude: ['*.go']":                            "a.md",
		"include: ['/*.go', 'x/**/?.g[a-z]']":          "a.go x/sync/n.go",
		"include: ['*/*.go']":                          "sync/m.go synced/o.go",
	} {
		lock, source := resolved(t, fixture.Folder(t, "corpus: {path: c, "+patterns+"}", tree))
		entries, err := lock.Protocol.Corpus.Tree.Entries(source)
		require.NoError(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Path)
		}
		require.Equal(t, []any{want, []fault.Fault(nil)}, []any{strings.Join(names, " "), lock.Protocol.Warnings()})
	}
	lock, _ := resolved(t, fixture.Folder(t, "corpus: {path: c, exclude: [testdata]}", tree))
	require.Equal(t, "corpus.exclude.0", lock.Protocol.Warnings()[0].Key)
}

func TestADockerfileLocksOnlyWhatItCanRead(t *testing.T) {
	for dockerfile, want := range map[string]string{
		"FROM a\n": "Dockerfile",
		"FROM a\ncopy --chown=1 \\\n# note\n app /app\nCOPY --from=b oracle.md /\n": "Dockerfile app/main.py",
		"FROM a\nCOPY [\"*.md\", \"/\"]\n":                                          "Dockerfile oracle.md",

		"FROM a\nCOPY . /\n": ".dockerignore Dockerfile app/main.py belljar.yaml oracle.md",
	} {
		lock, source := resolved(t, fixture.Folder(t, "image: {dockerfile: Dockerfile}",
			files{"Dockerfile": dockerfile, ".dockerignore": "**/*.log\r\n", "app/main.py": "", "app/x.log": "", "oracle.md": "",
				"belljar.lock": ""}))
		entries, err := lock.Protocol.Image.Dockerfile.Context.Entries(source)
		require.NoError(t, err)
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Path)
		}
		require.Equal(t, want, strings.Join(names, " "))
	}
}

func largeCorpus(t testing.TB, count int) string {
	tree := files{}
	for i := range count {
		tree[fmt.Sprintf("c/%d/%d.txt", i/100, i)] = strings.Repeat(fmt.Sprintf("%08d\n", i), 1000)
	}
	dir := fixture.Folder(t, "corpus: {path: c}", tree)
	time.Sleep(3 * time.Second) // Only a file that is older is remembered.
	return dir
}

// BenchmarkWarmLoad compares loading a corpus of 20,000 files for the first time and again.
func BenchmarkWarmLoad(b *testing.B) {
	dir := largeCorpus(b, 20_000)
	var cold, warm time.Duration
	for b.Loop() {
		b.Setenv("BELLJAR_CACHE", b.TempDir())
		for _, total := range []*time.Duration{&cold, &warm} {
			start := time.Now()
			resolved(b, dir)
			*total += time.Since(start)
		}
	}
	b.ReportMetric(float64(warm)/float64(cold), "warm/cold")
	b.ReportMetric(float64(warm.Milliseconds())/float64(b.N), "warm-ms")
}
