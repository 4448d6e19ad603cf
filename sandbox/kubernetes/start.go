package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/wire"
)

const (
	// maxPodsPerStart is how many pods Start tries if the cluster removes them before they are used.
	maxPodsPerStart = 5
	// maxAPIOutage is how long the API server can be out of reach before a start fails.
	maxAPIOutage = 5 * time.Minute
	// nodeAckTimeout is how long a node can take to acknowledge a pod.
	nodeAckTimeout = 2 * time.Minute
	// podStartTimeout is how long a node can take to start a pod, including the pull of its image.
	podStartTimeout = 30 * time.Minute
)

var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ImageInspectError", "RegistryUnavailable"}

// errPodLost says that a pod was lost before anything ran in it, so it is safe to start another.
var errPodLost = errors.New("the cluster took the pod away before it was used")

// errNotExempt says that a pod's supervisor would not outlive a subject that reaches the memory limit.
var errNotExempt = errors.New("its node kills a whole container at the memory limit")

// Start runs the supervisor in a new pod. It waits for as long as the cluster has no room, and tells
// spec.Waiting why.
func (e *Engine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.Load(ctx, spec.Image); err != nil {
		return nil, err
	}
	var last string
	waiting := func(reason string) {
		if reason != last && reason != "" && spec.Waiting != nil {
			spec.Waiting(reason)
		}
		last = reason
	}
	var failed []nodeError
	for try := 1; ; try++ {
		pod, err := e.podFor(spec, info.Arch)
		if err != nil {
			return nil, err
		}
		avoid(pod, failed)
		container, err := e.launch(ctx, pod, failed, waiting)
		if err == nil {
			return container, nil
		}
		_ = e.remove(context.WithoutCancel(ctx), pod.Name) // If this fails, a later Sweep removes it.
		replace := errors.Is(err, errPodLost)
		if failure, ok := errors.AsType[nodeError](err); ok && !slices.Contains(failed, failure) {
			e.working.names.Delete(failure.node)
			failed, replace = append(failed, failure), true
		} else if errors.Is(err, errNotExempt) && !asksToBeExempt(pod) {
			e.killsWholeContainers.Store(true)
			continue
		}
		if !replace || try >= maxPodsPerStart || ctx.Err() != nil {
			return nil, fmt.Errorf("start pod %s/%s: %w", e.options.Namespace, pod.Name, e.withRemedy(err))
		}
		waiting(err.Error())
	}
}

func asksToBeExempt(pod *core.Pod) bool {
	return slices.Contains(pod.Spec.InitContainers[0].SecurityContext.Capabilities.Add, exemptCapability)
}

// launch creates a pod and connects to it. failed lists the nodes that could not set up the pods that it replaces.
func (e *Engine) launch(ctx context.Context, pod *core.Pod, failed []nodeError, waiting func(string)) (sandbox.Container, error) {
	if err := e.create(ctx, pod, waiting); err != nil {
		return nil, err
	}
	var scheduled time.Time
	setUp := setUpWatch{engine: e}
	err := e.watchUntil(ctx, pod.Name, waiting, func(pod *core.Pod) (bool, error) {
		if pod.Spec.NodeName == "" || scheduled.IsZero() {
			scheduled = time.Now()
		}
		running, reason, err := startState(pod, time.Since(scheduled))
		switch {
		case err != nil:
		case running:
			e.working.names.Store(pod.Spec.NodeName, true)
		case pod.Spec.NodeName == "" && reason != "" && failed != nil && !e.working.any():
			err = failed[len(failed)-1] // No other node has room, and none is known that would be worth waiting for.
		case time.Since(scheduled) >= e.recheckInterval/2:
			var known string
			known, err = setUp.check(ctx, pod)
			reason = cmp.Or(known, reason)
		}
		waiting(reason)
		return running, err
	})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w: it was deleted", errPodLost)
	}
	if err != nil {
		return nil, err
	}
	return e.attach(ctx, pod.Name)
}

// create creates the pod, and retries while the cluster is full or unreachable. That is safe because the pod's name is fixed.
func (e *Engine) create(ctx context.Context, pod *core.Pod, waiting func(string)) error {
	for began, lastAnswer := time.Now(), time.Now(); ; {
		// The call is not cancelled: a cancelled one could still create its pod after the caller has removed it.
		err := e.pods("POST").Body(pod).Timeout(containerspec.CallTimeout).Do(context.WithoutCancel(ctx)).Error()
		switch {
		case err == nil || apierrors.IsAlreadyExists(err):
			return nil
		case isForbiddenFor(err, "exceeded quota") || isForbiddenFor(err, "status unknown for quota"):
			_, reason, _ := strings.Cut(err.Error(), "is forbidden: ")
			waiting(reason)
			lastAnswer = time.Now()
		case isForbiddenFor(err, "error looking up service account") && time.Since(began) < containerspec.CallTimeout:
			waiting("the namespace has no default service account yet")
		case isTransient(err) && time.Since(lastAnswer) < maxAPIOutage:
			waiting("the API server is not taking pods: " + strings.ReplaceAll(err.Error(), pod.Name, "the pod"))
		default:
			return err
		}
		if err := backOff(ctx, time.Since(began)); err != nil {
			return err
		}
	}
}

func isForbiddenFor(err error, reason string) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), reason)
}

// isTransient says whether a call may succeed if it is made again.
func isTransient(err error) bool {
	var answer apierrors.APIStatus
	return !errors.As(err, &answer) || answer.Status().Code >= 500 || apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err)
}

// backOff sleeps longer the longer the wait has been, with jitter so that many pods do not retry at once.
func backOff(ctx context.Context, waited time.Duration) error {
	span := min(100*time.Millisecond+waited/8, 3*time.Second)
	select {
	case <-time.After(span + rand.N(span)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func hasEnded(pod *core.Pod) bool {
	return pod.Status.Phase == core.PodSucceeded || pod.Status.Phase == core.PodFailed
}

// evictionReason says why the cluster is ending a pod, or is empty if it is not.
func evictionReason(pod *core.Pod) string {
	if pod.DeletionTimestamp == nil && (!hasEnded(pod) || pod.Status.Reason == "") {
		return ""
	}
	return strings.TrimSpace(cmp.Or(pod.Status.Reason, "it is being deleted") + " " + pod.Status.Message)
}

// startState says whether a starting pod's supervisor runs, and if not, why it waits.
// scheduled is how long ago the pod was given a node.
func startState(pod *core.Pod, scheduled time.Duration) (running bool, reason string, err error) {
	if why := evictionReason(pod); why != "" {
		return false, "", fmt.Errorf("%w: %s", errPodLost, why)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		main, node := container.Name == mainContainer, pod.Spec.NodeName
		switch state := container.State; {
		case state.Running != nil && main:
			return true, "", nil
		case state.Terminated != nil && !main && state.Terminated.ExitCode == wire.ExitNotExempt:
			return false, "", fmt.Errorf("%w, and the supervisor cannot exempt itself: set singleProcessOOMKill on the kubelet of %s",
				errNotExempt, node)
		case state.Terminated != nil && (main || state.Terminated.ExitCode != 0):
			return false, "", fmt.Errorf("its container %s ended with code %d: %s", container.Name, state.Terminated.ExitCode,
				strings.TrimSpace(cmp.Or(state.Terminated.Message, state.Terminated.Reason)))
		case state.Waiting == nil:
		case state.Waiting.Reason == "ErrImageNeverPull":
			return false, "", fmt.Errorf("node %s does not have the image %s: name a registry with --registry, "+
				"or import what `belljar image export` writes on every node", node, container.Image)
		case strings.Contains(state.Waiting.Message, "pull QPS exceeded"):
			return false, "node " + node + " is pulling too many images at once", nil
		case slices.Contains(pullFailures, state.Waiting.Reason):
			return false, "", fmt.Errorf("node %s cannot pull the image: %s: check that nodes reach the --registry, "+
				"and give a --pull-secret if it wants one", node, cmp.Or(state.Waiting.Message, state.Waiting.Reason))
		case strings.HasSuffix(state.Waiting.Reason, "Error"):
			return false, "", fmt.Errorf("node %s cannot run its container %s: %s",
				node, container.Name, cmp.Or(state.Waiting.Message, state.Waiting.Reason))
		}
	}
	switch {
	case hasEnded(pod):
		return false, "", fmt.Errorf("%w: it ended on node %s", errPodLost, pod.Spec.NodeName)
	case pod.Spec.NodeName == "":
		for _, condition := range pod.Status.Conditions {
			if condition.Type == core.PodScheduled && condition.Status == core.ConditionFalse {
				reason, _, _ = strings.Cut(condition.Message, " preemption:")
			}
		}
	case pod.Status.StartTime == nil && scheduled > nodeAckTimeout:
		return false, "", fmt.Errorf("%w: node %s does not answer", errPodLost, pod.Spec.NodeName)
	case scheduled > podStartTimeout:
		return false, "", fmt.Errorf("node %s has not started it in %v: see why with `kubectl events`", pod.Spec.NodeName, podStartTimeout)
	case scheduled > 20*time.Second:
		reason = "node " + pod.Spec.NodeName + " is still pulling the image or preparing the pod"
	}
	return false, reason, nil
}
