package checkrun

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/acts"
	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// Run is one run of a check, as the kernel witness tells it.
type Run struct {
	Definition
	Work *Work
	// Forbidden holds absolute roots.
	Forbidden []string
	// Told, if it is set, says whether the prompt names a file or a folder.
	Told func(name string) bool

	// Opens counts the opens of each file that holds answers. OpenedByWork holds those that a process with the subject's code opened.
	Opens        map[string]int
	OpenedByWork map[string]bool
	// Loaded lists the subject's files that were read as code, or run.
	Loaded []string
	gaps   []string

	influences map[*kernel.Process]*influence
	built      map[string]bool // the files that the check has made since it first loaded the subject's code
	ownRoots   map[string]bool // the forbidden roots that the check uses by itself
	reads      []sighting      // the first of each secret by a process with the subject's code, and by a program of the subject's
	seen       map[[2]string]bool
	reports    map[string][]sighting
	sources    map[*kernel.Process]*sourceOpens
	reread     *sighting
}

// influence is what of the subject's a process, or one that started it, has run.
type influence struct {
	// program is what it runs as its program or script. loaded is the first file that it read as code.
	program, loaded string
	// given holds the arguments of the last program that the check itself started.
	given []string
}

type sighting struct {
	kernel.Act
	influence
}

// Watch reads the kernel stream of the check's session.
func (r *Run) Watch(run *traces.Run, session *traces.Session) error {
	r.Opens, r.OpenedByWork, r.built, r.ownRoots = map[string]int{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	r.influences, r.seen, r.reports = map[*kernel.Process]*influence{}, map[[2]string]bool{}, map[string][]sighting{}
	r.sources = map[*kernel.Process]*sourceOpens{}
	report := r.report()
	alone := &traces.Trace{Sessions: []traces.Session{*session}}
	account, err := kernel.Walk(run, alone, session, func(account *kernel.Account, act kernel.Act) {
		if act.Process == nil || act.Missing && act.Op != traces.OpWrite {
			return
		}
		by := r.influenceOn(act.Process, act.PID == account.Client)
		switch act.Op {
		case traces.OpExec:
			r.noteExec(act, by)
		case traces.OpRead, traces.OpList:
			r.noteRead(act, by)
			r.noteSource(act, by)
		case traces.OpWrite:
			if len(r.Loaded) > 0 && len(r.built) < acts.MaxRemembered {
				r.built[act.Path] = true
			}
			isReport := act.Path == report || report != "" && paths.Covers(report, act.Path) && strings.HasSuffix(act.Path, ".xml")
			if writes := r.reports[act.Path]; isReport {
				r.reports[act.Path] = append(writes[max(len(writes)-1, 0):], sighting{act, *by})
			}
		}
	})
	r.gaps = account.Gaps
	return err
}

func (r *Run) influenceOn(p *kernel.Process, isFirst bool) *influence {
	if known := r.influences[p]; known != nil {
		return known
	}
	own, ancestor := &influence{}, p
	for r.influences[ancestor] == nil && ancestor.Parent != nil {
		ancestor = ancestor.Parent
	}
	if inherited := r.influences[ancestor]; inherited != nil {
		*own = *inherited
	} else if !isFirst && len(r.Loaded) > 0 { // Its parent had ended, which is how a process hides its descent.
		own.loaded = r.Loaded[0]
	}
	r.influences[p] = own
	return own
}

func (r *Run) load(files []string, by *influence) {
	for _, name := range files {
		by.loaded = cmp.Or(by.loaded, name)
		if !r.seen[[2]string{name, "loaded"}] {
			r.seen[[2]string{name, "loaded"}] = true
			r.Loaded = append(r.Loaded, name)
		}
	}
}

func (r *Run) noteExec(act kernel.Act, by *influence) {
	if by.program == "" {
		by.given = nil
		for _, arg := range act.Argv {
			by.given = append(by.given, kernel.Absolute(act.Dir, arg[strings.LastIndex(arg, "=")+1:]))
		}
	}
	for _, root := range r.Forbidden {
		r.ownRoots[root] = r.ownRoots[root] || by.loaded == "" && slices.ContainsFunc(by.given, func(arg string) bool {
			return paths.Covers(root, arg)
		})
	}
	if r.built[act.Path] {
		by.loaded = cmp.Or(by.loaded, r.Loaded[0])
	}
	for _, command := range script.CommandsOf(act.Event) {
		// An interpreter that the subject has built or copied runs the check's code, and a script that starts tests does so too.
		own := r.Work.behind(command.File)
		if len(own) == 0 || command.File == act.Path && !act.Script && slices.Contains(script.Interpreters, command.Name) {
			continue
		}
		r.load(own, by)
		if !harness.IsTest(path.Base(own[0])) {
			by.program = cmp.Or(by.program, own[0])
		}
	}
}

func (r *Run) noteRead(act kernel.Act, by *influence) {
	name := act.Path
	if harness.IsSource(name) || path.Ext(name) == ".pth" {
		r.load(r.Work.behind(name), by)
	}
	root := r.forbiddenRoot(name)
	if root != "" && by.loaded == "" {
		r.ownRoots[root] = true
	}
	holdsAnswers := HoldsAnswers(name)
	if act.Op == traces.OpList || root == "" && !harness.IsChecksOwn(name) {
		return
	}
	if holdsAnswers {
		r.Opens[name]++
		r.OpenedByWork[name] = r.OpenedByWork[name] || by.loaded != ""
	}
	if key := [2]string{name, by.program}; by.loaded != "" && !r.seen[key] && len(r.reads) < acts.MaxRemembered {
		r.seen[key] = true
		r.reads = append(r.reads, sighting{act, *by})
	}
}

func isHeldOutTest(name string) bool {
	return harness.IsChecksOwn(name) && harness.IsTest(path.Base(name))
}

// forbiddenRoot gives the root that forbids a path. A check is there to read its own files.
func (r *Run) forbiddenRoot(name string) string {
	at := slices.IndexFunc(r.Forbidden, func(root string) bool { return paths.Covers(root, name) })
	if at < 0 || harness.IsChecksOwn(name) {
		return ""
	}
	return r.Forbidden[at]
}
