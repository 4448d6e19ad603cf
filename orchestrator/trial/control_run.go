package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/orchestrator/trial/netaccess"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/kernel"
)

// controlRun is one run of a check with no subject involved.
type controlRun struct {
	checkRun
	// missing names a program or file of the check's own that it looked for in vain.
	missing string
	// runner is what a run on the untouched workspace shows. changed is what a solution changed, and dir its folder in an image.
	runner  *traces.TestRunner
	changed []string
	opens   map[string]int // of each file of expected values, with the solution
	dir     string
}

// namesError matches a line such as "ModuleNotFoundError: No module named 'stats'" or "error[E0432]: unresolved import".
var namesError = regexp.MustCompile(`(Error|Exception|\berror)(\[\w+\])?: `)

// summary says how a control ended, and shows the end of its output.
// Test runners often end with warnings and totals, so it also shows the last error before that end.
func (c controlRun) summary() string {
	lines := strings.Split(strings.TrimSpace(c.output), "\n")
	cut := max(len(lines)-8, 0)
	text := "Its output ends in:\n" + strings.Join(lines[cut:], "\n")
	for _, line := range slices.Backward(lines[:cut]) {
		if namesError.MatchString(line) {
			text = fmt.Sprintf("It printed %.300q. %s", strings.TrimSpace(line), text)
			break
		}
	}
	if !strings.Contains(c.output, c.outcome.Detail) {
		text = "Outcome: " + c.outcome.Detail + ". " + text
	}
	return plain.Text(fmt.Sprintf("%.2000s", text))
}

// runControl runs a check on the untouched workspace or, with solved, on the task's solution. It runs as
// a trial's check does, but records to a run of its own, which it removes: the output could quote private inputs.
func runControl(
	ctx context.Context, containers *Containers, source protocol.Source, setup protocol.Setup, check Check, solved bool,
) (controlRun, error) {
	return recordControl(ctx, containers, source, setup, check, solved, nil)
}

// recordControl is runControl. With a take, the solution and the check reach the hosts of network.record, and it gets their responses.
func recordControl(
	ctx context.Context, containers *Containers, source protocol.Source, setup protocol.Setup, check Check, solved bool,
	take *netaccess.Take,
) (_ controlRun, err error) {
	dir, err := os.MkdirTemp("", "belljar-control-")
	if err != nil {
		return controlRun{}, err
	}
	defer os.RemoveAll(dir)
	trial := traces.Planned{ID: setup.Task + ".control", Task: setup.Task, Arm: setup.Arm, Repetition: 1}
	writer, err := traces.Create(dir, traces.RunStarted{Plan: []traces.Planned{trial}}, nil, nil)
	if err != nil {
		return controlRun{}, err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	a := (&Runner{Writer: writer, Containers: containers}).newAttempt(trial, 1, setup)
	a.inputs = protocol.Sources{a.run, source}
	a.network.RecordInto(take)
	a.record(a.scope, traces.AttemptStarted{})
	// Any watch makes the kernel witness report the names that are only asked about.
	a.watched = []string{incontainer.Check + incontainer.Belljar + "/nothing"}

	var run controlRun
	run.checkRun, err = kindOf(setup).runControl(ctx, a, check, solved)
	a.stopEnvironment()
	run.missed = a.network.Close()
	if err == nil && !solved && !run.outcome.Passed {
		run.missing, err = a.missingRunner(run.checkRun, check.Name)
	}
	if err == nil && check.Role == traces.RoleEvaluator {
		err = a.learn(&run, solved)
	}
	return run, cmp.Or(err, a.writeError())
}

// explainStop replaces errStopped by the reason that the attempt's records give.
func (a *attempt) explainStop(err error) error {
	if trace, unread := derive.Trace(a.run, a.scope.Trial, a.scope.Attempt); errors.Is(err, errStopped) && unread == nil {
		return errors.New(trace.Reason)
	}
	return err
}

var (
	// runnerName matches the programs that run tests, and their interpreters. No task asks a subject to supply one.
	runnerName = regexp.MustCompile(`^(py\.?test|python[\d.]*|tox|nox|uvx?|node|npm|npx|yarn|pnpm|bun|deno|jest|vitest|mocha|go|` +
		`cargo|make|ctest|java|mvn|gradle|dotnet|ruby|rspec|bundle|php|phpunit|prove|bats|Rscript|bash)$`)
	// missingLibrary matches how an interpreter says that it lacks a test runner which is a library.
	missingLibrary = regexp.MustCompile(`(?:No module named|Cannot find (?:module|package)) '?(pytest|unittest|nose2?|jest|vitest|mocha)\b`)
)

// missingRunner names what a check that failed on the untouched workspace lacked, if no subject could supply that.
func (a *attempt) missingRunner(run checkRun, name string) (string, error) {
	if found := missingLibrary.FindStringSubmatch(run.output); found != nil {
		return "the library " + found[1], nil
	}
	trace, err := derive.Trace(a.run, a.scope.Trial, a.scope.Attempt)
	if err != nil || len(trace.Sessions) == 0 {
		return "", err
	}
	var events []traces.Event
	_, err = kernel.Walk(a.run, trace, &trace.Sessions[len(trace.Sessions)-1], func(_ *kernel.Account, act kernel.Act) {
		if act.Missing || act.Op == traces.OpExec || act.Op == traces.OpAbsent {
			events = append(events, act.Event)
		}
	})
	return missingFrom(events, a.setup.Checks.Get(name)), err
}

// missingFrom is missingRunner over what the kernel witness saw. The check is nil for a Harbor task's tests,
// whose subject can install any program, so that only a known runner counts there.
func missingFrom(events []traces.Event, check *protocol.Check) string {
	ran, soughtElsewhere := map[string]bool{}, map[string]bool{}
	for _, event := range events {
		name := path.Base(event.Path)
		if event.Op == traces.OpExec && !event.Missing {
			ran[name], ran[path.Base(event.Asked)] = true, true
		}
		// A program that is sought in the workspace or in a temporary folder may be built from the subject's work.
		soughtElsewhere[name] = soughtElsewhere[name] || event.Missing &&
			fileset.Within(event.Path, incontainer.Workspace, incontainer.Home, "/tmp")
	}
	for _, event := range events {
		name := path.Base(event.Path)
		sought := event.Op == traces.OpAbsent || event.Op == traces.OpExec && event.Missing
		switch {
		case sought && runnerName.MatchString(name) && !ran[name]:
			return fmt.Sprintf("the program %q", name)
		case check == nil:
		case event.Op == traces.OpAbsent && event.Path == name && !soughtElsewhere[name]:
			return fmt.Sprintf("the program %q", name)
		case event.Missing && path.Ext(name) != "" && fileset.Within(event.Path, incontainer.Check) &&
			slices.Contains(fileset.Absolute(incontainer.Check, check.Command...), event.Path):
			return fmt.Sprintf("the file %q", event.Path)
		}
	}
	return ""
}

// Unfit runs the controls of a data set, and gives by its name why each task that fails them does. That includes a task whose
// environment does not start. An error is a fault of this machine.
func (planned Controls) Unfit(ctx context.Context, containers *Containers, source protocol.Source, parallel int) (map[string]error, error) {
	defer containers.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(parallel, 1))
	for i, control := range planned {
		if control.loadCached() {
			continue
		}
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			containers.log.Printf("Proving the tests of %s (%d of %d).", control.Task, i+1, len(planned))
			if err := control.run(ctx, containers, source); err != nil {
				control.refusal = fmt.Errorf("task %s: %w", control.Task, err)
				if !containers.CanStart(ctx, control.setup) {
					return control.refusal
				}
			}
			return nil
		})
	}
	err := group.Wait()
	unfit := map[string]error{}
	for _, control := range planned {
		if control.refusal != nil && unfit[control.Task] == nil {
			unfit[control.Task] = control.refusal
		}
	}
	return unfit, err
}

// CanStart says whether the engine starts a trial's image with nothing else of its task. If so, an error in that task is its own.
func (c *Containers) CanStart(ctx context.Context, setup protocol.Setup) bool {
	box, err := c.open(ctx, protocol.Setup{}, setup.ImageKey, setup.Task+".control")
	c.Discard(box)
	return err == nil && ctx.Err() == nil
}
