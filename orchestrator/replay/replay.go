package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/gateway"
	"github.com/belljar/belljar/gateway/egress"
	"github.com/belljar/belljar/gateway/upstream"
	"github.com/belljar/belljar/orchestrator"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// Options says what is replayed, and on what.
type Options struct {
	Engine sandbox.Runtime
	// Trials are those that may be replayed. Only their images are needed.
	Trials []traces.Planned
	// Image, if set, gives the image that stands in for that of a trial's subject.
	Image func(traces.Planned) (protocol.ImagePin, error)
	Log   orchestrator.Log
}

// Replayer runs a run's trials again, with the recorded responses in place of the model.
// It only reads the run: the new evidence goes to a temporary one. Each trial can be replayed once.
type Replayer struct {
	record  *traces.Run
	scratch string
	runner  trial.Runner // records to the temporary run in scratch
}

// Open gives the engine the trials' images, from the cache or built again from the run.
func Open(ctx context.Context, run *traces.Run, options Options) (*Replayer, error) {
	lock, err := replayLock(run, options)
	if err != nil {
		return nil, err
	}
	p := &Replayer{record: run, runner: trial.Runner{Lock: lock}}
	if p.runner.Containers, err = trial.OpenContainers(ctx, options.Engine, options.Log); err != nil {
		return nil, err
	}
	if err := p.runner.Containers.LoadImages(ctx, lock, run); err != nil {
		return nil, err
	}
	if p.runner.Controls, err = trial.RecordedControls(run); err != nil {
		return nil, err
	}
	if p.scratch, err = os.MkdirTemp("", "belljar-replay-"); err != nil {
		return nil, err
	}
	started := run.Started
	started.Plan, started.Held, started.Fork = options.Trials, nil, nil
	if p.runner.Writer, err = traces.Create(p.scratch, started, lock.Bytes(), run); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing the replay: %w", err), os.RemoveAll(p.scratch))
	}
	return p, nil
}

// replayLock is the run's lock, narrowed to the trials and with their images replaced as asked.
func replayLock(run *traces.Run, options Options) (*protocol.Lock, error) {
	lock, err := protocol.RequireLock(run)
	if err != nil {
		return nil, err
	}
	tasks, arms, replaced := map[string]bool{}, map[string]bool{}, map[string]protocol.ImagePin{}
	for _, trial := range options.Trials {
		if options.Image != nil {
			key := lock.Setup(trial.Task, trial.Arm).ImageKey
			if _, done := replaced[key]; !done {
				if replaced[key], err = options.Image(trial); err != nil {
					return nil, err
				}
			}
		}
		tasks[trial.Task], arms[trial.Arm] = true, true
	}
	maps.Copy(lock.Images, replaced)
	p := &lock.Protocol
	p.Tasks = slices.DeleteFunc(p.Tasks, func(task protocol.Item[protocol.Task]) bool { return !tasks[task.Name] })
	p.Arms = slices.DeleteFunc(p.Arms, func(arm protocol.Item[protocol.Arm]) bool { return !arms[arm.Name] })
	p.Scoring = nil
	return lock, nil
}

// Close waits until the replay's containers are gone, and removes its own evidence.
func (p *Replayer) Close() error {
	p.runner.Containers.Wait()
	return errors.Join(p.runner.Writer.Close(), os.RemoveAll(p.scratch))
}

// Replay runs a trial's latest attempt again, and compares the two. It is safe for concurrent use.
func (p *Replayer) Replay(ctx context.Context, trial string) (*Comparison, error) {
	recorded, err := derive.Trace(p.record, trial, 0)
	if err != nil {
		return nil, err
	}
	if err := p.run(ctx, p.runner, recorded, 0); err != nil {
		return nil, err
	}
	return p.compare(recorded, -1)
}

// Visit takes the container of a replay that has stopped, and the environment, folder and user of
// the agent's processes. The comparison covers all up to that point.
type Visit func(box *sandbox.Box, template sandbox.Command, soFar *Comparison) error

// End stands for a call's number, and means the end of the subject's last session.
const End = math.MaxInt

// Place says in words where a replay stops for a call's number.
func Place(call int) string {
	if call == End {
		return "at its end"
	}
	return fmt.Sprint("after call ", call)
}

// Stop replays a trial until just after a call, with 0 until its start, or until End. It then visits the container
// in which that call ran. Every process of the session has ended by then.
func (p *Replayer) Stop(ctx context.Context, trial string, call int, visit Visit) error {
	recorded, err := derive.Trace(p.record, trial, 0)
	if err != nil {
		return err
	}
	session, err := SessionOfCall(recorded, call)
	if err != nil {
		return err
	}
	// A review or gate that follows the subject's last session is not replayed, so it must not be compared.
	compared := *recorded
	compared.Sessions = slices.DeleteFunc(slices.Clone(recorded.Sessions), func(s traces.Session) bool {
		return call == End && s.Number > session
	})
	r, visited := p.runner, false
	var failed error
	r.AfterSession = func(ctx context.Context, box *sandbox.Box, ended int, template sandbox.Command) bool {
		if ended != session || ctx.Err() != nil {
			return ended >= session
		}
		var soFar *Comparison
		soFar, failed = p.compare(&compared, call)
		if failed == nil {
			visited, failed = true, visit(box, template, soFar)
		}
		return true
	}
	err = p.run(ctx, r, recorded, call)
	if visited {
		return failed
	}
	if err = cmp.Or(failed, err); err != nil {
		return err
	}
	soFar, err := p.compare(&compared, call)
	if err != nil {
		return err
	}
	return &UnreachedError{Call: call, Comparison: soFar}
}

// UnreachedError says that a replay diverged from the record before the session of a call.
type UnreachedError struct {
	Call       int
	Comparison *Comparison
}

func (e *UnreachedError) Error() string {
	return fmt.Sprintf("the replay ended too early to show %s %s: try an earlier call with --at-call", e.Comparison.Trial, Place(e.Call))
}

// SessionOfCall gives the number of the session in which a call ran, 0 for call 0, and the subject's last for End.
func SessionOfCall(trace *traces.Trace, number int) (int, error) {
	if number == End {
		return lastSubjectSession(trace), nil
	}
	last := 0
	for _, step := range trace.Steps {
		if step.Call != nil && step.Call.Number == number && number > 0 {
			return step.Session, nil
		} else if step.Call != nil {
			last = max(last, step.Call.Number)
		}
	}
	if number != 0 {
		return 0, fmt.Errorf("%s has no call %d: give a number from 0, its start, to %d", trace.ID, number, last)
	}
	return 0, nil
}

func lastSubjectSession(trace *traces.Trace) int {
	for _, session := range slices.Backward(trace.Sessions) {
		if session.Started.Role == traces.RoleSubject {
			return session.Number
		}
	}
	return 0
}

func (p *Replayer) run(ctx context.Context, r trial.Runner, recorded *traces.Trace, stopAfter int) error {
	starts, err := traces.All[traces.AttemptStarted](p.record, traces.Scope{Trial: recorded.ID, Attempt: recorded.Attempt})
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		return fmt.Errorf("%s is %s, so there is nothing to replay", recorded.ID, recorded.Status)
	}
	start := starts[0].Payload
	if err := p.copyContents(start.State); err != nil {
		return fmt.Errorf("the state that %s started from: %w", recorded.ID, err)
	}
	gateways := gateway.Replay(upstream.Recording{
		Trace: recorded, Load: p.record.Bytes, StopAfter: stopAfter,
		IDs: func(client, result string) []string {
			_, ids := clients.NormalizeResult(client, result)
			return ids
		},
	})
	box, err := r.Containers.OpenSubject(ctx, r.Lock.Setup(recorded.Task, recorded.Arm), recorded.ID)
	if err != nil {
		return fmt.Errorf("the container did not start: %w", err)
	}
	_, err = r.Run(ctx, trial.Start{
		Planned: recorded.Planned, Attempt: 1, Box: box, Gateways: gateways, State: start.State, Cold: start.Cold,
		Fetches: egress.NewEarlier(p.record, recorded.Sessions),
	})
	return cmp.Or(ctx.Err(), err)
}

// copyContents copies files' contents from the record to the replay's run.
func (p *Replayer) copyContents(files []traces.File) error {
	for _, file := range files {
		if file.Data == nil {
			continue
		}
		contents, err := p.record.Blob(*file.Data)
		if err != nil {
			return err
		}
		_, err = p.runner.Writer.PutReader(contents)
		if err = errors.Join(err, contents.Close()); err != nil {
			return err
		}
	}
	return nil
}
