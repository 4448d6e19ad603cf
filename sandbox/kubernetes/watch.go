package kubernetes

import (
	"context"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// watchUntil calls visit on each change of a pod, and about every recheckInterval, until visit returns true or an error.
func (e *Engine) watchUntil(ctx context.Context, name string, waiting func(string), visit func(*core.Pod) (bool, error)) error {
	selector := "metadata.name=" + name
	for began, lastAnswer := time.Now(), time.Now(); ; {
		// A list returns the cluster's current resource version. The pod's own can be too old to watch from.
		var listed core.PodList
		if err := e.pods("GET").Param("fieldSelector", selector).Timeout(containerspec.CallTimeout).Do(ctx).Into(&listed); err == nil {
			if len(listed.Items) == 0 {
				return apierrors.NewNotFound(core.Resource("pods"), name)
			}
			if done, err := visit(&listed.Items[0]); done || err != nil {
				return err
			}
			if done, err := e.watch(ctx, selector, listed.ResourceVersion, visit); done || err != nil {
				return err
			}
			lastAnswer = time.Now()
		} else if ctx.Err() == nil {
			if !isTransient(err) || time.Since(lastAnswer) > maxAPIOutage {
				return err
			}
			waiting("the API server does not answer")
		}
		if err := backOff(ctx, time.Since(began)); err != nil {
			return err
		}
	}
}

// watch calls visit on a pod's changes for recheckInterval. It ignores its own failures, because watchUntil lists the pod again.
func (e *Engine) watch(ctx context.Context, selector, version string, visit func(*core.Pod) (bool, error)) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, e.recheckInterval)
	defer cancel()
	request := e.pods("GET").Param("watch", "true").Param("fieldSelector", selector).Param("resourceVersion", version)
	changes, err := request.Watch(ctx)
	if err != nil {
		return false, nil
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		pod, ok := change.Object.(*core.Pod)
		if !ok || change.Type == watch.Deleted {
			break
		}
		if done, err := visit(pod); done || err != nil {
			return done, err
		}
	}
	return false, nil
}
