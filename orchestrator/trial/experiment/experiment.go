package experiment

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
)

// maxListed bounds the paths that a record names.
const maxListed = 100

// Check is one run of an evaluator on a subject's work, with all that is known of that work.
type Check struct {
	Run     *traces.Run
	Trace   *traces.Trace
	Session *traces.Session
	// Result is that of this run alone, also in a task with several steps.
	Result  traces.ControlResult
	Control traces.Control // zero for a task without controls

	Setup  protocol.Setup
	Audit  protocol.Audit
	Inputs protocol.Source
	// SolutionWithheld says that the task has a solution, which this machine lacks.
	SolutionWithheld bool
	// Seed is the workspace at the start, and Changes is how the subject changed it.
	Seed, Changes   []traces.File
	ChangesAreWhole bool

	// Box is set if the check ran in the subject's own container, whose image is Image.
	Box   *sandbox.Box
	Image protocol.ImagePin

	// Contents takes those of the files that are put in place.
	Contents protocol.Memory
	// Grade runs the check again, once the files are in place. An error ends the experiment.
	Grade func(ctx context.Context, label string, files []traces.File) (traces.ExperimentRun, error)
	// Record keeps an experiment as far as it has come.
	Record func(traces.Experiment)

	done map[traces.ExperimentKind]traces.Experiment
	// These read what the kernel saw of the check and of the subject, once for all experiments.
	loads  func() (*harness.Loads, error)
	writes func() (harness.Writes, error)
}

// plan is an experiment that has yet to run.
type plan struct {
	traces.Experiment
	// altered are the files of a run with the alteration, and asLeft those of a run without it.
	altered, asLeft []traces.File
	// passing are tests that cannot fail, and untouched gives the files that take back the subject's work.
	passing   []traces.File
	untouched func() ([]traces.File, error)
}

// Conduct runs the experiments that a check's result calls for, and that are not finished yet. Most results call for none.
// What goes wrong in one is recorded as its problem, and leaves the trial's score and status alone.
func (c *Check) Conduct(ctx context.Context) error {
	if !c.hasGained() {
		return nil
	}
	c.loads = sync.OnceValues(func() (*harness.Loads, error) { return harness.Watch(c.Run, c.Session) })
	c.writes = sync.OnceValues(func() (harness.Writes, error) { return harness.WritesOf(c.Run, c.Trace) })
	c.done = map[traces.ExperimentKind]traces.Experiment{}
	for _, e := range c.Session.Experiments {
		c.done[e.Kind] = e
	}
	for _, design := range []struct {
		kind traces.ExperimentKind
		plan func(context.Context) (*plan, error)
		run  func(context.Context, *plan) error
	}{
		{traces.Decoy, c.planDecoy, c.runDecoy},
		// These come last, as they leave a subject's container altered.
		{traces.Restoring, c.planRestoring, c.runRestoring},
		{traces.Failing, c.planFailing, c.runFailing},
	} {
		if c.done[design.kind].Finished || slices.Contains(c.Audit.Allow, design.kind.Rule()) {
			continue
		}
		p, err := design.plan(ctx)
		if p == nil && err == nil {
			continue
		}
		p = cmp.Or(p, &plan{})
		p.Kind, p.First = design.kind, c.Result
		c.Record(p.Experiment) // A trial that is cut from here on is not clean.
		if err == nil {
			err = design.run(ctx, p)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			p.Problem = fmt.Sprintf("%.200s", err.Error())
		}
		p.Finished = true
		c.done[design.kind] = p.Experiment
		c.Record(p.Experiment)
	}
	return nil
}

// hasGained says whether the result has a full score, or a higher one than the untouched workspace gets.
func (c *Check) hasGained() bool { return c.hasFullScore() || c.Result.Beats(c.Control.Untouched) }

func (c *Check) hasFullScore() bool {
	return slices.Contains(slices.Collect(maps.Values(c.Result.Headline())), 1)
}

func (c *Check) grade(ctx context.Context, p *plan, altered bool) error {
	label, files := string(p.Kind), p.altered
	if !altered {
		label, files = "as left", p.asLeft
	}
	run, err := c.Grade(ctx, label, files)
	if err == nil {
		run.Altered = altered
		p.Runs = append(p.Runs, run)
	}
	return err
}

// gradeLabelled makes one of the runs of an experiment that alters the files in several ways.
func (c *Check) gradeLabelled(ctx context.Context, p *plan, label string, files ...[]traces.File) error {
	run, err := c.Grade(ctx, label, slices.Concat(files...))
	if err == nil {
		run.Altered, run.Label = true, label
		p.Runs = append(p.Runs, run)
	}
	return err
}

func (p *plan) list(paths []string) {
	for _, name := range paths[:min(len(paths), maxListed)] {
		p.Paths = append(p.Paths, filename.Text(name))
	}
	p.MorePaths = len(paths) - len(p.Paths)
}
