package freeze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/belljar/belljar/gateway/egress"
	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/orchestrator/trial/netaccess"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/network"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// recordings is where recorded responses are kept. They are no cache, since a host may never give them again.
func recordings() (egress.Folder, error) {
	state, err := home.State()
	return egress.Folder(filepath.Join(state, "recordings")), err
}

// addRecordings makes the recorded responses a part of the protocol's source.
func (f *Frozen) addRecordings() error {
	if f.Protocol.Network == nil {
		return nil
	}
	folder, err := recordings()
	f.Source = protocol.Sources{folder, f.Source}
	return err
}

// record gives each task its recording: that of the earlier lock if nothing that decides it has changed, and else a new one.
func (f *Frozen) record(ctx context.Context, mayLeaveOut bool, options Options) error {
	config, earlier := f.Protocol.Network, f.lockToKeep(options.Update)
	if config == nil || len(config.Record) == 0 {
		return nil
	}
	if earlier == nil {
		earlier = &protocol.Lock{}
	}
	// The hash also holds belljar's own rules, and a new release must not change a lock.
	unchanged := len(f.Drift) == 0 &&
		maps.EqualFunc(f.Lock.Images, earlier.Images, func(a, b protocol.ImagePin) bool { return a.Digest == b.Digest })
	kept, inputs := map[string]network.Recording{}, map[string]string{}
	controls := trial.ControlsToRecord(f.Lock)
	for task, planned := range controls {
		recording, recorded := earlier.Recordings[task]
		if hash := planned.InputsHash(); recorded && (unchanged || recording.Inputs == hash) {
			kept[task] = recording
		} else {
			inputs[task] = hash
		}
	}
	f.Lock.Recordings = kept
	if options.SkipScan { // Such a command needs only the images, and the next freeze or run records the rest.
		return nil
	}
	if _, err := f.recordedSize(); err != nil {
		return fmt.Errorf("%w; copy the folder `recordings` of belljar's state from the machine that froze it, run a bundle, "+
			"or record anew with `belljar freeze --update %s`", err, f.Protocol.Path())
	}
	if len(inputs) == 0 {
		return nil
	}
	if err := f.recordTasks(ctx, mayLeaveOut, options, controls, inputs); err != nil {
		return err
	}
	size, err := f.recordedSize()
	options.Log.Printf("The recording holds %s.", size)
	return err
}

// recordTasks runs the solution and the checks of each task that inputs names.
func (f *Frozen) recordTasks(
	ctx context.Context, mayLeaveOut bool, options Options, controls map[string]trial.Controls, inputs map[string]string,
) error {
	config := f.Protocol.Network
	containers, err := options.OpenContainers(ctx)
	if err != nil {
		return fmt.Errorf("network.record needs a container engine, to run each task's solution and checks: %w", err)
	}
	defer containers.Wait()
	if err := containers.LoadImages(ctx, f.Lock, f.Source); err != nil {
		return err
	}
	folder, err := recordings()
	if err != nil {
		return err
	}
	pins, tasks := egress.NewPins(ctx, folder), slices.Sorted(maps.Keys(inputs))
	recorded, unanswered := make([]network.Recording, len(tasks)), make([]string, len(tasks))
	unfit := make([]error, len(tasks)) // why a task of a data set is left out
	var group errgroup.Group
	group.SetLimit(max(runtime.NumCPU()/4, 1)) // A task's tests can need several CPUs.
	for i, task := range tasks {
		group.Go(func() error {
			if folder.Resume(inputs[task], &recorded[i]) {
				return nil
			}
			options.Log.Printf("Recording what the solution and checks of %s fetch (%d of %d).", task, i+1, len(tasks))
			take := netaccess.NewTake(pins, folder)
			missed, err := controls[task].Fetch(ctx, containers, f.Source, take)
			if err == nil {
				recorded[i], err = take.Recording(config)
			}
			optional := mayLeaveOut && f.Protocol.CanLeaveOut(task)
			if err = cmp.Or(ctx.Err(), err); err != nil {
				unfit[i] = fmt.Errorf("recording the task %s: %w", task, err)
				if optional && containers.CanStart(ctx, f.Lock.Setup(task, f.Protocol.Arms[0].Name)) {
					return nil
				}
				return unfit[i]
			}
			if named := missed.To(config.Record); len(named) > 0 && optional {
				unfit[i] = fmt.Errorf("task %s got no answer for %s", task, named)
				return nil
			} else if len(named) > 0 {
				unanswered[i] = fmt.Sprintf("\n  task %s: %s", task, named)
				return nil
			} else if len(missed) > 0 {
				options.Log.Printf("warning: task %s asked in vain for %s", task, missed)
			}
			recorded[i].Inputs = inputs[task]
			return folder.SaveProgress(recorded[i])
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if lacking := strings.Join(unanswered, ""); lacking != "" {
		return fmt.Errorf("the recording would lack responses, so no lock was written:%s\n"+
			"Freeze again if that may pass, which records only these tasks. "+
			"Otherwise give the host a mirror, take it out of network.record, or leave the task out", lacking)
	}
	failures := map[string]failure{}
	for i, task := range tasks {
		f.Lock.Recordings[task], err = recorded[i], errors.Join(err, folder.ForgetProgress(inputs[task]))
		if unfit[i] != nil {
			failures[task] = failure{"its downloads could not be recorded", unfit[i]}
		}
	}
	return errors.Join(err, f.leaveOut(failures, options))
}

// recordedSize describes how much the lock's recordings hold. An error says that this machine lacks some of it.
func (f *Frozen) recordedSize() (string, error) {
	inputs, err := f.Lock.RecordedInputs(f.Source)
	var files int
	var size int64
	for _, input := range inputs {
		var content io.Closer
		if content, err = f.Source.Open(input.SHA256); err != nil {
			return "", fmt.Errorf("%s pins a recording that is not on this machine (%.100s)", f.Protocol.LockPath(), input.Name)
		}
		if err = content.Close(); err == nil && strings.HasPrefix(input.Name, traces.RecordingInputs+"/") {
			files, size = files+1, size+input.Size
		}
	}
	return fmt.Sprintf("%s, %.1f MiB in all", format.Plural(files, "distinct response"), float64(size)/(1<<20)), err
}
