package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// openScripted gives an engine whose API server is a function that answers in JSON.
func openScripted(t *testing.T, answer http.HandlerFunc) *Engine {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	config := filepath.Join(t.TempDir(), "config")
	text := `{clusters: [{name: c, cluster: {server: "` + server.URL + `"}}],
		contexts: [{name: c, context: {cluster: c}}], current-context: c}`
	require.NoError(t, os.WriteFile(config, []byte(text), 0o600))
	t.Setenv("KUBECONFIG", config)
	return open(t, Options{})
}

// A real API server forgets a version only after minutes of other pods' changes, so this one is scripted.
func TestAPodThatHasWaitedLongIsWatchedAndNotPolled(t *testing.T) {
	const pod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "old", "resourceVersion": "5"}, "status": {"phase": "%s"}}`
	var expired atomic.Int32
	e := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Has("watch") && query.Get("resourceVersion") == "900":
			fmt.Fprintf(w, `{"type": "MODIFIED", "object": `+pod+`}`, core.PodRunning)
		case query.Has("watch"):
			expired.Add(1)
			fmt.Fprint(w, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "reason": "Expired", "code": 410}}`)
		case filepath.Base(r.URL.Path) == "old":
			fmt.Fprintf(w, pod, core.PodPending)
		case query.Get("fieldSelector") == "metadata.name=old":
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "900"}, "items": [`+pod+`]}`,
				core.PodPending)
		default:
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList"}`)
		}
	})

	running := func(pod *core.Pod) (bool, error) {
		if expired.Load() > 0 {
			return false, fmt.Errorf("it was watched from its own version, %s, which has expired", pod.ResourceVersion)
		}
		return pod.Status.Phase == core.PodRunning, nil
	}
	require.NoError(t, e.watchUntil(t.Context(), "old", func(string) {}, running))
	if err := e.watchUntil(t.Context(), "gone", func(string) {}, running); !apierrors.IsNotFound(err) {
		t.Errorf("a pod that is gone gave %v", err)
	}
}
