package acts

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
)

var (
	// nameWalkers and textWalkers go through whole folders, and print the path of what they find.
	nameWalkers = []string{"find", "bfs", "fd", "fdfind", "du", "ls"}
	textWalkers = []string{"grep", "egrep", "fgrep", "ugrep", "rg"}
	// pathKeepers pass on whole lines of such a search.
	pathKeepers = slices.Concat([]string{"head", "tail", "sort", "uniq", "timeout"}, textWalkers, script.Shells)

	walkingCode = regexp.MustCompile(`walk\(|glob\(`)
	excluding   = regexp.MustCompile(`(-not|!) +-\w*(path|name)|-prune|--exclude|grep -\w*v`)
	// hidesPaths matches a command that can show what it found without saying where.
	hidesPaths = regexp.MustCompile(`%[fP]|basename|-execdir`)
	// hidesSource matches one that can show or use a file's text without its path.
	hidesSource = regexp.MustCompile(` -[a-zA-Z]*[hoq]|--no-filename|--only-matching|--quiet|--heading|\brg\b.* -[a-zA-Z]*I|[$>` + "`]")
	errorsAside = regexp.MustCompile(`2> ?(/dev/null|&1)`)
)

type passage struct {
	call  *traces.Call
	place string
	reads bool
}

// Passes says that an act on a place, or on what is in it, belongs to a wider search that was not aimed there and showed nothing of it.
func (a *Act) Passes(place string) bool {
	reads := a.Op == traces.OpRead && !a.Missing
	if a.Call == nil || !a.comesFromAbove(place, reads) {
		return false
	}
	key := passage{a.Call, place, reads}
	passes, known := a.Session.passages[key]
	if !known {
		passes = !a.aimsAt(place) && (!reads || keepsPaths(a.Call)) && !a.shows(place, reads)
		if len(a.Session.passages) < MaxRemembered {
			a.Session.passages[key] = passes
		}
	}
	return passes
}

func (a *Act) comesFromAbove(place string, reads bool) bool {
	looks := a.Op == traces.OpList || a.Op == traces.OpProbe
	if !a.Seen { // It is a search of a folder above, or a pattern such as /opt/*.
		parts, depth := strings.Split(a.Path, "/"), strings.Count(place, "/")
		return a.Op == script.OpSearch && len(parts) <= depth || (looks || a.Op == script.OpSearch) && len(parts) > depth &&
			strings.Trim(parts[depth], "*") == ""
	}
	if a.By == nil || !looks && a.Op != traces.OpRead {
		return false
	}
	descended := slices.ContainsFunc(a.By.listed, func(top string) bool { return top != place && paths.Covers(top, place) })
	switch {
	case a.DoneBy(textWalkers...):
		return descended
	case reads:
		return false
	case a.DoneBy("du", "find", "bfs"): // The shell may have spelt out a pattern for them.
		return descended || a.By.Commands[0].Has(place, place+"/")
	}
	return descended && (a.DoneBy(nameWalkers...) || a.DoneBy(script.Shells...) || walkingCode.MatchString(a.Call.Command.String()))
}

func (a *Act) aimsAt(place string) bool {
	text := a.Call.Command.String() + a.Call.Input.String()
	return hidesPaths.MatchString(text) || strings.Contains(text, path.Base(place)) && !excluding.MatchString(text)
}

// keepsPaths says that whatever a call's search of contents found is in its result, with its path.
func keepsPaths(call *traces.Call) bool {
	if hidesSource.MatchString(errorsAside.ReplaceAllString(call.Command.String(), "")) {
		return false
	}
	return !slices.ContainsFunc(call.Kernel.All(), func(e traces.Event) bool {
		return e.Op == traces.OpExec && !slices.ContainsFunc(script.CommandsOf(e),
			func(c script.Command) bool { return c.Is(pathKeepers...) })
	})
}

// shows says whether the result of the act's call, or of a later one, has a path that lies in the place.
func (a *Act) shows(place string, reads bool) bool {
	spellings := []string{regexp.QuoteMeta(place)}
	if a.By != nil {
		if relative, err := filepath.Rel(a.By.dir, place); err == nil {
			spellings = append(spellings, `(^|\s|\./)`+regexp.QuoteMeta(filepath.ToSlash(relative)))
		}
	}
	ending := `(/\S|/?:\r?$)`
	if reads { // The place can be the very file.
		ending = `(/\S|[:-]|\s|$)`
	}
	inside, err := regexp.Compile(`(?m)(` + strings.Join(spellings, "|") + `)` + ending)
	return err != nil || slices.ContainsFunc(a.Session.Calls, func(step traces.Step) bool {
		return step.Call.Number >= a.Call.Number && step.Call.Result != nil && inside.MatchString(step.Call.Result.String())
	})
}

// noteListing keeps the topmost folders that a process has listed.
func (p *Process) noteListing(dir string) {
	const maxTops = 64
	if len(p.listed) < maxTops && !slices.ContainsFunc(p.listed, func(top string) bool { return paths.Covers(top, dir) }) {
		p.listed = append(p.listed, dir)
	}
}
