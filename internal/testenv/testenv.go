package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// passedVariables lists the prefixes of the variables that reach a belljar under test: those that find the
// engines and the package registries. No provider's key or endpoint is among them.
var passedVariables = []string{
	"PATH=", "TMPDIR=", "CI=", "DOCKER_HOST=", "CONTAINERD_ADDRESS=", "KUBECONFIG=", "BELLJAR_TEST_",
	"SSL_CERT_", "HTTP_PROXY=", "HTTPS_PROXY=", "NO_PROXY=", "http_proxy=", "https_proxy=", "no_proxy=",
	"NPM_CONFIG_REGISTRY=", "npm_config_registry=",
}

// goSettings lets a belljar with another HOME compile its supervisor from the usual caches.
var goSettings = sync.OnceValues(func() ([]string, error) {
	names := []string{"GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS", "GOTOOLCHAIN"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	if err != nil {
		return nil, err
	}
	for i, value := range strings.Split(string(out), "\n")[:len(names)] {
		names[i] += "=" + value
	}
	return names, nil
})

// Cache is the cache that all tests share, so that each image is built once.
func Cache(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("BELLJAR_TEST_CACHE"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	require.NoError(t, err)
	return filepath.Join(dir, "belljar")
}

// Environ is the whole environment for a belljar process, with a new home and dummy keys.
func Environ(t testing.TB) []string {
	t.Helper()
	Slow(t)
	settings, err := goSettings()
	require.NoError(t, err)
	env := append([]string{
		"BELLJAR_HOME=" + t.TempDir(), "BELLJAR_CACHE=" + Cache(t),
		"ANTHROPIC_API_KEY=dummy-anthropic-key-for-tests", "OPENAI_API_KEY=dummy-openai-key-for-tests",
		"GEMINI_API_KEY=dummy-gemini-key-for-tests",
	}, settings...)
	for _, variable := range os.Environ() {
		for _, prefix := range passedVariables {
			if strings.HasPrefix(variable, prefix) {
				env = append(env, variable)
			}
		}
	}
	return env
}

// Slow marks a test that `make test-fast` leaves out: it needs an engine, a browser or the network, or takes long.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short")
	}
}

// Soaking says that `make soak` runs the tests.
func Soaking() bool { return os.Getenv("BELLJAR_TEST_SOAK") != "" }

// Soak marks a test that only `make soak` runs, and says why.
func Soak(t testing.TB, why string) {
	t.Helper()
	if !Soaking() {
		t.Skip("`make soak` runs it: " + why)
	}
}

// Missing ends a test that lacks a real part: it fails in CI, and is skipped with the reason elsewhere.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Seeds is how many seeded faults a test injects: ten, or all of them under `make soak`.
func Seeds(all int) int {
	if Soaking() {
		return all
	}
	return min(all, 10)
}
