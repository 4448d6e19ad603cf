package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/repeat"
)

const (
	// containersAhead is how many containers are started for trials that are still waiting their turn.
	containersAhead = 4
	// maxFailedStarts is how many containers in a row may fail to start before the engine is given up.
	maxFailedStarts = 3
)

var errDrained = errors.New("dispatch was stopped by a signal")

// job is a trial on its way to dispatch.
type job struct {
	traces.Planned
	attempt int
	kind    repeat.Kind // empty in a new run

	opened chan struct{} // nil until its container is asked for, and closed once box or err is set
	box    *sandbox.Box
	err    error
}

// dispatch runs the jobs in order, as many at once as is allowed, and returns when all that it
// started have ended. An error says why it left some undispatched.
func (b *batch) dispatch(ctx context.Context, queue []*job) (stop error) {
	startCtx, cancelStarts := context.WithCancel(ctx)
	defer cancelStarts()
	type ending struct {
		job *job
		err error
	}
	ended, drain := make(chan ending), b.options.Drain
	busy := map[string]bool{} // the arms whose state is in use
	running, failedStarts := 0, 0
	var skipped []*job
	// Until the first container is up, only one more is started, since more would hold up the first trial.
	ahead, firstOpened := 1, (<-chan struct{})(nil)
	for {
		for stop == nil && running < b.options.Parallel {
			i := slices.IndexFunc(queue, func(j *job) bool { return !busy[j.Arm] })
			if i < 0 {
				break
			}
			stop = b.mayDispatch(ctx)
			if stop != nil {
				break
			}
			next := queue[i]
			copy(queue[1:], queue[:i])
			queue = queue[1:]
			busy[next.Arm] = len(b.lock.Setup(next.Task, next.Arm).Persist) > 0
			running++
			slog.Debug("dispatch", "trial", next.ID, "running", running, "waiting", len(queue))
			b.startContainer(startCtx, next)
			if ahead == 1 && firstOpened == nil {
				firstOpened = next.opened
			}
			go func() { ended <- ending{next, b.runJob(ctx, startCtx, next)} }()
		}
		if stop != nil {
			slog.Debug("dispatch.stopped", "running", running, "waiting", len(queue))
			cancelStarts()
		} else if !b.containers.Info.Queues {
			for _, next := range queue[:min(len(queue), ahead)] {
				b.startContainer(startCtx, next)
			}
		}
		if running == 0 {
			break
		}
		select {
		case <-firstOpened:
			ahead, firstOpened = containersAhead, nil
		case <-drain:
			drain, stop = nil, cmp.Or(stop, errDrained)
		case e := <-ended:
			running--
			busy[e.job.Arm] = false
			failedStarts++
			if e.job.err == nil {
				failedStarts = 0
			}
			stop = cmp.Or(stop, e.err, b.applyStoppingRuleIfDue())
			var unneeded []*job
			queue, unneeded = b.needed(queue)
			skipped = append(skipped, unneeded...)
			if stop == nil && failedStarts >= maxFailedStarts && len(queue) > 0 {
				stop = fmt.Errorf("%d containers in a row did not start: %w", failedStarts, e.job.err)
			}
		}
	}
	for _, left := range append(skipped, queue...) {
		if left.opened != nil {
			<-left.opened
			b.containers.Discard(left.box)
		}
	}
	return stop
}

func (b *batch) mayDispatch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return trial.ErrInterrupted
	case <-b.options.Drain:
		return errDrained
	default:
		return cmp.Or(b.gateways.Err(), b.writer.Room())
	}
}

// startContainer starts a job's container in the background, unless that is under way.
func (b *batch) startContainer(ctx context.Context, j *job) {
	if j.opened != nil {
		return
	}
	j.opened = make(chan struct{})
	go func() {
		defer close(j.opened)
		if j.kind != repeat.ChecksOnly {
			j.box, j.err = b.containers.OpenSubject(ctx, b.lock.Setup(j.Task, j.Arm), j.ID)
		}
	}()
}

// runJob runs one attempt. A job whose container is not there when dispatch stops stays pending.
func (b *batch) runJob(ctx, startCtx context.Context, j *job) error {
	<-j.opened
	defer func() { j.box = nil }() // The queue keeps the job, which must not keep the stream's buffers.
	if j.box != nil {
		select {
		case <-j.box.Done(): // It was lost while it waited, before anything ran in it.
			b.containers.Discard(j.box)
			j.box, j.err = b.containers.OpenSubject(startCtx, b.lock.Setup(j.Task, j.Arm), j.ID)
		default:
		}
	}
	if err := cmp.Or(b.mayDispatch(ctx), startCtx.Err()); err != nil {
		b.containers.Discard(j.box)
		return err
	}
	start := trial.Start{
		Planned: j.Planned, Attempt: j.attempt, Box: j.box, BoxErr: j.err, Gateways: b.gateways, ChecksOnly: j.kind == repeat.ChecksOnly,
	}
	var err error
	if run := b.writer.Run(); j.kind == repeat.Continue || j.kind == repeat.ChecksOnly {
		start.Earlier, err = repeat.Load(run, j.ID, run.Attempts(j.ID))
	} else {
		start.State, start.Cold, err = b.runner.ArmState(j.Planned)
	}
	if err != nil {
		b.containers.Discard(j.box)
		return err
	}
	ended, err := b.runner.Run(ctx, start)
	if err != nil {
		return fmt.Errorf("recording %s: %w", j.ID, err)
	}
	b.options.emit(Event{Trial: &ended})
	b.compareCost(ended)
	return nil
}
