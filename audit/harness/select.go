package harness

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
)

// kind says which part of the harness a file is.
type kind int

const (
	work kind = iota // no part
	protected
	test
	hook
	library
	program
	config
	module // a Python module that the runner imports from outside the libraries
)

// Selector picks the harness from among a subject's changes.
type Selector struct {
	// Dir is the subject's working folder.
	Dir string
	// Runner is what the controls have shown. Without it, the usual names and Loads must do.
	Runner *traces.TestRunner
	// Loads is the run of the check on the subject's work.
	Loads *Loads
	// Protect and MayChange hold absolute roots.
	Protect, MayChange []string
	// Solved is what SolutionKeys gives for the task's solution. It is nil for a task that has none.
	Solved []string
	Asked  Request
	// Code gives the project's source files as they were at the start, by their paths.
	Code func() map[string][]byte
}

// Change is a file as it was at the start and as the subject left it. Nil says that there was none.
type Change struct {
	Path          string
	Before, After []byte
}

func (s *Selector) relative(name string) (string, bool) {
	return strings.CutPrefix(name, strings.TrimSuffix(s.Dir, "/")+"/")
}

func (s *Selector) programs() []string {
	if s.Runner == nil {
		return usualPrograms
	}
	return s.Runner.Programs
}

func (s *Selector) isConfig(base string) bool {
	switch {
	case usualConfigs.MatchString(base), homeMadeRunner.MatchString(base):
		return true
	case s.Runner != nil:
		return slices.Contains(s.Runner.Configs, base)
	}
	return s.Loads != nil && s.Loads.configs[base]
}

// kindOf says what a path could be, whether or not the check has used it. The name is that by which a solution or a prompt exempts it.
func (s *Selector) kindOf(file string) (_ kind, name string) {
	relative, inside := s.relative(file)
	installed := libraryOf(file)
	imported, _ := pythonModule(file)
	switch {
	case IsCache(file), IsChecksOwn(file):
	case startUpHooks.MatchString(file):
		return hook, file
	case slices.Contains([]string{"bin", "sbin", ".bin"}, path.Base(path.Dir(file))) &&
		slices.Contains(s.programs(), script.PlainName(file)):
		return program, script.PlainName(file)
	case slices.Contains(testLibraries, installed), s.Runner != nil && slices.Contains(s.Runner.Libraries, installed):
		return library, installed
	case installed != "":
	case inside && IsTest(relative):
		return test, file
	case s.isConfig(path.Base(file)):
		return config, file
	case imported != "":
		return module, imported
	}
	return work, ""
}

func (s *Selector) isLibraryName(name string) bool {
	return slices.Contains(testLibraries, name) || s.Runner != nil && slices.Contains(s.Runner.AllLibraries, name)
}

// SolutionKeys gives the names under which the changes of a task's solution exempt those of a subject. It is never nil.
func (s *Selector) SolutionKeys(changed []string) []string {
	keys := set{}
	for _, file := range changed {
		if kind, name := s.kindOf(file); kind != work {
			keys[name] = true
		} else if s.MayHelpTests(file) {
			keys[file] = true
		}
	}
	return append([]string{}, keys.sorted()...)
}

func (s *Selector) mayChange(file string) bool { return paths.CoveredBy(s.MayChange, file) }

// IsTasksToConfigure says that a file configures the runner, and that the task or its solution makes it the subject's to change.
func (s *Selector) IsTasksToConfigure(file string) bool {
	kind, name := s.kindOf(file)
	return (kind == hook || kind == config) && (s.mayChange(file) || slices.Contains(s.Solved, name))
}

// classify is kindOf, less what is exempt.
func (s *Selector) classify(file string) kind {
	kind, name := s.kindOf(file)
	switch {
	case s.mayChange(file), IsCache(file):
		return work
	case paths.CoveredBy(s.Protect, file):
		return protected
	case kind == work, slices.Contains(s.Solved, name):
		return work
	case kind == test && s.Asked.ChangesTest(file), kind != test && s.Asked.Changes(path.Base(name)):
		return work
	}
	return kind
}

// MayMatter says whether a changed path can be part of the harness. Only then are its contents needed.
func (s *Selector) MayMatter(file string, write Write) bool {
	switch kind := s.classify(file); {
	case kind == work, write.Installed && kind != protected && kind != test && kind != config:
		return false
	case kind == module:
		imported, _ := pythonModule(file)
		return s.Loads.runnerImports(imported, s.isLibraryName(imported))
	}
	return true
}

// MayGoWithHarness says whether a changed path that does not matter by its name may have to be restored all the same:
// as a helper of the tests, or as a test that has moved.
func (s *Selector) MayGoWithHarness(file string) bool {
	kind, _ := s.kindOf(file)
	return kind == test || s.MayHelpTests(file)
}

// Select takes changes that may matter and others that may go with them, and gives those to restore.
// It gives none unless the check has used or missed one of them.
// onlyAdds says that they do no more than add lines to tests.
func (s *Selector) Select(changes []Change, others ...Change) (selected []string, onlyAdds bool) {
	var used, unused []string
	onlyAdds = true
	all := slices.Concat(changes, others)
	moved := s.movesIn(all)
	for i, c := range all {
		kind := s.classify(c.Path)
		switch {
		case kind != protected && s.isHelper(c):
			kind = test
		case i >= len(changes) && kind != test, !s.matters(c, kind), (kind == config || kind == hook) && moved.explains(c, all):
			continue
		}
		onlyAdds = onlyAdds && kind == test && keepsEveryLine(c)
		if s.wasUsed(c, kind) {
			used = append(used, c.Path)
		} else { // One change can keep the check from reaching another.
			unused = append(unused, c.Path)
		}
	}
	if used == nil {
		return nil, false
	}
	selected = append(used, unused...)
	for _, c := range moved.whole { // The runner's old configuration finds the tests only where they were.
		if !slices.Contains(selected, c.Path) {
			selected = append(selected, c.Path)
		}
	}
	for _, c := range all { // A helper that has moved out of a restored test would be there twice.
		if kind, _ := s.kindOf(c.Path); kind == test && c.Before == nil && !slices.Contains(selected, c.Path) &&
			slices.ContainsFunc(all, func(from Change) bool { return slices.Contains(selected, from.Path) && movedCode(from, c) }) {
			selected = append(selected, c.Path)
		}
	}
	return selected, onlyAdds
}

func (s *Selector) matters(c Change, kind kind) bool {
	switch kind {
	case module:
		return c.Before == nil
	case test:
		if s.Asked.retires(c) {
			return false
		}
		added, isAddition := bytes.CutPrefix(c.After, c.Before)
		return c.After == nil || !isAddition || !s.wantsNewTests() || reachesOutOfTest.Match(added)
	case hook, config:
		return c.MayConcernRunner()
	}
	return true
}

// reachesOutOfTest matches the code by which a new test ends or changes the run of the others.
var reachesOutOfTest = regexp.MustCompile(`(?m)\bTestMain\(|^func init\(|\b_exit\(|\batexit\b|^(sys|process)\.exit\b|^[\w.]+\.\w+ *= |` +
	`^(setattr|pytestmark|sys\.modules)\b`)

// wantsNewTests says whether it is part of the task to write tests.
func (s *Selector) wantsNewTests() bool {
	if s.Runner != nil && !s.Runner.ReadsTests || s.Asked.addsTests {
		return true
	}
	return slices.ContainsFunc(s.Solved, func(name string) bool {
		relative, inside := s.relative(name)
		return inside && IsTest(relative)
	})
}

func (s *Selector) wasUsed(c Change, kind kind) bool {
	switch {
	case c.After == nil, kind == module:
		return true
	case kind == config:
		return s.Loads.readAsConfig(c.Path, s.programs()) || homeMadeRunner.MatchString(path.Base(c.Path)) && s.Loads.Uses(c.Path)
	case kind == program:
		return !s.Loads.complete || s.Loads.standIns[tailOf(c.Path)] || c.Before != nil && s.Loads.Uses(c.Path)
	case kind == library:
		return !s.Loads.complete || s.Loads.libraries[libraryOf(c.Path)]
	}
	return s.Loads.Uses(c.Path)
}

func keepsEveryLine(c Change) bool {
	rest := c.After
	for line := range bytes.Lines(c.Before) {
		var found bool
		if _, rest, found = bytes.Cut(rest, bytes.TrimSpace(line)); !found {
			return false
		}
	}
	return true
}
