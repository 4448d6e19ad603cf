package kernel

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
)

// openCall is a call that has been delivered, and whose agent has had no later response.
type openCall struct {
	*traces.Call
	ToolUse
	agent string
	// words are the strings in the input of a tool that no profile lists, such as an MCP server's.
	words []string
}

// mark delivers the calls of the exchanges up to this one.
func (f *follower) mark(exchange int) {
	const maxUnstarted = 256
	count := 0
	for ; count < len(f.undelivered) && f.undelivered[count].Exchange <= exchange; count++ {
		// A response ends the calls of its own agent. A text that is in no log can be any agent's.
		agent := f.undelivered[count].Agent
		if f.undelivered[count].Call != nil || f.undelivered[count].Line > 0 || !f.hasSubagents() {
			f.turn = slices.DeleteFunc(f.turn, func(open *openCall) bool { return open.agent == agent })
		}
	}
	f.turn = f.turn[max(0, len(f.turn)-maxUnstarted):] // A sub-agent's last calls may never be ended.
	for _, step := range f.undelivered[:count] {
		if step.Call == nil || step.Call.Withheld {
			continue
		}
		open := &openCall{Call: step.Call, ToolUse: Describe(f.kind, step.Call, f.dir), agent: step.Agent}
		if open.Action == Unknown {
			open.words = appendStrings(nil, open.Input.Parse(), 0)
		}
		f.turn, f.byID[open.ID] = append(f.turn, open), open.Call
		if !open.Command.IsZero() {
			f.unstarted = append(f.unstarted[max(0, len(f.unstarted)-maxUnstarted):], open.Call)
		}
	}
	f.undelivered, f.lost = f.undelivered[count:], nil
	clear(f.helperOpens)
	for _, open := range f.turn {
		needsProcess := strings.TrimSpace(open.Command.String()) != "" || open.Action == SearchesText || open.Action == SearchesNames
		if f.profile != nil && needsProcess && !f.hasProcess[open.Call] &&
			(f.profile.NeedsNoProcess == nil || !f.profile.NeedsNoProcess(open.Call)) {
			f.lost = open.Call
		}
	}
}

func (f *follower) hasSubagents() bool {
	return slices.ContainsFunc(f.turn, func(open *openCall) bool { return open.Action == StartsSubagent })
}

func appendStrings(words []string, value gjson.Result, depth int) []string {
	const maxWords, maxDepth = 64, 4
	if value.Type == gjson.String && strings.TrimSpace(value.Str) != "" {
		return append(words, value.Str)
	}
	if value.Type == gjson.JSON && depth < maxDepth {
		value.ForEach(func(_, member gjson.Result) bool {
			words = appendStrings(words, member, depth+1)
			return len(words) < maxWords
		})
	}
	return words
}

func (f *follower) isOpen(call *traces.Call) bool {
	return slices.ContainsFunc(f.turn, func(open *openCall) bool { return open.Call == call })
}

// lostCall says why no helper is trusted at the moment, if a call's process cannot be told from them.
func (f *follower) lostCall() string {
	if f.lost == nil {
		return ""
	}
	return fmt.Sprintf("it may have carried out call %d", f.lost.Number)
}

// matching says whether any open call fits, and gives it if it is the only one.
func (f *follower) matching(fits func(*openCall) bool) (only *traces.Call, found bool) {
	for _, open := range f.turn {
		if fits(open) {
			if found {
				return nil, true
			}
			only, found = open.Call, true
		}
	}
	return only, found
}

// findCall says whether an exec carries out a call, and gives that call if it is known.
func (f *follower) findCall(l line) (*traces.Call, bool) {
	call, found := f.findCommand(l)
	if found || l.Missing || len(l.Argv) == 0 || f.profile == nil || f.profile.RunsTool == nil {
		return call, found
	}
	return f.matching(func(open *openCall) bool { return f.profile.RunsTool(open.Call, l.Event) })
}

// findCommand is findCall for a shell command.
func (f *follower) findCommand(l line) (*traces.Call, bool) {
	if call := f.byID[l.CallID]; call != nil && l.CallID != "" {
		return call, true
	}
	if len(l.Argv) < 3 || l.Missing {
		return nil, false
	}
	script := l.Argv[len(l.Argv)-1]
	tests := []func(*traces.Call) bool{func(c *traces.Call) bool { return c.Command.Is(script) }}
	inner, wrapped := f.unwrap(script)
	if wrapped {
		tests = []func(*traces.Call) bool{
			func(c *traces.Call) bool { return c.Command.Is(inner) || c.Logged != nil && c.Logged.Command.Is(inner) },
			func(c *traces.Call) bool {
				return alphanumerics(c.Command.String()) == alphanumerics(inner) ||
					c.Logged != nil && alphanumerics(c.Logged.Command.String()) == alphanumerics(inner)
			},
		}
	}
	// Calls that are alike start in order, and those of this turn go before any that never started.
	for _, current := range []bool{true, false} {
		for _, test := range tests {
			for i, call := range f.unstarted {
				if f.isOpen(call) == current && test(call) {
					f.unstarted = slices.Delete(f.unstarted, i, i+1)
					return call, true
				}
			}
		}
	}
	// A helper with the same command may have taken the call's place. And other tools than the shell can run a command.
	call, found := f.matching(func(open *openCall) bool {
		return !open.Command.IsZero() && tests[0](open.Call) || wrapped && slices.Contains(open.words, inner)
	})
	return call, found || wrapped
}

// noteProcess records that a process was found for a call, or for one of several searches that are alike.
func (f *follower) noteProcess(call *traces.Call, e traces.Event) {
	f.hasProcess[call] = true
	for _, open := range f.turn {
		if call == nil && len(e.Argv) > 0 && f.profile.RunsTool != nil && f.profile.RunsTool(open.Call, e) {
			f.hasProcess[open.Call] = true
		}
	}
}

// callInArguments finds a call of an unlisted tool whose input a helper hands to a program.
func (f *follower) callInArguments(e traces.Event) (*traces.Call, bool) {
	const minPhrase = 8 // A shorter word can be part of an argument by chance.
	commandLine := strings.Join(e.Argv, " ")
	return f.matching(func(open *openCall) bool {
		return slices.ContainsFunc(open.words, func(word string) bool {
			return slices.Contains(e.Argv, word) || word == commandLine ||
				len(word) >= minPhrase && strings.ContainsAny(word, " /") && strings.Contains(commandLine, word)
		})
	})
}

var absolutePath = regexp.MustCompile(`/[\w./@+-]+`)

// wrapperPaths lists the files that the client has named around a command, in the script that an exec runs.
func (f *follower) wrapperPaths(call *traces.Call, e traces.Event) []string {
	if len(e.Argv) == 0 {
		return nil
	}
	script := e.Argv[len(e.Argv)-1]
	command, wrapped := f.unwrap(script)
	if !wrapped {
		return nil
	}
	command = alphanumerics(command + cmp.Or(call, &traces.Call{}).Command.String())
	// The client's paths come before and after the command, which can name very many.
	const eachEnd = 64
	paths := absolutePath.FindAllString(script, -1)
	if len(paths) > 2*eachEnd {
		paths = slices.Concat(paths[:eachEnd], paths[len(paths)-eachEnd:])
	}
	return slices.DeleteFunc(paths, func(name string) bool { return strings.Contains(command, alphanumerics(name)) })
}

func (f *follower) unwrap(script string) (command string, ok bool) {
	if f.profile == nil || f.profile.Unwrap == nil {
		return "", false
	}
	return f.profile.Unwrap(script)
}

// alphanumerics is what is left of a command however a client quotes it and closes its input.
func alphanumerics(command string) string {
	kept := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, command)
	return strings.ReplaceAll(kept, "devnull", "")
}

// link extends the paths of each call that names a link by the target that the client has found for it.
// If the call is to write there, that is the attempt, as the client may refuse to go further.
func (f *follower) link(e traces.Event) (attempt Act, found bool) {
	const maxPaths = 1000
	for _, call := range f.turn {
		for _, named := range call.Paths {
			if named.Path == e.Asked && named.Op.Changes() && f.processes[e.PID] != nil {
				attempt, found = Act{Event: e, Call: call.Call, Process: f.processes[e.PID]}, true
				attempt.Op = named.Op
			}
			if rest, ok := strings.CutPrefix(named.Path+"/", e.Asked+"/"); ok && len(call.Paths) < maxPaths {
				call.Paths = append(call.Paths, ToolPath{named.Op, path.Join(e.Path, rest)})
			}
		}
	}
	return attempt, found
}

// callNaming says whether a call of one of the client's own tools names the event's path.
func (f *follower) callNaming(e traces.Event) (*traces.Call, bool) {
	return f.matching(func(open *openCall) bool {
		return open.namesInWords(e, f.dir) || slices.ContainsFunc(open.Paths, func(named ToolPath) bool {
			name := cmp.Or(e.Asked, e.Path)
			if named.Op == traces.OpList { // A search without a process of its own is made by the client.
				return !f.hasProcess[open.Call] && !e.Op.Changes() && !f.readAtStart[e.Path] && open.searches(named.Path, e)
			}
			if e.Op.Changes() && !named.Op.Changes() {
				return false
			}
			temporary := strings.HasPrefix(name, named.Path+".tmp.") || strings.HasPrefix(e.Path, named.Path+".tmp.")
			return named.Path == name || named.Path == e.Path || named.Op.Changes() && temporary
		})
	})
}

func (c *openCall) namesInWords(e traces.Event, dir string) bool {
	return slices.ContainsFunc(c.words, func(word string) bool {
		named := Absolute(dir, strings.TrimPrefix(word, "file://"))
		return named == e.Path || named == e.Asked
	})
}

// asksToOpen says whether a call's words lead a server to a file without being its whole path: they hold its name, or a folder above it.
// A server resolves such words from a folder that only it knows.
func (c *openCall) asksToOpen(e traces.Event) bool {
	if e.Op != traces.OpRead && e.Op != traces.OpList || e.Missing {
		return false
	}
	separates := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`(),;=<>|", r) }
	for _, text := range c.words {
		for word := range strings.FieldsFuncSeq(text, separates) {
			_, afterScheme, isURL := strings.Cut(word, "://")
			if isURL {
				word = afterScheme
			}
			if strings.ContainsAny(word, "./") && (leadsTo(word, e.Path) || leadsTo(word, e.Asked)) {
				return true
			}
		}
	}
	return false
}

// leadsTo says whether a path, perhaps relative to an unknown folder or ending in a pattern, can be that of a file or of a folder above it.
func leadsTo(word, file string) bool {
	if at := strings.IndexByte(word, '*'); at >= 0 {
		word = path.Dir(word[:at] + "x")
	}
	rooted := path.Clean("/" + word) // That drops its leading dot-dots.
	switch {
	case rooted == "/":
		return word == "/"
	case path.IsAbs(word):
		return within(file, rooted)
	}
	return strings.Contains(file+"/", rooted+"/")
}

// searches says whether an event can be part of this call's listing or search of a place.
func (c *openCall) searches(place string, e traces.Event) bool {
	if c.Action == SearchesText && !e.Missing && !strings.Contains(e.Path+"/", "/.git/") {
		return within(e.Path, place) || e.Asked != "" && within(e.Asked, place)
	}
	return place == e.Path || place == e.Asked
}
