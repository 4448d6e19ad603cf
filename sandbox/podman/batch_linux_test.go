package podman

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/test/batchtest"
	"github.com/belljar/belljar/traces"
)

const studyVariable = "BELLJAR_TEST_STUDY"

// freezeStudy freezes a study of Claude Code while there is a network, and gives the variable that names its folder.
func freezeStudy(t *testing.T) string {
	study := batchtest.New(t, testenv.Binary(t))
	study.Write("script.yaml", "- turns: [{shell: [touch one, touch two, touch three]}, {text: Done.}]")
	study.Write("belljar.yaml", `version: 1
name: podman
client: {kind: claude, version: 2.1.314, tools: [Bash], args: [--bare]}
model: {provider: scripted, script: script.yaml}
tasks: {look: {prompt: {text: Look around.}}}
caps: {calls: 2}
`)
	study.Freeze("belljar.yaml")
	return studyVariable + "=" + study.Dir
}

func TestAsRootClaudeCodeRunsWithNoFlagAndIsReplayed(t *testing.T) {
	t.Parallel()
	engine, study := open(t), batchtest.New(t, "belljar")
	study.Dir = os.Getenv(studyVariable)
	study.Run("run", "belljar.yaml", "--out", "run")
	var trials []traces.Trial
	study.JSON(&trials, "ls", "run")
	require.Equal(t, "capped 2 clean", fmt.Sprint(trials[0].Status, " ", *trials[0].Calls, " ", trials[0].Verdict))
	study.Run("verify", "run")

	// With no podman command to fall back on, DOCKER_HOST leads to a service that runs already.
	_, err := engine.Info(t.Context())
	require.NoError(t, err)
	study.Env = append(study.Env, "DOCKER_HOST=unix://"+engine.service.socket, "PATH=/nonexistent")
	study.Run("replay", "run", trials[0].ID)
	var left []struct{ Names []string }
	require.NoError(t, engine.call(t.Context(), http.MethodGet, "/containers/json?all=true", nil, &left))
	require.NotContains(t, fmt.Sprint(left), "belljar-look")
}
