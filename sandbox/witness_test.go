package sandbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox"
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

// No observer receives such a process's calls, so a signal that was postponed for one would never be delivered.
func TestASignalReachesAProcessThatIsNotWitnessed(t *testing.T) {
	t.Parallel()
	box := open(t, spec(t))
	waiting := start(t, box, shell(`trap 'exit 7' TERM; mkfifo /tmp/fifo; echo $$ >/tmp/pid; while :; do true </tmp/fifo; done`))
	sender := shell(`until [ -s /tmp/pid ]; do sleep 0.05; done; while kill $(cat /tmp/pid); do sleep 0.05; done`)
	sender.Kernel = io.Discard
	start(t, box, sender)
	require.Equal(t, 7, wait(t, waiting).Code)
}
