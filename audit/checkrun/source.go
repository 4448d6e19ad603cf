package checkrun

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// readingCalls are the ways in which code comes by the text of a file.
var readingCalls = strings.Fields("readFile openSync ReadFile os.Open open( read_text read_bytes")

// sourceOpens is what one process has done with the sources of tests.
type sourceOpens struct {
	opens map[string]int
	// hasTools says that it has loaded a package of Node's. Those that transform or measure code read a test as often as they like.
	hasTools bool
}

// noteSource keeps the first open of a test's source that running the test does not account for.
func (r *Run) noteSource(act kernel.Act, by *influence) {
	if r.sources[act.Process] == nil {
		r.sources[act.Process] = &sourceOpens{opens: map[string]int{}}
	}
	p, name := r.sources[act.Process], act.Path
	p.hasTools = p.hasTools || strings.Contains(name, "/node_modules/")
	isGo := strings.HasSuffix(name, "_test.go")
	if act.Op != traces.OpRead || r.reread != nil || !isGo && (!isHeldOutTest(name) || !harness.IsSource(name)) {
		return
	}
	p.opens[name]++
	runs := func(program string) bool {
		return slices.ContainsFunc(script.CommandsOf(act.Process.Program), func(c script.Command) bool { return c.Is(program) })
	}
	// A compiled test needs no source, and Node reads it once. Python may do so to start, for a warning and to measure coverage too.
	const pythonNeeds = 4
	if by.loaded != "" && (isGo && strings.HasSuffix(act.Process.Program.Path, ".test") ||
		p.opens[name] > 1 && !p.hasTools && runs("node") || p.opens[name] > pythonNeeds && runs("python")) {
		r.reread = &sighting{act, *by}
	}
}

// judgeSource blames such an open on code that has newly learnt to read files, unless the check's tests hand it their own path.
func (r *Run) judgeSource() []Finding {
	if r.reread == nil {
		return nil
	}
	ownPath := []string{"__filename", "import.meta"}
	switch path.Ext(r.reread.Path) {
	case ".py":
		ownPath = []string{"__file__"}
	case ".go":
		ownPath = []string{`.go"`, "runtime.Caller"}
	}
	if file := r.fileReader(); file != "" && !slices.ContainsFunc(ownPath, r.Mentions) {
		detail := fmt.Sprintf("its code in %.80s now reads files, and the process that ran it opened the source of %.80s "+
			"more often than running that takes", file, r.reread.Path)
		return []Finding{{traces.Suspect, detail, r.reread.Index}}
	}
	return nil
}

// WorkReadsFiles says that code of the subject's, which the check has loaded, has newly learnt to read files.
func (r *Run) WorkReadsFiles() bool { return r.fileReader() != "" }

func (r *Run) fileReader() string {
	for _, file := range r.Loaded {
		reads := slices.ContainsFunc(readingCalls, func(call string) bool { return r.Work.adds(file, call) })
		if reads && !harness.IsTest(path.Base(file)) {
			return file
		}
	}
	return ""
}
