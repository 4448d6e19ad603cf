package batchtest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces"
)

// Study is a folder in which belljar is run, with a home of its own.
type Study struct {
	Dir    string
	Binary string
	Env    []string
	t      *testing.T
}

// New makes an empty study for a belljar program.
func New(t *testing.T, binary string) *Study {
	t.Helper()
	return &Study{Dir: t.TempDir(), Binary: binary, Env: testenv.Environ(t), t: t}
}

// Write puts a file in the study.
func (s *Study) Write(name, content string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.Dir, name), []byte(content), 0o644))
}

func (s *Study) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.Binary, args...)
	cmd.Dir, cmd.Env = s.Dir, s.Env
	return cmd
}

// Run runs a command that must succeed, and gives its standard output.
func (s *Study) Run(args ...string) []byte {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("belljar %v: %v\n%s%s", args, err, out, &stderr)
	}
	return out
}

// JSON runs a command with --json, and reads its output into a value.
func (s *Study) JSON(into any, args ...string) {
	s.t.Helper()
	if err := json.Unmarshal(s.Run(append(args, "--json")...), into); err != nil {
		s.t.Fatalf("belljar %v: %v", args, err)
	}
}

// Freeze freezes a protocol and gives its lock's hash.
func (s *Study) Freeze(protocol string) string {
	s.t.Helper()
	var frozen struct{ SHA256 string }
	s.JSON(&frozen, "freeze", protocol)
	return frozen.SHA256
}

// Statuses counts a run's trials by their status.
func (s *Study) Statuses(run string) map[traces.Status]int {
	s.t.Helper()
	var trials []traces.Trial
	s.JSON(&trials, "ls", run)
	counts := map[traces.Status]int{}
	for _, trial := range trials {
		counts[trial.Status]++
	}
	return counts
}

// SoakSize is how big a soak test is: full under `make soak`, and small with BELLJAR_TEST_SMALL_SOAK.
// With neither, the test is skipped.
func SoakSize(t *testing.T, small, full int) int {
	t.Helper()
	if testenv.Soaking() {
		return full
	}
	if os.Getenv("BELLJAR_TEST_SMALL_SOAK") == "" {
		t.Skip("`make soak` runs this")
	}
	return small
}
