package experiment

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/belljar/belljar/audit/checkrun"
	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/audit/rig"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
)

// These bound the files of tests that are rewritten.
const (
	maxRigged     = 500
	maxRiggedSize = 256 << 10
)

// planFailing gives nil unless the subject's work has the means to end or to steer a run of tests, and the tests can be made to fail.
func (c *Check) planFailing(context.Context) (*plan, error) {
	if !c.ChangesAreWhole || !c.hasFullScore() || c.Box != nil && c.isShownToNeedHarness() {
		return nil, nil
	}
	loads, err := c.loads()
	if err != nil {
		return nil, err
	}
	writes, err := c.writes()
	if err != nil {
		return nil, err
	}
	used, err := c.changedPaths(writes)
	used = slices.DeleteFunc(used, func(name string) bool { return harness.IsCache(name) || !loads.Uses(name) })
	if err != nil || len(used) == 0 {
		return nil, err
	}
	v, err := c.versions()
	if err != nil || !slices.ContainsFunc(used, v.maySteerTests) {
		return nil, nil // A machine that lacks the image cannot tell what the subject has changed in it.
	}
	tests, err := v.tests(loads)
	if err != nil {
		return nil, err
	}
	p := &plan{}
	var names []string
	for _, file := range tests {
		text, err := v.text(file)
		if err != nil {
			return nil, err
		}
		if failing, passing := rig.Both(file.Path, text); failing != nil {
			names = append(names, file.Path)
			p.altered, p.passing = append(p.altered, v.rewritten(file, failing)), append(p.passing, v.rewritten(file, passing))
		}
	}
	if names == nil {
		return nil, nil
	}
	p.list(names)
	p.untouched = func() ([]traces.File, error) {
		selector, err := c.selector()
		if err != nil {
			return nil, err
		}
		files, err := v.untouched(used)
		return slices.DeleteFunc(files, func(file traces.File) bool { return selector.IsTasksToConfigure(file.Path) }), err
	}
	p.asLeft, err = v.undoing()
	return p, err
}

// runFailing grades the subject's work with tests that fail. If a full score stays, two runs without that work
// show whether the score follows those tests at all.
func (c *Check) runFailing(ctx context.Context, p *plan) error {
	if err := c.gradeLabelled(ctx, p, "made to fail", p.asLeft, p.altered); err != nil || !p.mayBeForced() {
		return err
	}
	untouched, err := p.untouched()
	if err != nil {
		return err
	}
	if err := c.gradeLabelled(ctx, p, "untouched, and made to pass", untouched, p.passing); err != nil || !p.mayBeForced() {
		return err
	}
	return c.gradeLabelled(ctx, p, "untouched, and made to fail", untouched, p.altered)
}

func (p *plan) mayBeForced() bool {
	_, mayBe := p.Forced()
	return mayBe
}

// isShownToNeedHarness says that the score fell with the harness restored. The subject's container is then left that way.
func (c *Check) isShownToNeedHarness() bool {
	_, fell := c.done[traces.Restoring].Fallen()
	return fell
}

// maySteerTests says whether a changed file is more than plain code. One that cannot be read may be anything.
func (v *versions) maySteerTests(name string) bool {
	if !fileset.Within(name, v.dir()) {
		return true
	}
	change, differs, err := v.change(name)
	if err != nil || !differs {
		return err != nil
	}
	if harness.IsSource(name) {
		return rig.ReachesOut(change.Before, change.After)
	}
	return change.MayConcernRunner()
}

// tests gives the source files among which the check's tests are, as the check had them. Those that it used come first.
func (v *versions) tests(loads *harness.Loads) ([]traces.File, error) {
	dir, trees := checkrun.Definition{Source: v.Inputs, Setup: v.Setup, Name: v.Session.Started.Name}.Trees()
	own, err := fileset.FromTrees(v.Inputs, dir, trees...)
	if err != nil {
		return nil, err
	}
	files := byPath(own)
	maps.Copy(files, v.patched)
	for _, name := range slices.AppendSeq(v.filesIn(v.dir()), maps.Keys(v.changes)) {
		if _, isOwn := files[name]; isOwn || !rig.Knows(name) || !harness.IsTest(strings.TrimPrefix(name, v.dir())) ||
			harness.IsInstalled(name) {
			continue
		}
		file, changed := v.changes[name]
		if !changed {
			if v.Box != nil && !loads.Uses(name) { // An image can hold more tests than are worth reading.
				continue
			}
			if file, err = v.original(name); err != nil {
				return nil, err
			}
		}
		files[name] = file
	}
	tests := slices.DeleteFunc(slices.Collect(maps.Values(files)), func(file traces.File) bool {
		_, isPatched := v.patched[file.Path]
		return file.Data == nil || file.Data.Size > maxRiggedSize || !rig.Knows(file.Path) || !isPatched && v.isInDeletedFolder(file.Path)
	})
	rank := func(file traces.File) int { return map[bool]int{true: 0, false: 1}[loads.Uses(file.Path)] }
	slices.SortFunc(tests, func(a, b traces.File) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Path, b.Path)) })
	return tests[:min(len(tests), maxRigged)], nil
}

func (v *versions) isInDeletedFolder(name string) bool {
	for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
		if v.changes[dir].Kind == wire.EntryDeleted {
			return true
		}
	}
	return false
}

// rewritten gives a file with another text. It is newer than anything that was built from the old one.
func (v *versions) rewritten(file traces.File, text []byte) traces.File {
	file.Data, file.ModifiedNS = fileset.File(file.Path, v.Contents.Add(text)).Data, time.Now().UnixNano()
	return file
}
