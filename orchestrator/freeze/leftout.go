package freeze

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// This file keeps a task that turns out not to run from stopping its data set. A lock gets only a fixed reason for that,
// since an error's own text can hold a path of the host or quote a solution.

// buildImages builds the lock's images. With mayLeaveOut, it leaves out the data set's tasks whose image cannot be built.
func (f *Frozen) buildImages(ctx context.Context, mayLeaveOut bool, options Options) error {
	failures := map[string]failure{}
	images := lockimage.Options{Arch: options.Arch, Engine: options.Engine, Fresh: options.Fresh, Log: options.Log}
	images.Tolerate = func(tasks []string, err error) bool {
		needed := func(task string) bool { return !f.Protocol.CanLeaveOut(task) }
		if !mayLeaveOut || !errors.As(err, new(build.BaseError)) || len(tasks) == 0 || slices.ContainsFunc(tasks, needed) {
			return false
		}
		for _, task := range tasks {
			failures[task] = failure{"its image could not be built", fmt.Errorf("task %s: %w", task, err)}
		}
		return true
	}
	if err := lockimage.Build(ctx, f.Lock, f.Source, f.lockToKeep(options.Update), images); err != nil {
		return err
	}
	return f.leaveOut(failures, options)
}

// leaveOutUnfit runs the controls of a data set's tasks, and leaves out those that fail them. A run finds the results in the cache.
// Where no engine can run the images, the controls are left to the run, which then refuses such a task.
func (f *Frozen) leaveOutUnfit(ctx context.Context, options Options) error {
	var trials []traces.Planned
	for _, planned := range f.Lock.Plan {
		if f.Protocol.CanLeaveOut(planned.Task) {
			trials = append(trials, traces.Planned(planned))
		}
	}
	controls := trial.PlanControls(f.Lock, trials, trial.ChecksOf)
	if len(controls) == 0 || options.Engine == nil {
		return nil
	}
	containers, err := options.OpenContainers(ctx)
	if err != nil || containers.Info.Arch != f.Lock.Arch {
		options.Log.Printf("warning: no engine here runs the data set's images, so a task that fails its controls is not left out")
		return ctx.Err()
	}
	if err := containers.LoadImages(ctx, f.Lock, f.Source); err != nil {
		return err
	}
	// A task's tests can need several CPUs, and one that timed out beside others would be left out.
	unfit, err := controls.Unfit(ctx, containers, f.Source, runtime.NumCPU()/4)
	if err != nil {
		return err
	}
	failures := map[string]failure{}
	for task, err := range unfit {
		failures[task] = failure{"its tests failed their controls", err}
	}
	return f.leaveOut(failures, options)
}

// failure is why a task cannot run: as the lock says it, and in full.
type failure struct {
	reason string
	err    error
}

func (f *Frozen) leaveOut(failures map[string]failure, options Options) error {
	if len(failures) == 0 {
		return nil
	}
	reasons := map[string]string{}
	for _, task := range slices.Sorted(maps.Keys(failures)) {
		reasons[task] = failures[task].reason
		options.Log.Printf("cannot run: %v", failures[task].err)
	}
	if len(failures) == len(f.Lock.Protocol.Tasks) {
		return fmt.Errorf("no task can run: %w", failures[f.Lock.Protocol.Tasks[0].Name].err)
	}
	f.Lock.LeaveOut(reasons)
	options.Log.Printf("warning: %s left out for those reasons; `belljar freeze --update %s` tries again",
		format.Plural(len(failures), "more task"), f.Protocol.Path())
	return f.checkAfterLeavingOut()
}

// keepLeftOut leaves out again what an earlier lock left out, unless it has changed. The lock may be nil.
func (f *Frozen) keepLeftOut(earlier *protocol.Lock) error {
	if earlier == nil {
		return nil
	}
	reasons := f.Lock.StillLeftOut(earlier)
	if len(reasons) == 0 || len(reasons) == len(f.Protocol.Tasks) {
		return nil
	}
	f.Lock.LeaveOut(reasons)
	return f.checkAfterLeavingOut()
}

// checkAfterLeavingOut brings the protocol into line with its lock, and refuses a decision that needs a task which is gone.
func (f *Frozen) checkAfterLeavingOut() error {
	*f.Protocol = f.Lock.Protocol
	lockimage.DropUnused(f.Lock)
	for task := range f.Protocol.LeftOut.All() {
		delete(f.Lock.Recordings, task)
	}
	return fault.Join(scoring.Validate(f.Lock, f.Source))
}

// leftOutWarning counts the tasks that are left out, or is nil.
func (f *Frozen) leftOutWarning() []string {
	left := f.Protocol.LeftOut.Names()
	if len(left) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("left out, as they cannot run: %d of %d tasks (%s); `belljar tasks %s` gives the reasons",
		len(left), len(left)+len(f.Protocol.Tasks), fault.FirstFew(left, 3), f.Protocol.Path())}
}
