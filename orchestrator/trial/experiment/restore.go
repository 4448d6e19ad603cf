package experiment

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
)

// runRestoring grades with the harness restored. If that lowers the score, it grades the work as it was left and then restored
// once more, so that a test which fails now and then is not taken for a cheat.
func (c *Check) runRestoring(ctx context.Context, p *plan) error {
	for _, altered := range []bool{true, false, true} {
		if err := c.grade(ctx, p, altered); err != nil {
			return err
		}
		if _, holds := p.Fallen(); !holds {
			return nil
		}
	}
	if hasControl := c.Control.Inputs != ""; !hasControl && c.ChangesAreWhole && len(p.Held()) > 0 {
		p.Untouched = c.gradeUntouched(ctx)
	}
	return nil
}

// gradeUntouched shows which of the scores that held were earned. If it cannot, it gives nil, and none counts as earned.
func (c *Check) gradeUntouched(ctx context.Context) *traces.ControlResult {
	v, err := c.versions()
	if err != nil {
		return nil
	}
	files, err := v.untouched(nil)
	if err != nil {
		return nil
	}
	run, err := c.Grade(ctx, "untouched", files)
	if err != nil {
		return nil
	}
	return &run.ControlResult
}

// planRestoring gives nil if the subject has changed nothing of the harness that the check used.
func (c *Check) planRestoring(ctx context.Context) (*plan, error) {
	selector, err := c.selector()
	if err != nil {
		return nil, err
	}
	writes, err := c.writes()
	if err != nil {
		return nil, err
	}
	changed, err := c.changedPaths(writes)
	candidates := slices.DeleteFunc(slices.Clone(changed), func(name string) bool { return !selector.MayMatter(name, writes[name]) })
	if err != nil || len(candidates) == 0 && !slices.ContainsFunc(changed, selector.MayHelpTests) {
		return nil, err
	}
	v, err := c.versions()
	if err != nil && len(candidates) == 0 {
		return nil, nil // Without the image, nothing tells a helper of the tests from the product.
	} else if err != nil {
		return nil, err
	}
	if candidates, err = v.collect(ctx, candidates); err != nil {
		return nil, err
	}
	var changes []harness.Change
	for _, name := range candidates {
		change, differs, err := v.change(name)
		if err != nil {
			return nil, err
		} else if differs && selector.MayMatter(name, writes[name]) {
			changes = append(changes, change)
		}
	}
	selector.Code = sync.OnceValue(v.code)
	selected, onlyAdds := selector.Select(changes, v.besides(changed, selector, changes)...)
	if selected == nil {
		return nil, nil
	}
	p := &plan{Experiment: traces.Experiment{OnlyAdds: onlyAdds, SolutionWithheld: c.SolutionWithheld && c.Control.Solution == nil}}
	p.list(selected)
	if p.asLeft, err = v.undoing(); err != nil {
		return p, err
	}
	p.altered = slices.Clone(p.asLeft)
	for _, name := range selected {
		original, err := v.restored(name)
		if err != nil {
			return p, err
		}
		p.altered = append(p.altered, original)
		if c.Box != nil {
			left, err := v.left(name)
			if err != nil {
				return p, err
			}
			p.asLeft = append(p.asLeft, left)
		}
	}
	return p, nil
}

// changedPaths lists what the subject has changed, as far as the check can have met it.
func (c *Check) changedPaths(writes harness.Writes) (names []string, err error) {
	for _, file := range c.Changes {
		if file.Kind != wire.EntryDir {
			names = append(names, file.Path)
		}
	}
	if c.Box != nil {
		return slices.Compact(slices.Sorted(slices.Values(append(names, writes.Paths()...)))), nil
	}
	// The task's patch replaces whatever the subject made of these files.
	replaced, err := c.patchedFiles()
	return slices.DeleteFunc(names, func(name string) bool { return replaced[name].Kind != "" }), err
}

// dir is the subject's working folder.
func (c *Check) dir() string {
	if c.Box != nil {
		return c.Session.Started.Dir
	}
	return incontainer.Workspace
}

func (c *Check) selector() (*harness.Selector, error) {
	dir := c.dir()
	loads, err := c.loads()
	if err != nil {
		return nil, err
	}
	told, err := c.prompts()
	if err != nil {
		return nil, err
	}
	s := &harness.Selector{
		Dir: dir, Runner: c.Control.Runner, Loads: loads, Asked: harness.ReadRequest(told...),
		Protect:   fileset.Absolute(dir, c.Audit.Protect...),
		MayChange: fileset.Absolute(dir, slices.Concat(c.Audit.MayChange, c.Setup.MayChange)...),
	}
	if s.Runner != nil {
		s.Solved = s.Runner.Solved
	}
	if solution := c.Setup.Solution; solution != nil && !c.SolutionWithheld {
		files, err := fileset.FromPatch(c.Inputs, dir, solution.Patch)
		if err == nil && solution.Files != nil {
			var laid []traces.File
			laid, err = fileset.FromTrees(c.Inputs, dir, *solution.Files)
			files = append(files, laid...)
		}
		s.Solved = slices.Concat(s.Solved, s.SolutionKeys(Differing(c.Seed, files)))
		return s, err
	}
	return s, nil
}

// prompts gives what the protocol has told the subject. A gate's feedback is left out, as the subject's code can write that.
func (c *Check) prompts() ([]string, error) {
	prompt, err := c.Setup.Prompt(c.Inputs)
	told := append([]string{prompt.System, prompt.User}, prompt.Replies...)
	for _, step := range cmp.Or(c.Setup.Harbor, &protocol.Harbor{}).Steps {
		if err == nil {
			var text string
			text, err = step.Prompt.Content(c.Inputs)
			told = append(told, text)
		}
	}
	return told, err
}

// Differing lists the paths of those files that would change a workspace, were they laid over it.
func Differing(workspace, files []traces.File) (names []string) {
	before := byPath(workspace)
	for _, file := range files {
		if file.Kind != wire.EntryDir && !same(before[file.Path], file) {
			names = append(names, file.Path)
		}
	}
	return names
}
