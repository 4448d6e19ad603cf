package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

const (
	// recheckInterval is how often a pod that does not change is looked at again.
	recheckInterval = 10 * time.Second
	// setUpPatience is how long a node can go on failing to set a pod up. A new node's network often needs a few seconds.
	setUpPatience = 3 * recheckInterval
)

// The reasons of the kubelet's events about a pod.
var (
	// setUpFailures are retried for ever, and show nowhere but in events.
	setUpFailures = []string{"FailedCreatePodSandBox", "NetworkNotReady", "FailedMount"}
	// afterSetUp come only once the pod has its network and volumes.
	afterSetUp = []string{"Pulling", "Pulled", "Created", "Started"}
)

// nodeError says that a node cannot set a pod up. Another node may be able to.
type nodeError struct{ node, reason string }

func (e nodeError) Error() string {
	return fmt.Sprintf("node %s cannot set up the pod: %s: see `kubectl describe node %[1]s`", e.node, e.reason)
}

// setUpFailure gives the latest reason why a pod's set-up has failed, or nothing if it has not or has since succeeded.
func setUpFailure(events []core.Event) string {
	var latest core.Event
	for _, event := range events {
		if slices.Contains(afterSetUp, event.Reason) {
			return ""
		}
		if slices.Contains(setUpFailures, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest.Message
}

// setUpWatch follows the events of one pod that has a node and is slow to start.
type setUpWatch struct {
	engine       *Engine
	failingSince time.Time
}

// check gives a nodeError once the set-up has failed for long enough, and until then any reason that it knows for the wait.
func (w *setUpWatch) check(ctx context.Context, pod *core.Pod) (reason string, err error) {
	var events core.EventList
	request := w.engine.api.Get().Namespace(pod.Namespace).Resource("events").Param("fieldSelector", "involvedObject.uid="+string(pod.UID))
	err = request.Timeout(containerspec.CallTimeout).Do(ctx).Into(&events)
	if apierrors.IsForbidden(err) {
		return "node " + pod.Spec.NodeName + " is slow to start the pod: apply deploy/rbac.yaml again, so that belljar may read why", nil
	}
	failure := setUpFailure(events.Items) // After any other error there are no events, and the next check tries again.
	switch {
	case failure == "":
		w.failingSince = time.Time{}
		return "", nil
	case w.failingSince.IsZero():
		w.failingSince = time.Now()
	case time.Since(w.failingSince) >= w.engine.setUpPatience:
		return "", nodeError{pod.Spec.NodeName, failure}
	}
	return "node " + pod.Spec.NodeName + " has failed to set up the pod, and is trying again", nil
}

// workingNodes holds the nodes on which the latest pod of this engine started.
type workingNodes struct{ names sync.Map }

func (w *workingNodes) any() (found bool) {
	for range w.names.Range {
		return true
	}
	return false
}

// avoid keeps a pod off the nodes that failed to set up those that it replaces.
func avoid(pod *core.Pod, failed []nodeError) {
	if failed == nil {
		return
	}
	var term core.NodeSelectorTerm
	for _, failure := range failed {
		term.MatchFields = append(term.MatchFields,
			core.NodeSelectorRequirement{Key: "metadata.name", Operator: core.NodeSelectorOpNotIn, Values: []string{failure.node}})
	}
	required := &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{term}}
	pod.Spec.Affinity = &core.Affinity{NodeAffinity: &core.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}
