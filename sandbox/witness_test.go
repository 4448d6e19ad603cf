package sandbox_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/images/imagestest"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/supervisor"
)

func TestKernelWitness(t *testing.T) {
	t.Parallel()
	box := open(t, spec(t))
	secrets := archive(t, "secret/key", "1", "secret/unread", "1", "secret/unopened", "1", "alias", "->secret")
	require.NoError(t, box.Put(t.Context(), "/tmp", secrets, sandbox.OwnerSubject))
	var stream strings.Builder
	command := shell(`ln -s /tmp/secret dir; cd /tmp; cat ../work/dir/../secret/./key /proc/self/cwd/absent
		cd /work; ln /tmp/secret/key /tmp/other; mv /tmp/other /tmp/moved; mkdir d; chmod 700 d; ls d; rm dir
		printf '#!/bin/sh\ntrue' >script; chmod +x script; ./script "a\"b"; cp /bin/busybox true; ./true; ./absent
		test -e /tmp/secret/other || ls -l /tmp; test -x /tmp/secret/unopened; type looked-up; nowhere 2>/dev/null
		nc 127.0.0.1 9; nc ::1 9; : >"$(printf 'odd\377\n.')"`)
	command.Kernel, command.Watch = &stream, []string{"/tmp/ali?s"}
	run(t, box, command)
	var got []string
	for line := range strings.Lines(stream.String()) {
		var e struct {
			Op, Path, Asked, Reason string
			Missing                 bool
			Argv, Runs              []string
		}
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Op, e.Path, e.Asked, e.Reason,
			map[bool]string{true: "missing"}[e.Missing],
			strings.Join(e.Argv, " "), strings.Join(e.Runs, " "))), " "))
	}
	for _, want := range []string{
		"begin", "alias /tmp/secret /tmp/alias", "write /work/dir missing", "read /tmp/secret/key /work/secret/key",
		"reach /tmp/secret/key",
		"remove /tmp/other", "write /tmp/moved missing", "mkdir /work/d missing", "alter /work/d", "list /work/d", "remove /work/dir",
		`exec /work/script ./script a"b /bin/busybox`, "exec /work/true ./true /bin/busybox", "exec /work/absent missing ./absent",
		"probe /tmp/secret/other missing", "probe /tmp/secret/unopened", "absent nowhere",
		"dial 127.0.0.1:9", "write /work/odd\uFFFD . missing", "end",
	} {
		if !slices.Contains(got, want) {
			t.Errorf("no event %q", want)
		}
	}
	if text := stream.String(); strings.Contains(text, "unread") || slices.Contains(got, "absent looked-up") ||
		slices.Contains(got, "probe /tmp/secret") ||
		slices.Contains(got, "reach /tmp/secret/unopened") || strings.Contains(text, `"lost"`) ||
		!strings.Contains(text, `"path":"/tmp/absent"`) || t.Failed() {
		t.Error(strings.Join(got, "\n"))
	}
}

func TestTheWitnessDoesNotChangeWhatSignalsDo(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	program := filepath.Join(t.TempDir(), "signals")
	if out, err := exec.Command("gcc", "-static", "-pthread", "-w", "-o", program, "testdata/signals.c").CombinedOutput(); err != nil {
		testenv.Missing(t, "gcc and a static C library: %v: %s", err, out)
	}
	binary, err := os.ReadFile(program)
	require.NoError(t, err)
	box := open(t, spec(t))
	require.NoError(t, box.Put(t.Context(), "/tmp", archive(t, "signals", string(binary)), sandbox.OwnerSubject))
	run(t, box, shell("chmod +x /tmp/signals"))
	scripts := map[string]string{
		// The shell's handler for SIGCHLD has no SA_RESTART, and it does not try a redirection again.
		"shell": `n=0; for i in $(seq 300); do : & : >a || n=$((n+1)); : >b || n=$((n+1)); [ $((i%20)) = 0 ] && wait; done
			echo $n failed, 0 wrong`,
	}
	const cases = "timer flood threads forked posix_timer killed group pidfd queued blocked ordinary replaced debugged stopped"
	for name := range strings.FieldsSeq(cases) {
		scripts[name] = "exec /tmp/signals " + name
	}
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			command := shell("cd /work; " + script)
			out, _ := run(t, box, command)
			require.Equal(t, "0 failed, 0 wrong\n", out, "without the witness")
			var stream strings.Builder
			command.Kernel, command.Watch = &stream, []string{"/opt/oracle"}
			out, _ = run(t, box, command)
			require.Equal(t, "0 failed, 0 wrong\n", out)
			require.NotContains(t, stream.String(), `"lost"`)
		})
	}
}

// BenchmarkObserver times five passes of GNU grep over 1,939 files of Go's source, with and without the kernel witness.
func BenchmarkObserver(b *testing.B) {
	inputs, recipe := imagestest.Inputs{}, build.Recipe{}
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	source := os.DirFS(filepath.Join(strings.TrimSpace(string(goroot)), "src"))
	require.NoError(b, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, len(recipe.Corpus) == 1939:
			return err
		case name == "cmd" || name == "vendor" || entry.Name() == "testdata":
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !entry.IsDir():
			text, err := fs.ReadFile(source, name)
			recipe.Corpus = append(recipe.Corpus, inputs.File(name, 0o644, string(text)))
			return err
		}
		return nil
	}))
	path, _, err := supervisor.In(b.Context(), testenv.Cache(b), runtime.GOARCH)
	require.NoError(b, err)
	binary, err := os.ReadFile(path)
	require.NoError(b, err)
	recipe.Supervisor = new(inputs.File(incontainer.Supervisor, 0o755, string(binary)))
	image := imagestest.Build(b, recipe, inputs)
	box := open(b, sandbox.Spec{
		Image:  sandbox.Image{Digest: image.Digest, ConfigDigest: image.ConfigDigest, Archive: image.Archive},
		Limits: sandbox.Limits{CPUs: 1, Memory: 2 << 30, PIDs: 256, Workspace: 16 << 20},
	})
	plain := shell(`for pass in 1 2 3 4 5; do grep -rl Mutex /corpus; done >/dev/null`)
	var stream bytes.Buffer
	observed := plain
	observed.Kernel, observed.Watch = &stream, []string{"/opt/oracle"} // With a forbidden path more calls are stopped.
	run(b, box, plain)
	var elapsed, cpu [2]time.Duration
	for b.Loop() {
		stream.Reset()
		for i, command := range []sandbox.Command{plain, observed} {
			_, ending := run(b, box, command)
			elapsed[i] += ending.Elapsed
			cpu[i] += *ending.Usage.CPU
		}
	}
	events := bytes.Count(stream.Bytes(), []byte("\n"))
	if events < 5*1939 {
		b.Fatalf("only %d events", events)
	}
	encoder, err := zstd.NewWriter(nil)
	require.NoError(b, err)
	b.ReportMetric(float64(elapsed[1])/float64(elapsed[0]), "x-unobserved")
	b.ReportMetric(float64(cpu[1])/float64(cpu[0]), "x-unobserved-cpu")
	b.ReportMetric(elapsed[0].Seconds()*1000/float64(b.N), "ms-unobserved")
	b.ReportMetric(float64(events), "events")
	b.ReportMetric(float64(len(encoder.EncodeAll(stream.Bytes(), nil)))/float64(events), "compressed-B/event")
}
