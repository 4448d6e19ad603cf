package conformance

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/internal/testenv"
)

// study is a folder in which one test runs belljar with one client.
type study struct {
	*testing.T
	client      adapter.Client
	dir, binary string
	env         []string
}

// eachClient runs a test for every client in the registry.
func eachClient(t *testing.T, test func(*study)) { eachClientExcept(t, nil, test) }

// eachQuickClient is eachClient for a test of details. The clients that take seconds to start get it only under `make soak`.
func eachQuickClient(t *testing.T, test func(*study)) {
	slow := []string{"gemini", "opencode"}
	if testenv.Soaking() {
		slow = nil
	}
	eachClientExcept(t, slow, test)
}

func eachClientExcept(t *testing.T, kinds []string, test func(*study)) {
	binary := testenv.Binary(t)
	t.Parallel()
	for _, client := range clients.All {
		if slices.Contains(kinds, client.Kind()) {
			continue
		}
		t.Run(client.Kind(), func(t *testing.T) {
			t.Parallel()
			test(&study{T: t, client: client, dir: t.TempDir(), binary: binary, env: testenv.Environ(t)})
		})
	}
}

// hasLog is false only for a client that prints no events, and so has no session to resume or log to import.
func (s *study) hasLog() bool { return s.client.Formats() != nil }

func (s *study) write(name, text string) {
	name = filepath.Join(s.dir, name)
	require.NoError(s, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(s, os.WriteFile(name, []byte(text), 0o644))
}

// exec runs a program that must succeed, and returns what it printed on its two outputs.
func (s *study) exec(program string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errOut bytes.Buffer
	command := exec.CommandContext(s.Context(), program, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = s.dir, s.env, &out, &errOut
	require.NoError(s, command.Run(), "%s\n%s%s", args, &out, &errOut)
	return out.String(), errOut.String()
}

func (s *study) belljar(args ...string) string {
	s.Helper()
	stdout, _ := s.exec(s.binary, args...)
	return stdout
}

// run runs a protocol into the folder "run". Its one arm, "a", has the client's settings.
// A task needs no prompt of its own where the protocol gives it `*go`.
func (s *study) run(protocol, script string) {
	s.Helper()
	arm, err := os.ReadFile(filepath.Join("..", s.client.Kind(), "testdata", "conformance.yaml"))
	require.NoError(s, err)
	s.write("script.yaml", script)
	s.write("belljar.yaml", `version: 1
name: conformance
x-go: &go {text: Go.}
model: {provider: scripted, script: script.yaml, effort: low, max_output_tokens: 7777}
arms:
  a:
    `+strings.ReplaceAll(string(arm), "\n", "\n    ")+"\n"+protocol)
	s.belljar("run", "belljar.yaml", "--out", "run")
	s.belljar("verify", "run")
}

// show runs `belljar show` on a task's trial.
func (s *study) show(task string, flags ...string) string {
	s.Helper()
	return s.belljar(append([]string{"show", "run", task + ".a.1"}, flags...)...)
}

func (s *study) trial(task string) string { return s.show(task, "--json") }

// request returns a trial's request as the model saw it. The first is 1.
func (s *study) request(task string, number int) string {
	return s.show(task, "--request", fmt.Sprint(number))
}

// want compares the compact JSON at a gjson path.
func (s *study) want(json, path, want string) {
	s.Helper()
	context := gjson.Get(json, "{status,reason,findings}").Raw
	require.Equal(s, want, gjson.Get(json, path).Get("@ugly").Raw, "%s of %s", path, context)
}

// numbers is a long text that ends in a marker.
func numbers(count int, marker string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i+1)
	}
	return text.String() + marker
}
