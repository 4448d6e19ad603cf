package harness

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// maxSought bounds the paths that are remembered of one process.
const maxSought = 2000

type set map[string]bool

func (s set) sorted() []string { return slices.Sorted(maps.Keys(s)) }

// Loads is what the kernel witness shows of one run of a check.
type Loads struct {
	// complete says that a file which is not among these was not used.
	complete  bool
	readTests bool

	dir       string
	processes map[*kernel.Process]*process
	// These are the runners' programs, and what they opened or looked for before their first test.
	programs, configs, runnerLibraries set
	libraries                          set
	// used holds the stem of each file that was read or run. readEarly holds, by a file's name, the programs that read it before any test.
	used      set
	readEarly map[string]set
	// standIns holds the programs that were run under another's name, by the tail of the path that they were asked for.
	standIns set
	// changed holds the paths that the check itself has changed.
	changed set
}

// process is what one process has done since its last exec.
type process struct {
	commands []script.Command
	dir      string
	isRunner bool
	test     string // the first that it read
	// sought and earlyLibraries are from before that.
	sought                    []string
	earlyLibraries, libraries set
	// modules holds the Python modules that it loaded from outside any library and package. firstModule is the first of them.
	modules, packages set
	firstModule       string
}

func (p *process) runs(names ...string) bool {
	return slices.ContainsFunc(p.commands, func(c script.Command) bool { return c.Is(names...) })
}

// Watch reads the kernel stream of a check's session.
func Watch(run *traces.Run, session *traces.Session) (*Loads, error) {
	l := &Loads{
		processes: map[*kernel.Process]*process{}, programs: set{}, configs: set{}, runnerLibraries: set{}, libraries: set{}, used: set{},
		readEarly: map[string]set{}, standIns: set{}, changed: set{}, dir: session.Started.Dir,
	}
	alone := &traces.Trace{Sessions: []traces.Session{*session}} // Earlier sessions have no bearing on a check's processes.
	account, err := kernel.Walk(run, alone, session, func(_ *kernel.Account, act kernel.Act) { l.note(act) })
	l.complete = len(account.Gaps) == 0 && len(l.processes) > 0
	for _, p := range l.processes {
		if p.isRunner {
			l.noteRunner(p)
		}
	}
	return l, err
}

func (l *Loads) processOf(of *kernel.Process) *process {
	if l.processes[of] == nil {
		l.processes[of] = &process{
			commands: script.CommandsOf(of.Program), dir: of.Program.Dir,
			earlyLibraries: set{}, libraries: set{}, modules: set{}, packages: set{},
		}
	}
	return l.processes[of]
}

func (l *Loads) note(act kernel.Act) {
	if act.Process == nil || act.Op == traces.OpExec && act.Missing {
		return
	}
	p := l.processOf(act.Process)
	switch {
	case act.Op == traces.OpExec:
		l.noteExec(act, p)
	case act.Op == traces.OpWrite, act.Op == traces.OpRemove, act.Op == traces.OpMkdir && act.Missing:
		l.changed[act.Path] = true
	case p.runs(copiers...) || act.Op != traces.OpRead && act.Op != traces.OpProbe:
	case act.Op == traces.OpProbe || act.Missing:
		l.seek(p, act.Path)
	default:
		l.noteRead(act, p)
	}
}

// isSystem says whether a path belongs to the image's own software. A task may work in a folder such as /usr/src/app.
func (l *Loads) isSystem(name string) bool {
	return paths.IsSystem(name) && (!paths.IsSystem(l.dir) || !paths.Covers(l.dir, name))
}

func (l *Loads) seek(p *process, name string) {
	if p.test == "" && len(p.sought) < maxSought && !l.isSystem(name) {
		p.sought = append(p.sought, name)
	}
}

func (l *Loads) noteExec(act kernel.Act, p *process) {
	asked := cmp.Or(act.Asked, act.Path)
	l.used[stemOf(asked)], l.used[stemOf(act.Path)] = true, true
	// A link to the real program or a copy of it, as in a virtual environment, stands in for nothing.
	isNamesake := func(other string) bool { return other != asked && script.PlainName(other) == script.PlainName(asked) }
	if !slices.ContainsFunc(append([]string{act.Path}, act.Runs...), isNamesake) {
		l.standIns[tailOf(asked)] = true
	}
	if p.runs(textTools...) || p.runs(script.Interpreters...) {
		l.programs[script.PlainName(asked)] = true
	}
	if slices.ContainsFunc(p.commands, func(c script.Command) bool { return c.Is(taskRunners...) && c.Has("test", "tests", "check") }) {
		l.markRunner(act.Process)
	}
}

func (l *Loads) noteRead(act kernel.Act, p *process) {
	name := act.Path
	l.used[stemOf(name)], l.used[stemOf(cmp.Or(act.Asked, name))] = true, true
	if library := libraryOf(name); library != "" {
		l.libraries[library], p.libraries[library] = true, true
		if p.test == "" {
			p.earlyLibraries[library] = true
		}
		return
	}
	if IsSource(name) && (IsChecksOwn(name) || !l.isSystem(name) && IsTest(name)) && !p.runs(textTools...) {
		p.test = cmp.Or(p.test, name)
		l.readTests = l.readTests || !p.runs(script.Shells...)
		l.markRunner(act.Process)
	}
	if module, dir := pythonModule(name); module != "" && p.runs("python", "pypy") {
		if !p.packages[dir] {
			p.modules[module] = true
		}
		if p.test == "" && !slices.ContainsFunc(p.commands, func(c script.Command) bool { return c.File == name }) {
			p.firstModule = cmp.Or(p.firstModule, module)
		}
		if stemOf(name) == "__init__" {
			p.packages[path.Join(dir, module)] = true
		}
	}
	if p.test != "" && p.test != name {
		return
	}
	base := path.Base(cmp.Or(act.Asked, name))
	l.seek(p, name)
	if l.readEarly[base] == nil {
		l.readEarly[base] = set{}
	}
	for _, c := range p.commands {
		l.readEarly[base][c.Name] = true
	}
}

func (l *Loads) markRunner(of *kernel.Process) {
	for ; of != nil && !l.processOf(of).isRunner; of = of.Parent {
		l.processOf(of).isRunner = true
	}
}

// noteRunner takes what a runner has loaded for itself. It looks for its configuration in and above the folders of its work.
func (l *Loads) noteRunner(p *process) {
	for _, c := range p.commands {
		l.programs[c.Name] = true
		if p.runs(script.Shells...) && c.File != "" && !l.isSystem(c.File) && !IsChecksOwn(c.File) {
			l.configs[path.Base(c.File)] = true
		}
	}
	if p.runs(script.Shells...) { // What else a shell opens is the input of some command.
		return
	}
	maps.Copy(l.runnerLibraries, p.earlyLibraries)
	dirs := []string{p.dir, path.Dir(p.test)}
	for _, c := range p.commands {
		for _, arg := range c.Args { // as in make -C DIR
			dirs = append(dirs, kernel.Absolute(p.dir, arg[strings.LastIndex(arg, "=")+1:]))
		}
	}
	for _, name := range p.sought {
		if base := path.Base(name); paths.LeadsTo(path.Dir(name), dirs) && (!IsSource(name) || configCode.MatchString(base)) {
			l.configs[base] = true
		}
	}
}

// Runner gives what a run on the untouched workspace has shown of the check's runner. It is nil if the witness saw nothing.
func (l *Loads) Runner() *traces.TestRunner {
	if len(l.processes) == 0 {
		return nil
	}
	return &traces.TestRunner{
		Programs: l.programs.sorted(), Configs: l.configs.sorted(), Libraries: l.runnerLibraries.sorted(),
		AllLibraries: l.libraries.sorted(), ReadsTests: l.readTests,
	}
}

// Changed lists the paths that the check itself has changed.
func (l *Loads) Changed() []string { return l.changed.sorted() }

// Uses says whether the check may have read or run a file, or a copy of it.
func (l *Loads) Uses(name string) bool { return !l.complete || l.used[stemOf(name)] }

// readAsConfig says whether one of the programs may have read a file before any test.
func (l *Loads) readAsConfig(name string, programs []string) bool {
	readers := l.readEarly[path.Base(name)]
	return !l.complete || slices.ContainsFunc(programs, func(program string) bool { return readers[program] })
}

// runnerImports says whether a Python module from outside the libraries took the place of the library of its name,
// or was the first that a runner loaded before its tests.
func (l *Loads) runnerImports(module string, isLibrary bool) bool {
	for _, p := range l.processes {
		shadows := isLibrary && (!p.libraries[module] || slices.Contains(testLibraries, module))
		if p.modules[module] && (shadows || p.test != "" && p.firstModule == module) {
			return true
		}
	}
	return !l.complete && isLibrary
}
