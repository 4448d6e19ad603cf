package kubernetes

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/conformance"
	"github.com/belljar/belljar/sandbox/sandboxtest"
)

var repository = registryHost + "/team/trials"

func TestInClusterConformance(t *testing.T) {
	inCluster(t)
	e := open(t, Options{Registry: repository})
	sandboxtest.Conformance(t, e, func(context.Context) (all []sandboxtest.Listed, err error) {
		for _, pod := range list(t, e) {
			all = append(all, sandboxtest.Listed{Labels: pod.Annotations, Running: !hasEnded(&pod)})
		}
		return all, nil
	}, "pids")
}

func runScript(ctx context.Context, box *sandbox.Box, script string) (string, error) {
	var out strings.Builder
	process, err := box.Start(ctx, sandbox.Command{Argv: []string{"sh", "-c", script}, Stdout: &out})
	if err == nil {
		_, err = process.Wait()
	}
	return out.String(), err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestInClusterAnImageOnANodeAndEveryOption(t *testing.T) {
	inCluster(t)
	t.Parallel()
	image := sandboxtest.Image(t, conformance.File{Path: "only-on-node-2", Mode: 0o644})
	var archive bytes.Buffer
	require.NoError(t, image.Archive(&archive))
	load := exec.Command("ctr", "--address", clusterDir+"/node-2/containerd.sock", "--namespace", "k8s.io", "images", "import", "-")
	load.Stdin = &archive
	require.NoError(t, load.Run())
	require.NoError(t, os.CopyFS(clusterDir+"/node-2/kubelet/seccomp", os.DirFS("../../deploy")))
	kubectl(t, `{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}`,
		"apply", "-f", "-")

	options := Options{
		Namespace: namespace(t, "options", "privileged"), NodeSelector: map[string]string{core.LabelHostname: "node-1"},
		Tolerations: []string{"trials=only:NoSchedule"}, RuntimeClass: "plain", PullSecrets: []string{"pull"},
		SeccompProfile: "seccomp.json",
	}
	_, err := open(t, options).Start(t.Context(), sandbox.Spec{Image: image})
	wantError(t, err, "node node-1 does not have the image", "--registry")

	options.NodeSelector = map[string]string{core.LabelHostname: "node-2"}
	e := open(t, options)
	box, err := sandbox.Open(t.Context(), e, sandbox.Spec{Image: image})
	require.NoError(t, err)
	defer box.Close()
	pods := list(t, e)
	if len(pods) != 1 {
		t.Fatalf("%d pods", len(pods))
	}
	s := pods[0].Spec
	if s.NodeName != "node-2" || *s.RuntimeClassName != "plain" ||
		s.ImagePullSecrets[0].Name != "pull" || s.Tolerations[0].Value != "only" {
		t.Errorf("the pod is %+v", s)
	}

	secret := rand.Text()
	if out, err := runScript(t.Context(), box, "cat /only-on-node-2 && printf "+secret); out != secret {
		t.Fatal(out, err)
	}
	logs := 0
	require.NoError(t, filepath.WalkDir(clusterDir+"/node-2/pod-logs", func(path string, entry fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(path); err == nil && strings.Contains(path, pods[0].Name) {
			logs++
			if len(text) > 0 {
				t.Errorf("the node's log %s holds %q", path, text)
			}
		}
		return nil
	}))
	if logs == 0 {
		t.Error("no log was looked at")
	}
}

func TestInClusterAPodTakesOneStreamAndIsNotRunAgain(t *testing.T) {
	inCluster(t)
	t.Parallel()
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "once", "privileged")})
	spec := sandbox.Spec{Image: sandboxtest.Image(t)}
	box, err := sandbox.Open(t.Context(), e, spec)
	require.NoError(t, err)
	defer box.Close()
	name := list(t, e)[0].Name
	second, err := e.attach(t.Context(), name)
	require.NoError(t, err)
	_, err = io.ReadAll(second)
	wantError(t, err, "this container has been used")
	process, err := box.Start(t.Context(), sandbox.Command{Argv: []string{"sleep", "600"}})
	require.NoError(t, err)
	kubectl(t, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+name+`"}}`,
		"create", "--raw", "/api/v1/namespaces/once/pods/"+name+"/eviction", "-f", "-")
	if _, err := process.Wait(); !errors.Is(err, sandbox.ErrCut) {
		t.Errorf("an eviction gave %v", err)
	}
	require.NoError(t, box.Close())
	wantNoPods(t, e)
}

func TestInClusterARootSubjectThatKillsEveryProcessIsToBlame(t *testing.T) {
	inCluster(t)
	t.Parallel()
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "root", "privileged")})
	box, err := sandbox.Open(t.Context(), e, sandbox.Spec{Image: sandboxtest.Image(t), WritableRoot: true})
	require.NoError(t, err)
	defer box.Close()
	process, err := box.Start(t.Context(), sandbox.Command{Argv: []string{"sh", "-c", "kill -9 -1; sleep 600"}, Root: true})
	if err == nil {
		_, err = process.Wait()
	}
	require.ErrorIs(t, err, sandbox.ErrSupervisorKilled)
}

func TestInClusterNoRoomMeansWaitingWithAReason(t *testing.T) {
	inCluster(t)
	t.Parallel()
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "quota", "privileged")})
	reasons := make(chan string, 100)
	spec := sandbox.Spec{Image: sandboxtest.Image(t), Waiting: func(reason string) { reasons <- reason }}
	start := func(ctx context.Context, reason string) <-chan error {
		done := make(chan error, 1)
		go func() {
			container, err := e.Start(ctx, spec)
			if err == nil {
				err = container.Remove(ctx)
			}
			done <- err
		}()
		for {
			select {
			case said := <-reasons:
				if strings.Contains(said, reason) {
					return done
				}
			case err := <-done:
				t.Fatalf("it did not wait for %q: %v", reason, err)
			}
		}
	}

	kubectl(t, "", "create", "quota", "few", "--namespace=quota", "--hard=pods=0")
	done := start(t.Context(), "quota: few")
	kubectl(t, "", "delete", "quota", "few", "--namespace=quota")
	require.NoError(t, <-done)

	spec.Limits.CPUs = 10000
	ctx, cancel := context.WithCancel(t.Context())
	done = start(ctx, "2 Insufficient cpu")
	// A pod that is taken away before it is used is replaced.
	first := list(t, e)[0].Name
	kubectl(t, "", "delete", "pod", first, "--namespace=quota")
	eventually(t, "another pod waits", func() bool {
		pods := list(t, e)
		return len(pods) == 1 && pods[0].Name != first
	})
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) || len(list(t, e)) > 0 {
		t.Errorf("a cancelled start gave %v and left %d pods", err, len(list(t, e)))
	}
}

func TestInClusterRefusalsNameTheirRemedy(t *testing.T) {
	inCluster(t)
	t.Parallel()
	spec := sandbox.Spec{Image: sandboxtest.Image(t)}
	_, err := open(t, Options{Namespace: "default"}).Info(t.Context())
	wantError(t, err, "deploy/rbac.yaml")
	_, err = open(t, Options{Registry: repository, Namespace: namespace(t, "strict", "baseline")}).Start(t.Context(), spec)
	wantError(t, err, "NET_ADMIN", "enforce=privileged")

	// The registry has no such repository, though belljar believes that it has pushed there.
	e := open(t, Options{Registry: registryHost + "/team/absent", Namespace: namespace(t, "pull", "privileged")})
	e.pushed.Store(spec.Image.Digest, true)
	_, err = e.Start(t.Context(), spec)
	wantError(t, err, "cannot pull the image", "--pull-secret")
	wantNoPods(t, e)
}

// unsealedEngine is an engine in a cluster that removes init containers from pods.
type unsealedEngine struct{ *Engine }

func (u unsealedEngine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	info, err := u.Info(ctx)
	pod, failed := u.podFor(spec, info.Arch)
	if err := errors.Join(err, failed, u.Load(ctx, spec.Image)); err != nil {
		return nil, err
	}
	pod.Spec.InitContainers = nil
	return u.launch(ctx, pod, nil, func(string) {})
}

func TestInClusterAPodThatIsNotSealedRunsNothing(t *testing.T) {
	inCluster(t)
	t.Parallel()
	e := open(t, Options{Registry: repository, Namespace: namespace(t, "unsealed", "privileged")})
	_, err := sandbox.Open(t.Context(), unsealedEngine{e}, sandbox.Spec{Image: sandboxtest.Image(t)})
	wantError(t, err, "eth0")
}

func TestStartState(t *testing.T) {
	waiting := func(reason, message string) core.PodStatus {
		state := core.ContainerState{Waiting: &core.ContainerStateWaiting{Reason: reason, Message: message}}
		return core.PodStatus{StartTime: new(meta.Now()), InitContainerStatuses: []core.ContainerStatus{{Name: "seal", State: state}}}
	}
	failedSeal := core.PodStatus{Phase: core.PodFailed, InitContainerStatuses: []core.ContainerStatus{
		{Name: "seal", State: core.ContainerState{Terminated: &core.ContainerStateTerminated{ExitCode: 1, Message: "take eth0 down"}}},
	}}
	for _, c := range []struct {
		status        core.PodStatus
		scheduled     time.Duration
		reason, fault string
		replaced      bool
	}{
		{status: core.PodStatus{}},
		{status: core.PodStatus{}, scheduled: time.Hour, fault: "node n does not answer", replaced: true},
		{status: core.PodStatus{Phase: core.PodFailed, Reason: "OutOfcpu"}, fault: "OutOfcpu", replaced: true},
		{status: failedSeal, fault: "take eth0 down"},
		{status: waiting("PodInitializing", ""), scheduled: time.Minute, reason: "still pulling"},
		{status: waiting("PodInitializing", ""), scheduled: time.Hour, fault: "has not started it"},
		{status: waiting("ErrImagePull", "pull QPS exceeded"), reason: "too many images"},
		{status: waiting("CreateContainerError", "no such profile"), fault: "no such profile"},
	} {
		running, reason, err := startState(&core.Pod{Spec: core.PodSpec{NodeName: "n"}, Status: c.status}, c.scheduled)
		if running || !strings.Contains(reason, c.reason) || (err != nil) != (c.fault != "") || errors.Is(err, errPodLost) != c.replaced {
			t.Errorf("%+v: got %v, %q, %v", c, running, reason, err)
		}
		if c.fault != "" {
			wantError(t, err, c.fault)
		}
	}
}

func TestBadOptionsAreRefusedBeforeAnyCall(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, options := range map[string]Options{
		"is not a toleration":   {Tolerations: []string{"a=b:Never"}},
		"KEY[=VALUE][:EFFECT]":  {Tolerations: []string{""}},
		"is not a repository":   {Registry: "registry.example.com/belljar:latest"},
		"a registry's host":     {Registry: "belljar"},
		"no Kubernetes cluster": {Tolerations: []string{"a", "example.com/a=b", "a:NoExecute"}},
	} {
		_, err := Open(options)
		wantError(t, err, want)
	}
}
