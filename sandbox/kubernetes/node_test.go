package kubernetes

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/sandboxtest"
	"github.com/belljar/belljar/sandbox/wire"
)

func TestInClusterAPodThatNoNodeCanSetUpEndsWithTheNodesReason(t *testing.T) {
	inCluster(t)
	t.Parallel()
	kubectl(t, `{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "absent"}, "handler": "absent"}`,
		"apply", "-f", "-")
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "set-up", "privileged"), RuntimeClass: "absent"})
	e.recheckInterval, e.setUpPatience = 300*time.Millisecond, time.Second
	_, err := e.Start(t.Context(), sandbox.Spec{Image: sandboxtest.Image(t)})
	wantError(t, err, "cannot set up the pod", `no runtime for "absent" is configured`)
	wantNoPods(t, e)
}

func TestInSoakedClusterABrokenNetworkPlugin(t *testing.T) {
	inCluster(t)
	// The plugin fails as it does when a node has run out of addresses.
	breakPlugin := func(node string) {
		folder := filepath.Join(clusterDir, node, "addresses")
		require.NoError(t, os.MkdirAll(folder, 0o755))
		require.NoError(t, os.Rename(folder, folder+".kept"))
		require.NoError(t, os.WriteFile(folder, nil, 0o644))
		t.Cleanup(func() {
			require.NoError(t, os.Remove(folder))
			require.NoError(t, os.Rename(folder+".kept", folder))
		})
	}
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "plugin", "privileged")})
	spec := sandbox.Spec{Image: sandboxtest.Image(t), Limits: sandbox.Limits{CPUs: 0.25}}
	startFour := func(check func(sandbox.Container, error)) {
		began := time.Now()
		var starts sync.WaitGroup
		for range 4 {
			starts.Go(func() { check(e.Start(t.Context(), spec)) })
		}
		starts.Wait()
		t.Log("four starts took", time.Since(began))
	}
	breakPlugin("node-1")
	startFour(func(container sandbox.Container, err error) {
		if err == nil {
			err = container.Remove(t.Context())
		}
		if err != nil {
			t.Error("with one sound node:", err)
		}
	})
	breakPlugin("node-2")
	startFour(func(_ sandbox.Container, err error) {
		wantError(t, err, "cannot set up the pod", "failed to setup network", "not a directory")
	})
	wantNoPods(t, e)
}

func TestOnlyASetUpThatHasNotSucceededSinceIsAFailure(t *testing.T) {
	event := func(second int64, reason string) core.Event {
		return core.Event{Reason: reason, Message: fmt.Sprint(reason, second), LastTimestamp: meta.Unix(second, 0)}
	}
	failing := []core.Event{event(1, "Scheduled"), event(9, "FailedCreatePodSandBox"), event(2, "NetworkNotReady")}
	require.Equal(t, "FailedCreatePodSandBox9", setUpFailure(failing))
	require.Empty(t, setUpFailure(append(failing, event(10, "Pulling"))), "a pull can take long")
	require.Empty(t, setUpFailure([]core.Event{event(1, "FailedScheduling"), event(2, "Scheduled")}))
}

// The test cluster has cgroup v1, where no node kills a whole container, so this API server is scripted.
func TestTheSupervisorAsksToBeExemptOnlyWhereANodeKillsWholeContainers(t *testing.T) {
	var asked []bool
	e := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/version":
			fmt.Fprint(w, `{"platform": "linux/amd64"}`)
		case r.Method == http.MethodPost:
			var pod core.Pod
			body, _ := io.ReadAll(r.Body)
			if json.Unmarshal(body, &pod) == nil {
				asked = append(asked, strings.Count(string(body), exemptCapability) == 2 && asksToBeExempt(&pod))
			}
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Pod"}`)
		default:
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "PodList", "items": [{"spec": {"nodeName": "n"}, "status": {"phase": "Failed",
				"initContainerStatuses": [{"name": "seal", "state": {"terminated": {"exitCode": %d}}}]}}]}`, wire.ExitNotExempt)
		}
	})
	for range 2 {
		_, err := e.Start(t.Context(), sandbox.Spec{})
		wantError(t, err, "set singleProcessOOMKill on the kubelet of n")
	}
	require.Equal(t, []bool{false, true, true}, asked)
}
