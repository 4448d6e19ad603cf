package sandboxtest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/conformance"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

const ownerVariable = "BELLJAR_TEST_OWNER"

// Listed is a container as the engine itself lists it.
type Listed struct {
	Labels  map[string]string
	Running bool
}

// Conformance runs the whole suite against an engine. It must be the body of a top-level test,
// which it runs again in a process that it kills. list gives all of the engine's containers.
// unenforced names the limits that the engine must report as not enforced.
func Conformance(t *testing.T, engine sandbox.Runtime, list func(context.Context) ([]Listed, error), unenforced ...string) {
	image := Image(t)
	if os.Getenv(ownerVariable) != "" {
		runAsOwner(t, engine, image)
	}
	info, err := engine.Info(t.Context())
	require.NoError(t, err)
	name := t.Name()
	t.Run("sweep", func(t *testing.T) {
		t.Parallel()
		testSweep(t, name, engine, image, list)
	})
	t.Run("names", func(t *testing.T) {
		t.Parallel()
		testNames(t, engine, image)
	})
	t.Run("workspace on disk", func(t *testing.T) {
		t.Parallel()
		testWorkspaceOnDisk(t, engine, image, slices.Contains(info.Enforced, "memory"))
	})
	for _, check := range conformance.Checks() {
		t.Run(check.Name, func(t *testing.T) {
			t.Parallel()
			want := !slices.Contains(unenforced, check.Limit)
			if check.Limit != "" && slices.Contains(info.Enforced, check.Limit) != want {
				t.Fatalf("the engine says that it enforces %v", info.Enforced)
			}
			if slices.Contains(info.Delegated, check.Limit) {
				return
			}
			seen, err := check.Run(t.Context(), engine, image)
			if !want {
				require.ErrorContains(t, err, "would ignore the limit on "+check.Limit)
				return
			}
			require.NoError(t, err)
			t.Log(seen)
		})
	}
}

func testWorkspaceOnDisk(t *testing.T, engine sandbox.Runtime, image sandbox.Image, limitsMemory bool) {
	limits := sandbox.Limits{Workspace: 100 << 20}
	if limitsMemory {
		limits.Memory = 32 << 20
	}
	spec := sandbox.Spec{Image: image, Limits: limits, WorkspaceOnDisk: true, Writable: []string{"/work/in"}}
	box, err := sandbox.Open(t.Context(), engine, spec)
	require.NoError(t, err)
	defer box.Close()
	const write = "dd if=/dev/zero bs=1M count="
	for _, step := range []struct {
		script string
		full   bool
	}{
		{write + "80 of=large && ln large same && touch in/memory && test -O .", false}, // more than the container's memory
		{"exec 3>hidden; rm hidden; " + write + "30 >&3; sleep 600", true},
		{"true", false},
		{write + "30 of=more", true},
	} {
		command := sandbox.Command{Argv: []string{"sh", "-c", step.script}, Dir: "/work", Deadline: 5 * time.Minute}
		process, err := box.Start(t.Context(), command)
		require.NoError(t, err)
		ending, err := process.Wait()
		require.NoError(t, err)
		require.Equal(t, []bool{step.full, false, false}, []bool{ending.WorkspaceFull, ending.OOM, ending.TimedOut}, step.script)
		require.True(t, step.full || ending.Code == 0, step.script)
	}
}

// runAsOwner is the body of the process that testSweep kills. It starts a container and waits.
func runAsOwner(t *testing.T, engine sandbox.Runtime, image sandbox.Image) {
	box, err := sandbox.Open(t.Context(), engine, sandbox.Spec{Image: image, Name: "orphan"})
	require.NoError(t, err)
	if _, err := box.Start(t.Context(), sandbox.Command{Argv: []string{"sleep", "600"}}); err != nil {
		t.Fatal(err)
	}
	fmt.Println("started")
	_, _ = io.Copy(io.Discard, os.Stdin)
	box.Close()
	t.Fatal("the test that started this one has ended")
}

func testSweep(t *testing.T, test string, engine sandbox.Runtime, image sandbox.Image, list func(context.Context) ([]Listed, error)) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	mine, err := sandbox.Open(ctx, engine, sandbox.Spec{Image: image, Name: "survivor"})
	require.NoError(t, err)
	defer mine.Close()

	other := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+test+"$")
	other.Env = append(os.Environ(), ownerVariable+"=1")
	_, err = other.StdinPipe()
	require.NoError(t, err)
	stdout, err := other.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, other.Start())
	output := bufio.NewReader(stdout)
	if line, _ := output.ReadString('\n'); line != "started\n" {
		rest, _ := io.ReadAll(output)
		t.Fatalf("the other owner: %s%s", line, rest)
	}
	owned := func() (running []bool) {
		t.Helper()
		listed, err := list(ctx)
		require.NoError(t, err)
		for _, c := range listed {
			if strings.Contains(c.Labels[owner.Label], fmt.Sprintf(`"pid":%d,`, other.Process.Pid)) {
				running = append(running, c.Running)
			}
		}
		return running
	}
	_, err = engine.Sweep(ctx)
	require.NoError(t, err)
	if !slices.Equal(owned(), []bool{true}) {
		t.Fatalf("a sweep touched the container of a live owner: %v", owned())
	}

	require.NoError(t, other.Process.Kill())
	_ = other.Wait()
	for slices.Contains(owned(), true) { // The container must stop by itself.
		time.Sleep(100 * time.Millisecond)
	}
	_, err = engine.Sweep(ctx)
	require.NoError(t, err)
	if left := owned(); len(left) > 0 {
		t.Errorf("a sweep left %d containers of a dead owner", len(left))
	}
	if _, err := mine.Usage(ctx); err != nil {
		t.Errorf("a sweep took this process's own container: %v", err)
	}
}

// Benchmark times the start and removal of an idle container, several at once as in a batch.
func Benchmark(b *testing.B, engine sandbox.Runtime) {
	spec := sandbox.Spec{Image: Image(b), Limits: sandbox.Limits{CPUs: 1, Memory: 1 << 30, Workspace: 1 << 26}}
	if err := engine.Load(b.Context(), spec.Image); err != nil {
		b.Fatal(err)
	}
	b.SetParallelism(2)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			box, err := sandbox.Open(b.Context(), engine, spec)
			if err == nil {
				err = box.Close()
			}
			if err != nil {
				b.Error(err)
			}
		}
	})
}
