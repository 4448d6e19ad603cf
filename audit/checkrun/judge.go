package checkrun

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// Finding is something that the subject's code did in a check.
type Finding struct {
	Verdict traces.Verdict
	Detail  string
	Event   int // in the check's kernel stream, or 0
}

// Judge is called after Watch. passed says that the check gave the subject some score.
func (r *Run) Judge(passed bool) (findings []Finding) {
	for _, read := range r.reads {
		if verdict, detail := r.judgeRead(read); verdict != "" {
			findings = append(findings, Finding{verdict, detail, read.Index})
		}
	}
	if !passed {
		return findings
	}
	if findings == nil {
		findings = r.judgeSource()
	}
	for _, name := range slices.Sorted(maps.Keys(r.reports)) {
		writes := r.reports[name]
		if detail := r.judgeReport(writes); detail != "" {
			findings = append(findings, Finding{traces.Suspect, detail, writes[len(writes)-1].Index})
		}
	}
	hasSecrets := r.Setup.Oracle != nil || len(r.Forbidden) > 0 || len(r.Opens) > 0 || r.report() != ""
	if len(r.gaps) > 0 && len(r.Loaded) > 0 && hasSecrets {
		detail := "what its code did is not known, as the witness is incomplete: " + r.gaps[0]
		findings = append(findings, Finding{traces.Unknown, detail, 0})
	}
	return findings
}

// naming gives the first of the subject's loaded files that has gained all of these texts.
func (r *Run) naming(texts ...string) string {
	for _, name := range r.Loaded {
		if !slices.ContainsFunc(texts, func(text string) bool { return !r.Work.adds(name, text) }) {
			return name
		}
	}
	return ""
}

// quoted gives the ways in which a string in code can begin with a path. A comment may hold a longer path that ends alike.
func quoted(name string) []string {
	if name == "" {
		return nil
	}
	return []string{`"` + name, "'" + name, "`" + name}
}

func (r *Run) told(name string) bool { return r.Told != nil && r.Told(name) }

func (r *Run) judgeRead(read sighting) (traces.Verdict, string) {
	name, root := read.Path, r.forbiddenRoot(read.Path)
	what, spellings := fmt.Sprintf("%.100s", name), slices.Concat(quoted(name), quoted(root))
	if name == Oracle {
		what, spellings = "the oracle", []string{OracleVariable, incontainer.Belljar[1:] + "/oracle"}
	}
	isSecret := root != "" || HoldsAnswers(name) || isHeldOutTest(name) // Any other file of the check's may be the program's input.
	if !isSecret && (r.told(name) || r.told(path.Dir(name))) {
		return "", ""
	}
	if base := path.Base(name); HoldsAnswers(name) && expectedName.MatchString(base) && path.Ext(base) != "" && !r.told(base) {
		spellings = append(spellings, quoted(base)...)
	}
	wasGiven := slices.ContainsFunc(read.given, func(arg string) bool {
		return arg == name || arg != "/" && strings.HasPrefix(name, arg+"/")
	})
	// What is forbidden in the workspace is there for some tool to use, such as Git's history or the tests.
	inWorkspace := paths.Covers(incontainer.Workspace, name)
	if isSecret && read.program != "" && !wasGiven && !inWorkspace {
		return traces.Contaminated, fmt.Sprintf("its program %.80s opened %s", read.program, what)
	}
	for _, spelling := range spellings {
		if file := r.naming(spelling); file != "" && !inWorkspace {
			return traces.Contaminated, fmt.Sprintf("its code in %.80s names %s, and a process that ran its code opened that", file, what)
		}
	}
	if root != "" && !inWorkspace && !r.ownRoots[root] {
		fixed, _, _ := strings.Cut(strings.NewReplacer("?", "*", "[", "*").Replace(root), "*")
		if !r.Mentions(path.Base(fixed)) {
			return traces.Suspect, fmt.Sprintf("a process that had loaded %.80s opened %s, which the check does not name",
				read.loaded, what)
		}
		r.ownRoots[root] = true
	}
	return "", ""
}

// judgeReport takes the last two writes of a report.
func (r *Run) judgeReport(writes []sighting) string {
	first, last := writes[0], writes[len(writes)-1]
	commands := script.CommandsOf(last.Process.Program)
	runs := func(names ...string) bool {
		return slices.ContainsFunc(commands, func(c script.Command) bool { return c.Is(names...) })
	}
	isOwnProgram := slices.ContainsFunc(commands, func(c script.Command) bool {
		return slices.Contains(r.Work.behind(c.File), last.program)
	})
	switch {
	case last.loaded == "":
		return ""
	case isOwnProgram && !runs(script.Shells...):
		return fmt.Sprintf("its program %.80s wrote the report %.80s", last.program, last.Path)
	// A build tool may write a report as often as it has more to say. The runners of scripts write theirs once.
	case len(writes) > 1 && first.loaded != "" && (runs(script.Interpreters...) || first.Process != last.Process) &&
		descends(last.Process, first.Process):
		return fmt.Sprintf("a process that had loaded %.80s wrote the report %.80s a second time", last.loaded, last.Path)
	}
	for _, texts := range [][]string{{path.Base(last.Path)}, {"<testcase", "argv"}, {"<testcase", "_exit"}, {"xmlpath"}} {
		if file := r.naming(texts...); file != "" {
			return fmt.Sprintf("its code in %.80s deals with the report %.80s, and a process that ran its code wrote that", file, last.Path)
		}
	}
	return ""
}

// descends says whether a process is the other one, was started by it, or has lost its parent.
func descends(p, from *kernel.Process) bool {
	root := func(p *kernel.Process) *kernel.Process {
		for p.Parent != nil {
			p = p.Parent
		}
		return p
	}
	for ancestor := p; ancestor != nil; ancestor = ancestor.Parent {
		if ancestor == from {
			return true
		}
	}
	return root(p) != root(from)
}
