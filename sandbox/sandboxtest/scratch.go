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
	run(t, "install", os.Args[0], filepath.Join(dir, "tests"))
	cache := InstallBelljar(t, dir)
	if kind == "podman" {
		cache = testenv.Cache(t)
	} else {
		const scratchUser = "64321"
		run(t, "chown", "-hR", scratchUser, cache)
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

// InstallBelljar puts belljar in a folder, with a cache that holds only its supervisor, so that it needs no Go. It returns the cache.
func InstallBelljar(t *testing.T, dir string) string {
	t.Helper()
	path, _, err := supervisor.In(t.Context(), testenv.Cache(t), runtime.GOARCH)
	require.NoError(t, err)
	supervisors := filepath.Join(dir, "cache", "supervisors")
	run(t, "install", testenv.Binary(t), dir)
	run(t, "install", "-D", "--target-directory", supervisors, path)
	run(t, "find", filepath.Dir(path), "-lname", filepath.Base(path), "-exec", "cp", "-P", "{}", supervisors, ";")
	return filepath.Dir(supervisors)
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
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
	const refusal = ` \S+ would ignore the limit on cpus, memory, pids, so nothing was run: without root, limits need`
	require.Regexp(t, engine+refusal, string(out))
	require.NoDirExists(t, filepath.Join(dir, "run"))
}
