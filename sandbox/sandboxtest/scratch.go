package sandboxtest

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox/supervisor"
)

const scratchVariable = "BELLJAR_TEST_SCRATCH"

// RunOnScratchEngine runs this package's tests that match a pattern under scripts/with-scratch-engine, with more variables.
// They find belljar on PATH. There is no network, and a rootless engine's user has a cache that holds only the supervisor.
func RunOnScratchEngine(t *testing.T, kind, pattern string, env ...string) {
	t.Helper()
	testenv.Slow(t)
	if _, err := exec.LookPath("newuidmap"); os.Geteuid() != 0 || err != nil {
		testenv.Missing(t, "the tests of %s are left out: they need root and the package uidmap", kind)
	}
	// Another user cannot reach this test's folders.
	dir, err := os.MkdirTemp("/var/tmp", "belljar-test-")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.NoError(t, os.Chmod(dir, 0o755))
	run := func(program string, args ...string) {
		out, err := exec.Command(program, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	run("install", os.Args[0], filepath.Join(dir, "tests"))
	run("install", testenv.Binary(t), dir)
	cache := testenv.Cache(t)
	if kind != "podman" {
		const scratchUser = "64321"
		own := filepath.Join(dir, "cache")
		path, _, err := supervisor.In(t.Context(), cache, runtime.GOARCH)
		require.NoError(t, err)
		run("install", "-D", "--target-directory", filepath.Join(own, "supervisors"), path)
		run("find", filepath.Dir(path), "-lname", filepath.Base(path), "-exec", "cp", "-P", "{}", filepath.Join(own, "supervisors"), ";")
		run("chown", "-hR", scratchUser, own)
		cache = own
	}
	script := filepath.Join(testenv.Root(t), "scripts/with-scratch-engine")
	cmd := exec.Command(script, kind, "./tests", "-test.v", "-test.parallel=4", "-test.timeout=20m", "-test.run="+pattern)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), env...), scratchVariable+"=1", "CI=true", "TMPDIR=/tmp",
		"PATH="+dir+":"+os.Getenv("PATH"), "BELLJAR_TEST_CACHE="+cache, "BELLJAR_CACHE="+cache)
	var out bytes.Buffer
	cmd.Stdout = io.MultiWriter(&out, t.Output())
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Run())
	require.Contains(t, out.String(), "--- PASS: ", "no test ran")
}

// OnScratchEngine skips a test unless RunOnScratchEngine has started it.
func OnScratchEngine(t *testing.T) {
	t.Helper()
	if os.Getenv(scratchVariable) == "" {
		t.Skip("another test runs this one under scripts/with-scratch-engine")
	}
}

// Unenforced names the limits that a scratch engine cannot enforce: with no root and no systemd, all that need a control group.
func Unenforced() []string {
	if os.Geteuid() == 0 {
		return nil
	}
	return []string{"cpus", "memory", "pids"}
}

// RequireRefusalOfRun checks that `belljar run` refuses a rootless scratch engine at once, and names a remedy.
func RequireRefusalOfRun(t *testing.T, engine string) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("sh", "-c", "belljar init study && belljar run study/belljar.yaml --out run")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, engine+` \S+ would ignore the limit on cpus, memory, pids, so nothing was run: without root, limits need`, string(out))
	require.NoDirExists(t, filepath.Join(dir, "run"))
}
