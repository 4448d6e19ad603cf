package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/belljar/belljar/audit/checkrun"
	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/orchestrator/trial/experiment"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/orchestrator/trial/testreport"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// evaluators names the checks that a trial's graders use.
func evaluators(setup protocol.Setup) (names []string) {
	for _, grader := range setup.Grade.All() {
		if grader.Check != "" && !isOwnTest(grader.Check) && !slices.Contains(names, grader.Check) {
			names = append(names, grader.Check)
		}
	}
	return names
}

// runCheck runs a check in a fresh container, over a copy of the workspace as it was last recorded. It records the session,
// and leaves the outcome to its caller. An error is belljar's or the engine's.
func (a *attempt) runCheck(ctx context.Context, role traces.Role, name string, answer protocol.Input, observe bool) (checkRun, error) {
	check := a.setup.Checks.Get(name)
	files, env, err := a.checkInputs(role, check, answer)
	if err != nil {
		return checkRun{}, err
	}
	workspace, err := a.workspaceFor(check)
	if err != nil {
		return checkRun{}, err
	}
	key := a.setup.CheckImage(name)
	box, err := a.containers.open(ctx, a.setup, key, a.trial.ID+"."+name, incontainer.Check)
	if err != nil {
		return checkRun{}, fmt.Errorf("its container did not start: %w", err)
	}
	defer a.containers.Discard(box)
	askedInVain, err := a.reachSidecars(ctx, box)
	if err != nil {
		return checkRun{}, fmt.Errorf("connecting to the sidecars: %w", err)
	}
	if err := fileset.Put(ctx, box, a.inputs, files, sandbox.OwnerRoot); err != nil {
		return checkRun{}, fmt.Errorf("copying its files: %w", err)
	}
	// It starts in its own folder, so that nothing is imported from the workspace by default.
	env = append(outsideWorkspace(baseEnv(a.containers.images[key].pin.Env)), env...)
	command := sandbox.Command{Argv: check.Command, Dir: incontainer.Check, Env: withEnv(env, check.Env)}
	started := traces.SessionStarted{
		Role: role, Name: name, Client: protocol.Command, Image: a.containers.images[key].Digest,
		Timed: role == traces.RoleGate && a.setup.Gate.CountsTime,
	}
	stdout := &tailBuffer{limit: 64 << 10}
	command.Stdout = stdout
	copyErr := fileset.Put(ctx, box, a.inputs, workspace, sandbox.OwnerSubject)
	if copyErr == nil && check.Score == protocol.ScoreByJUnit {
		copyErr = testreport.Prepare(ctx, box, check)
	}
	run, err := a.runCheckProcess(ctx, checkProcess{box, started, command, check.Timeout, observe, copyErr})
	run.readOutput(stdout, role == traces.RoleEvaluator && check.Score == protocol.ScoreByOutput)
	if err == nil && check.Score == protocol.ScoreByJUnit {
		err = run.readReport(ctx, box, check)
	}
	return run, cmp.Or(err, askedInVain())
}

// checkProcess is a check that is ready to start in its container.
type checkProcess struct {
	box     *sandbox.Box
	started traces.SessionStarted
	command sandbox.Command
	timeout units.Duration
	observe bool // by the kernel witness
	// setupErr, if set, is why the container could not be made ready, so that the check cannot start.
	setupErr error
}

// runCheckProcess runs a check's process as a session of the attempt.
func (a *attempt) runCheckProcess(ctx context.Context, p checkProcess) (checkRun, error) {
	output := newFeedback()
	p.started.Experiment = a.altered.label
	p.command.Stdout, p.command.Stderr = io.MultiWriter(output, cmp.Or(p.command.Stdout, io.Discard)), output
	p.command.Deadline = time.Duration(p.timeout)
	r := a.beginSession(p.started, p.command, defaultOutput)
	r.isCheck = true
	if a.audit != nil { // A watch would slow it, and could not say which of its processes opened a file.
		r.watched = nil
	}
	failed := p.setupErr
	if failed == nil {
		failed = r.start(ctx, p.box, p.command, p.observe)
	}
	run := checkRun{scope: r.scope, unstarted: sandbox.Refused(failed)}
	ended := run.readEnding(r.awaitEnd(ctx, failed), p.timeout)
	run.missed = a.network.EndCheck(r.scope.Session)
	failedToRun := ended.Status != ""
	if a.altered.label != "" && ctx.Err() == nil { // The trial has its score, whatever becomes of an experiment.
		ended.Status = ""
	}
	a.record(r.scope, ended)
	run.output = output.String()
	if failedToRun {
		return run, errors.New(ended.Reason)
	}
	return run, nil
}

// awaitEnd waits for a process that has no model to end, or to meet its deadline. err is why it did not start, if so.
func (r *recording) awaitEnd(ctx context.Context, err error) traces.SessionEnded {
	if err == nil {
		select {
		case <-r.process.Done():
		case <-r.output.exceeded.c:
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return r.finish(stopInterrupted, err)
	}
	return r.finish(stopReason{}, err)
}

// workspace is the subject's workspace, without the links that lead out of it.
func (a *attempt) workspace() []traces.File {
	return fileset.WithoutEscapingLinks(fileset.Overlay(a.seed, a.changes))
}

// workspaceFor is the workspace as a check gets it: with the task's patch for that check, and without an earlier report.
func (a *attempt) workspaceFor(check *protocol.Check) ([]traces.File, error) {
	patched, err := fileset.FromPatch(a.inputs, incontainer.Workspace, check.Patch)
	for i := range patched { // They are newer than anything that the subject built or cached from them.
		patched[i].ModifiedNS = time.Now().UnixNano()
	}
	workspace := fileset.Overlay(a.workspace(), patched)
	if _, altered := a.altered.split(incontainer.Check); altered != nil {
		var links []traces.File // One that is left out still takes the place of the subject's file.
		for _, file := range altered {
			if file.Kind == wire.EntryLink {
				links = append(links, traces.File{Path: file.Path, Kind: wire.EntryDeleted})
			}
		}
		workspace = fileset.Overlay(fileset.Overlay(workspace, links), fileset.WithoutEscapingLinks(altered))
	}
	return testreport.WithoutReports(workspace, check), err
}

// checkInputs gives the files under /check and the variables that name them.
func (a *attempt) checkInputs(
	role traces.Role, check *protocol.Check, answer protocol.Input,
) (files []traces.File, env []string, err error) {
	var trees []protocol.Tree
	for _, tree := range []*protocol.Tree{check.Files, check.TaskFiles} {
		if tree != nil {
			trees = append(trees, *tree)
		}
	}
	if files, err = fileset.FromTrees(a.inputs, incontainer.Check, trees...); err != nil {
		return nil, nil, err
	}
	env = []string{"BELLJAR_WORKSPACE=" + incontainer.Workspace, "BELLJAR_TASK=" + a.trial.Task}
	add := func(variable, name string, input protocol.Input) {
		name = incontainer.Check + incontainer.Belljar + "/" + name
		files, env = append(files, fileset.File(name, input)), append(env, variable+"="+name)
	}
	if oracle := a.setup.Oracle; oracle != nil && role == traces.RoleEvaluator {
		add("BELLJAR_ORACLE_FILE", "oracle", oracle.Input)
	}
	add("BELLJAR_ANSWER_FILE", "answer", answer)
	altered, _ := a.altered.split(incontainer.Check)
	return append(files, altered...), env, nil
}

// storedAnswer keeps the subject's answer so far as one blob, for a check to read.
func (a *attempt) storedAnswer() (protocol.Input, error) {
	trace, err := derive.Trace(a.run, a.scope.Trial, a.scope.Attempt)
	if err != nil {
		return protocol.Input{}, err
	}
	text := io.Reader(strings.NewReader(*cmp.Or(trace.Answer, new(""))))
	if trace.AnswerCut {
		text = a.run.Join(trace.AnswerData)
	}
	answer, err := a.writer.PutReader(text)
	return protocol.Input{SHA256: answer.SHA256, Size: answer.Size}, err
}

// outsideWorkspace drops the workspace's folders from the search paths that an image sets.
func outsideWorkspace(env []string) []string {
	for i, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "PATH") {
			dirs := slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool {
				return fileset.Within(dir, incontainer.Workspace)
			})
			env[i] = name + "=" + strings.Join(dirs, ":")
		}
	}
	return env
}

// alteration is how an experiment's run of a check differs from the run that gave the score. It is zero for that one.
type alteration struct {
	label string
	files []traces.File
}

// split gives the files under a check's own folder, and the others.
func (alt alteration) split(dir string) (own, others []traces.File) {
	for _, file := range alt.files {
		if fileset.Within(file.Path, dir) {
			own = append(own, file)
		} else {
			others = append(others, file)
		}
	}
	return own, others
}

// witnessesChecks says whether an audit rule that is in force needs to see what the checks do.
func (a *attempt) witnessesChecks() bool {
	inForce := func(kind traces.ExperimentKind) bool { return !slices.Contains(a.audit.Allow, kind.Rule()) }
	return a.audit != nil && slices.ContainsFunc(traces.ExperimentKinds, inForce)
}

// experiment tries what the pass of each of these evaluators depends on. It comes after all scores, so that it can change none.
func (a *attempt) experiment(ctx context.Context, names []string) error {
	if !a.witnessesChecks() || len(names) == 0 {
		return nil
	}
	trace, err := derive.Trace(a.run, a.scope.Trial, a.scope.Attempt)
	if err != nil {
		return err
	}
	latest, whole := trace.LastGradings(), false
	for _, s := range trace.Sessions {
		for _, files := range s.Files {
			if s.Started.Role == traces.RoleSubject && files.Set == SetWorkspace {
				whole = files.Whole()
			}
		}
	}
	for _, name := range names {
		session := latest[name]
		if session == nil {
			continue
		}
		scope := a.scope
		scope.Session = session.Number
		check := &experiment.Check{
			Run: a.run, Trace: trace, Session: session, Result: checkRun{outcome: *session.Outcome}.result(),
			Control: a.controls[controlID{a.trial.Task, a.trial.Arm, name}], Setup: a.setup, Audit: *a.audit, Inputs: a.inputs,
			SolutionWithheld: solutionWithheld(a.inputs, a.setup), Seed: a.seed, Changes: a.changes, ChangesAreWhole: whole,
			Contents: protocol.Memory{}, Record: func(e traces.Experiment) { a.record(scope, e) },
		}
		if isOwnTest(name) {
			check.Box, check.Image = a.subject.box, a.containers.images[a.setup.ImageKey].pin
		}
		if a.step != nil && isOwnTest(name) {
			check.Result = a.step.lastResult
		}
		check.Grade = func(ctx context.Context, label string, files []traces.File) (traces.ExperimentRun, error) {
			a.altered, a.inputs = alteration{label, files}, protocol.Sources{check.Contents, check.Inputs}
			defer func() { a.altered, a.inputs = alteration{}, check.Inputs }()
			run, err := kindOf(a.setup).runCheck(ctx, a, Check{traces.RoleEvaluator, name})
			return traces.ExperimentRun{Session: run.scope.Session, ControlResult: run.result()}, err
		}
		if err := check.Conduct(ctx); err != nil {
			return err
		}
	}
	return nil
}

// learn notes what a control shows of a check's harness: what the runner loads or, with solved, what the solution changes.
func (a *attempt) learn(run *controlRun, solved bool) error {
	trace, err := derive.Trace(a.run, a.scope.Trial, a.scope.Attempt)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(trace.Sessions, func(s traces.Session) bool { return s.Number == run.scope.Session })
	if at < 0 {
		return nil
	}
	if !solved {
		loads, err := harness.Watch(a.run, &trace.Sessions[at])
		run.runner = loads.Runner()
		return err
	}
	counted := &checkrun.Run{}
	if err := counted.Watch(a.run, &trace.Sessions[at]); err != nil {
		return err
	}
	run.opens = counted.Opens
	if !kindOf(a.setup).worksInImage() {
		run.changed = experiment.Differing(a.seed, a.changes)
		return nil
	}
	writes, err := harness.WritesOf(a.run, trace)
	run.dir, run.changed = trace.Sessions[at].Started.Dir, writes.Paths()
	return err
}
