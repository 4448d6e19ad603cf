package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/test/batchtest"
	"github.com/belljar/belljar/traces"
)

// freezeStudies fills the cache with the images that the batches need, and gives a folder with belljar
// and a frozen study of Claude Code.
func freezeStudies(t *testing.T) string {
	study := batchtest.New(t, testenv.Binary(t))
	study.Write("script.yaml", `
- when: {arm: greedy}
  turns: [{shell: [touch one, touch two, touch three]}, {text: Done.}]
- turns: [{shell: [cat /proc/net/route]}, {text: Done.}]
`)
	study.Write("belljar.yaml", `version: 1
name: cluster
client: {kind: claude, version: 2.1.314, tools: [Bash], args: [--bare]}
model: {provider: scripted, script: script.yaml}
arms: {plain: {}, greedy: {}}
tasks: {look: {prompt: {text: Look around.}}}
caps: {calls: 2}
`)
	study.Freeze("belljar.yaml")
	study.Write("memory.yaml", `version: 1
name: memory
client: {kind: command, command: [sh, -c, "echo so far > answer.md; tail /dev/zero; sleep 600"]}
resources: {memory: 64MiB, workspace: 8MiB}
answer: answer.md
tasks: {go: {prompt: {text: Go.}}}
`)
	study.Freeze("memory.yaml")
	require.NoError(t, os.Symlink(study.Binary, filepath.Join(study.Dir, "belljar")))
	return study.Dir
}

func newStudy(t *testing.T) *batchtest.Study {
	return batchtest.New(t, filepath.Join(os.Getenv("BELLJAR_TEST_STUDY"), "belljar"))
}

func TestInClusterAClaudeCodeBatch(t *testing.T) {
	inCluster(t)
	t.Parallel()
	study, name := newStudy(t), namespace(t, "claude", "privileged")
	study.Dir = os.Getenv("BELLJAR_TEST_STUDY")
	study.Run("run", "belljar.yaml", "--out", "run", "--parallel", "200",
		"--engine", "kubernetes", "--namespace", name, "--registry", repository)
	var trials []traces.Trial
	study.JSON(&trials, "ls", "run")
	got := map[string]string{}
	for _, trial := range trials {
		got[trial.Arm] = fmt.Sprint(trial.Status, " ", *trial.Calls, " ", trial.Verdict)
	}
	if got["plain"] != "completed 1 clean" || got["greedy"] != "capped 2 clean" {
		t.Errorf("the trials are %q\n%s", got, study.Run("ls", "run", "--json"))
	}
	study.Run("verify", "run")
	wantNoPods(t, open(t, Options{Namespace: name}))
}

func TestInClusterTheJobIsAccepted(t *testing.T) {
	inCluster(t)
	out := kubectl(t, "", "apply", "--dry-run=server", "--validate=strict", "-f", "../../deploy/job.yaml")
	if !strings.Contains(out, "job.batch/belljar created") {

		t.Fatal(out)
	}
}

// TestInClusterTheMemoryLimitEndsATrialAsElsewhere expects what Docker, containerd and Podman give.
func TestInClusterTheMemoryLimitEndsATrialAsElsewhere(t *testing.T) {
	inCluster(t)
	t.Parallel()
	study := newStudy(t)
	study.Dir = os.Getenv("BELLJAR_TEST_STUDY")
	study.Run("run", "memory.yaml", "--out", "memory",
		"--engine", "kubernetes", "--namespace", namespace(t, "memory", "privileged"), "--registry", repository)
	var shown struct{ Answer string }
	study.JSON(&shown, "show", "memory", "go.baseline.1")
	var trials []traces.Trial
	study.JSON(&trials, "ls", "memory")
	require.Equal(t, []any{traces.Capped, new(traces.CapMemory), "so far\n"}, []any{trials[0].Status, trials[0].Cap, shown.Answer})
	study.Run("verify", "memory")
}
