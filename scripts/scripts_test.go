package scripts

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/sandbox/sandboxtest"
)

// withEngine runs a shell command under with-engine, and requires its exit code.
func withEngine(t *testing.T, code int, command string, env ...string) string {
	t.Helper()
	cmd := exec.Command("./with-engine", "sh", "-c", command)
	cmd.Env = append(os.Environ(), env...)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("exit code %d, want %d\n%s", got, code, out)
	}
	return string(out)
}

func TestTheRunningEngineIsUsed(t *testing.T) {
	sandboxtest.Engine(t)
	out := withEngine(t, 7, `echo "[$DOCKER_HOST]"; exit 7`)
	if !strings.HasSuffix(out, "["+os.Getenv("DOCKER_HOST")+"]\n") || strings.Contains(out, "private") {
		t.Error(out)
	}
}

func TestAPrivateEngineLastsAsLongAsTheCommand(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Missing(t, "starting an engine takes root on Linux")
	}
	out := withEngine(t, 7, `docker ps && ctr version &&
		echo "at $DOCKER_HOST as $(cat "$(dirname "$CONTAINERD_ADDRESS")/docker.pid")" && exit 7`,
		"DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none"))
	found := regexp.MustCompile(`at unix://(.+)/docker.sock as (\d+)`).FindStringSubmatch(out)
	if found == nil {
		t.Fatal(out)
	}
	for _, path := range []string{found[1], "/proc/" + found[2]} {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is left (%v)", path, err)
		}
	}
}

func TestOnAnotherSystemItSaysWhatToInstall(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "uname"), []byte("#!/bin/sh\necho Darwin\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	out := withEngine(t, 2, "true", "DOCKER_HOST=unix://"+dir+"/none", "PATH="+dir+":"+os.Getenv("PATH"))
	if !strings.Contains(out, "install and start Docker Desktop") {
		t.Error(out)
	}
}

// A user who cannot start an engine gets one line, and no compiler runs first.
func TestWithoutRootTheDemoSaysWhatToInstall(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems get other advice")
	}
	for podman, want := range map[string]string{
		"echo ' memory  pids '":      "Podman cannot enforce limits",
		"exit 125":                   "Podman cannot enforce limits",
		"echo ' cpu  memory  pids '": "go build",
	} {
		dir := t.TempDir()
		for name, script := range map[string]string{
			"id": "echo 1000", "sudo": "exit 1", "docker": "exit 1", "mmdebstrap": "", "podman": podman,
			"go": `[ "$1" = env ] || { echo "go $1"; exit 1; }`,
		} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
		}
		demo := exec.Command("make", "--no-print-directory", "-C", "..", "demo")
		demo.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir}
		out, err := demo.CombinedOutput()
		require.Error(t, err)
		require.Regexp(t, `^.*`+want+`.*\nmake: \*\*\* .*\n$`, string(out))
	}
}
