package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/gateway"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

const (
	// grace is how long a client has to exit by itself after its result, the gateway's last refusal or a service's crash.
	grace = 5 * time.Second
	// pollInterval is how often a running session's time limits and activity are looked at, at least.
	pollInterval = time.Second
	// silenceMargin is added to the wall cap. A provider that is silent for longer than that sum is at fault, even before model.timeout.
	silenceMargin = 30 * time.Second
	// longSuspension is one that can trip a subject's own time-outs, so that a failure after it may not be the subject's.
	longSuspension = 10 * time.Second
)

// session is one run of an agent's client, from its start to its exit.
type session struct {
	*recording
	agent    *agent
	gateway  *gateway.Gateway // nil without a model
	activity activity
	result   *signal // the client has printed its terminal event
	printed  bool    // it has printed a line
	stderr   headBuffer
	watched  atomic.Bool // its process has started, and its time counts
}

// session runs an agent once and records it. The scope is zero if the session did not begin.
// A session that ends errored or interrupted, which is not the subject's doing, gives errStopped.
func (a *attempt) session(ctx context.Context, g *agent, prompt string) (traces.Scope, error) {
	g.endedWell = false
	command, err := g.command(ctx, prompt)
	if g.lastSession > 0 && sandbox.Refused(err) { // The same steps worked before the subject had changed its container.
		a.record(a.scope, traces.Fault{Status: traces.Failed, Reason: "it left its client unable to resume: " + err.Error()})
		return traces.Scope{}, nil
	}
	if err != nil {
		return traces.Scope{}, a.assignFault(err, "preparing the client")
	}
	tools := clients.Tools(g.client, g.treatments)
	treatmentTools := clients.Of(g.client.Kind).Treatments().Tools(g.treatments)
	started := traces.SessionStarted{
		Role: g.role, Client: g.client.Kind, ClientVersion: g.client.Version, Resumes: g.lastSession, Image: g.image,
		System: a.storeText(g.system), Prompt: a.storeText(prompt), Schema: a.storeText(g.schema),
		Tools: slices.Concat(tools.Wanted, treatmentTools), AllowEvents: g.client.AllowEvents, HasModel: g.model != nil,
		NoteUnknownEvents: g.client.UnknownEvents == protocol.NoteUnknownEvents,
	}
	allowed := outputLimit(g.caps) - g.output
	s := &session{
		recording: a.beginSession(started, command, allowed), agent: g, result: newSignal(),
		activity: activity{clock: g.box.Clock()}, stderr: headBuffer{limit: 400},
	}
	g.lastSession = s.scope.Session

	command.Stdout, command.Stderr = &s.activity, io.MultiWriter(&s.activity, &s.stderr)
	if g.client.Kind != protocol.Command {
		command.Stdout = io.MultiWriter(&s.activity, &lineWatcher{each: func(line []byte) {
			s.printed = true
			if stream.Terminal(g.client.Kind, line) {
				s.result.raise()
			}
		}})
	}
	var why stopReason
	var services []service
	modelTime := a.earlierModelTime(s.scope.Session)
	g.wall += modelTime
	if err = a.compareSessions(false); err == nil {
		err = a.openGateway(s, tools)
	}
	if err == nil {
		services, err = a.startServices(ctx, g, command.Env)
	}
	if err == nil {
		err = s.start(ctx, g.box, command, true)
	}
	if err == nil {
		why = s.watch(ctx, services)
	} else if ctx.Err() != nil {
		why = stopInterrupted
	}
	ended := s.finish(why, err)
	if s.outlived {
		a.environment.outlived = append(a.environment.outlived, s.recording)
	}
	waited := min(s.waited().Milliseconds(), ended.ElapsedMS)
	crash := a.stopServices(services)
	s.closeGateway(ctx, &ended)
	s.classifyFailure(&ended, crash, time.Duration(ended.WaitedMS)*time.Millisecond) // WaitedMS holds only suspensions so far.
	ended.WaitedMS, ended.ElapsedMS = ended.WaitedMS+waited, ended.ElapsedMS-waited
	g.wall += time.Duration(ended.ElapsedMS) * time.Millisecond
	ended.ElapsedMS += modelTime.Milliseconds()
	a.record(s.scope, ended)

	g.output += allowed - s.output.left
	if ended.Status == traces.Errored || ended.Status == traces.Interrupted {
		return s.scope, errStopped
	}
	if a.setup.Gate != nil || a.setup.Review != nil || len(a.setup.Replies) > 0 {
		return s.scope, s.checkResumable(a.run, ended)
	}
	return s.scope, nil
}

// assignFault records the error as the subject's fault if it lost its own container. Any other error is belljar's, and is returned.
func (a *attempt) assignFault(err error, doing string) error {
	if !lostBySubject(err) {
		return fmt.Errorf("%s: %w", doing, err)
	}
	a.record(a.scope, subjectFault(err))
	return nil
}

func (a *attempt) openGateway(s *session, tools adapter.Toolset) (err error) {
	g := s.agent
	if g.model == nil {
		return nil
	}
	listener, err := g.box.Listen(incontainer.GatewayPort)
	if err != nil {
		return err
	}
	// A command could provoke refusals and work meanwhile, so its waits are left out only as far as it was idle.
	waits := g.box.Clock()
	if g.client.Kind == protocol.Command {
		waits = g.box.IdleClock()
	}
	s.gateway, err = a.gateway.Gateway(gateway.Session{
		Number: s.scope.Session, Role: g.role, Model: g.model, Client: g.client, Meter: g.meter,
		Tools: tools.Wanted, Implied: tools.Implied, Structured: g.schema != "", OnRequest: g.box.Mark, Clock: waits,
		OutOfTime: s.outOfTime,
		OnProgress: func() {
			s.activity.touch()
			used := a.subject.meter.Used()
			a.showProgress(traces.Trial{Calls: &used.Calls, Turns: &used.Turns, USD: new(used.USD - used.Rehearsed)})
		},
	})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.gateway.Serve(listener)
	return nil
}

// closeGateway settles the session's requests, and adds what the gateway knows to the ending.
func (s *session) closeGateway(ctx context.Context, ended *traces.SessionEnded) {
	if s.gateway == nil {
		return
	}
	if wall := s.agent.caps.Wall; ended.Cap == traces.CapWall && wall != nil {
		s.announce("at its wall cap, waiting to see whether the provider still answers")
		s.gateway.AwaitProvider(ctx, time.Duration(*wall)+silenceMargin)
		s.announce("")
		if ctx.Err() != nil && s.gateway.Busy() { // It stays unknown whether the provider or the subject used up the time.
			ended.Status, ended.Cap, ended.Reason = stopInterrupted.status, "", stopInterrupted.reason
		}
	}
	summary := s.gateway.Close(ctx)
	switch {
	case ended.Status == traces.Interrupted || ended.Status == traces.Errored:
	case summary.Fault != "": // A client that then waits out its wall cap is not to blame for that.
		ended.Status, ended.Cap, ended.Reason = traces.Errored, "", summary.Fault
	case summary.Cap != "" && ended.Status == "":
		ended.Cap, ended.Reason = summary.Cap, summary.CapReason
	case summary.Overflow != "" && ended.Cap == "" && ended.Status == "" &&
		(s.agent.client.Kind != protocol.Command || s.unfinished(*ended)):
		ended.Status, ended.Reason = traces.Failed, summary.Overflow // A command that exits with 0 has coped in a way of its own.
	case s.unfinished(*ended):
		ended.Reason = summary.Refusal
	}
}

// unfinished says that the client did not end well, and that nothing yet accounts for that.
func (s *session) unfinished(ended traces.SessionEnded) bool {
	lingered := ended.Cut && s.result.raised()
	return ended.Cap == "" && ended.Status == "" && !lingered && (ended.ExitCode == nil || *ended.ExitCode != 0)
}

// classifyFailure gives an unfinished session its status, where more is known than its exit code.
func (s *session) classifyFailure(ended *traces.SessionEnded, crash string, suspended time.Duration) {
	isCommand := s.agent.client.Kind == protocol.Command
	switch {
	case !s.unfinished(*ended):
	case suspended >= longSuspension:
		ended.Status, ended.Reason = traces.Errored, fmt.Sprintf(
			"it failed after belljar or its container had been suspended for %s, which may be the cause", suspended.Round(time.Second))
	case isCommand && crash != "":
		ended.Status, ended.Reason = traces.Failed, strings.TrimSuffix(crash+"; "+ended.Reason, "; ")
	case !isCommand && !s.printed && s.started.Resumes == 0 && s.agent.meter.Used().Turns == 0:
		// The model has not answered yet, so this cannot be the subject's doing.
		ended.Status = traces.Errored
		ended.Reason = fmt.Sprintf("the client ended before its first event (check client.args and resources): %s",
			cmp.Or(strings.Join(strings.Fields(strings.ToValidUTF8(string(s.stderr.data), "")), " "), ended.Signal, "it printed nothing"))
	case ended.Cut || ended.Reason != "":
		ended.Status = traces.Failed
	}
}

func (s *session) waited() time.Duration {
	if s.gateway == nil {
		return 0
	}
	return s.gateway.Waited()
}

// wallLeft is what remains of the wall cap, which must be set. A send that may yet fail has used none of it so far.
func (s *session) wallLeft() time.Duration {
	left := time.Duration(*s.agent.caps.Wall) - s.agent.wall - s.elapsed()
	if s.gateway != nil {
		left += s.gateway.WaitedAtMost()
	}
	return left
}

// outOfTime may be called from any goroutine.
func (s *session) outOfTime() bool {
	return s.watched.Load() && s.agent.caps.Wall != nil && s.wallLeft() <= 0
}

func (s *session) busy() bool { return s.gateway != nil && s.gateway.Busy() }

// watch returns when the process has ended, or with the reason to end it.
func (s *session) watch(ctx context.Context, services []service) stopReason {
	var stopped, crashed <-chan struct{}
	// A command would wait for ever on a crashed service. An agent can notice the crash, and may have stopped the service itself.
	if s.agent.client.Kind == protocol.Command {
		crashed = firstCrash(services).c
	}
	if s.gateway != nil {
		stopped = s.gateway.Stopped()
	}
	result := (<-chan struct{})(s.result.c)
	var graceEnds time.Duration // by the session's clock; zero until the client has a reason to exit
	var shown gateway.Activity
	s.activity.touch()
	s.watched.Store(true)
	for {
		why, left := s.nextDeadline()
		if graceLeft := graceEnds - s.clock(); graceEnds != 0 && graceLeft < left {
			why, left = stopReason{}, graceLeft
		}
		if left <= 0 {
			return why
		}
		shown = s.showActivity(shown)
		select {
		case <-s.process.Done():
			return stopReason{}
		case <-ctx.Done():
			return stopInterrupted
		case <-s.output.exceeded.c:
			return stopAtOutputLimit
		case <-stopped:
			stopped, graceEnds = nil, s.clock()+grace
		case <-crashed:
			crashed, graceEnds = nil, s.clock()+grace
		case <-result:
			result, graceEnds = nil, s.clock()+grace
		case <-time.After(min(max(left, 10*time.Millisecond), pollInterval)):
		}
	}
}

// showActivity tells the progress display what the session is doing, if that is not what it has shown last.
func (s *session) showActivity(shown gateway.Activity) gateway.Activity {
	if s.gateway == nil {
		return shown
	}
	now := s.gateway.Activity()
	if now != shown {
		s.announce(cmp.Or(now.Text, s.description()))
	}
	return now
}

// nextDeadline gives the next time limit to pass, and how long it is until then at least.
func (s *session) nextDeadline() (stopReason, time.Duration) {
	caps, why, left := s.agent.caps, stopReason{}, time.Hour
	if caps.Wall != nil {
		why = stopReason{cap: traces.CapWall, reason: fmt.Sprint("it reached the wall cap of ", caps.Wall)}
		left = s.wallLeft()
	}
	if caps.Idle != nil {
		if s.busy() {
			s.activity.touch()
		}
		if idle := time.Duration(*caps.Idle) - s.activity.idle(); idle < left {
			why, left = stopReason{cap: traces.CapWall, reason: fmt.Sprint("it was idle for ", caps.Idle)}, idle
		}
	}
	if s.result.raised() { // It printed its result in time, and has only not exited yet.
		why = stopReason{}
	}
	return why, left
}

// checkResumable decides whether the agent can be resumed, and under which id.
func (s *session) checkResumable(run *traces.Run, ended traces.SessionEnded) error {
	if ended.Cap != "" || ended.Status != "" || !ended.Cut && (ended.ExitCode == nil || *ended.ExitCode != 0) {
		return nil
	}
	pieces, err := traces.All[traces.Output](run, s.scope)
	if err != nil {
		return err
	}
	var stdout []traces.Ref
	for _, piece := range pieces {
		if piece.Payload.Stream == traces.Stdout {
			stdout = append(stdout, piece.Payload.Data)
		}
	}
	log, err := stream.Read(s.started, run.Join(stdout), ended.Cut, &spill.Store{})
	if err != nil {
		return err
	}
	s.agent.endedWell = log == nil || log.Rejection == "" && log.Failure == ""
	if log != nil {
		s.agent.sessionID = log.SessionID
	}
	return nil
}
