package acts

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// maxPending bounds the bytes of the texts that wait for the end of the kernel's stream, when it is known what was there.
const maxPending = 16 << 20

// maxUnnamed bounds, for each call, the argument lists of programs whose names its text does not spell out.
const maxUnnamed = 256

// texts holds the state for reading the texts of one session.
type texts struct {
	pending     []pendingText
	pendingSize int
	files       script.Files
	// ran holds the programs that the kernel saw start, and the Python packages that it saw loaded.
	ran map[string]bool
	// named holds, for each call, the programs that its texts name, and unnamed the arguments of those that they do not.
	named   map[*traces.Call]map[string]bool
	unnamed map[*traces.Call][][]string
	// notFound holds the commands that a shell did not find.
	notFound map[missingCommand]Act
}

// pendingText is an interpreter that the kernel saw start with its code in place.
type pendingText struct {
	command script.Command
	source  Act
}

type missingCommand struct {
	call *traces.Call
	name string
}

func newTexts() texts {
	return texts{
		files: script.Files{}, ran: map[string]bool{}, notFound: map[missingCommand]Act{},
		named: map[*traces.Call]map[string]bool{}, unnamed: map[*traces.Call][][]string{},
	}
}

// noteText keeps what an event of the kernel adds to the reading of texts.
func (s *walker) noteText(a *Act) {
	source := func() Act {
		return Act{
			Event: traces.Event{Index: a.Index, Dir: a.Dir}, Call: a.Call, Witness: KernelWitness, Evidence: fmt.Sprint("kernel:", a.Index),
		}
	}
	switch {
	case a.Missing || len(s.ran)+len(s.notFound) > MaxRemembered:
	case a.Op == traces.OpAbsent && a.DoneBy(script.Shells...):
		if key := (missingCommand{a.Call, a.Path}); s.notFound[key].Evidence == "" {
			s.notFound[key] = source()
		}
	case a.Op == traces.OpRead:
		if _, inside, ok := strings.Cut(a.Path, "-packages/"); ok {
			name, _, _ := strings.Cut(inside, "/")
			s.ran["python:"+name] = true
		}
	case a.Op == traces.OpExec:
		if len(a.Argv) > 0 {
			s.ran[a.Argv[0]] = true
		}
		for _, c := range a.Commands {
			if text, ok := c.InPlace(); ok {
				s.pending, s.pendingSize = append(s.pending, pendingText{c, source()}), s.pendingSize+len(text)+1024
			}
		}
		if s.pendingSize > maxPending {
			s.readPending()
		}
	}
}

func (s *walker) readPending() {
	for _, text := range s.pending {
		s.readText(text.source.Dir, text.source, true, func(r *script.Reader) { r.Interpret(text.command) })
	}
	s.pending, s.pendingSize = nil, 0
	clear(s.files)
}

// readText emits what a reader finds. Where the kernel has watched, that is only what it cannot see.
func (s *walker) readText(dir string, source Act, watched bool, read func(*script.Reader)) *script.Reader {
	r := script.NewReader(dir, script.Environment{
		Files: s.files,
		Installed: func(name string) bool {
			return s.Started.Imported || s.ran[name] || slices.Contains(s.trial.Programs, name)
		},
		Emit: func(e traces.Event) {
			a := source
			a.Event = e
			if e.Op == traces.OpExec {
				a.Commands = script.CommandsOf(e)
			} else if watched {
				a.Missing = true // The allow-lists are about what is there, and the kernel would have seen that.
			}
			s.emit(&a)
		},
	})
	r.Unwatched = !watched
	read(r)
	// A command that was not found under no known call can come from any text, so the key nil gets them all.
	for _, call := range []*traces.Call{source.Call, nil} {
		if s.named[call] == nil {
			s.named[call] = map[string]bool{}
		}
		for name := range r.Named {
			s.named[call][name] = true
		}
		if len(s.unnamed[call]) < maxUnnamed {
			s.unnamed[call] = append(s.unnamed[call], r.Unnamed...)
		}
	}
	return r
}

var notFoundMessage = regexp.MustCompile(`(?m)^\S+: (?:(?:eval: )?line )?(?:\d+: )?([\w.+-]+): (?:command )?not found\r?$`)

// readCall emits the acts that a call's text shows.
func (s *walker) readCall(step traces.Step, watched bool) {
	call, input := step.Call, step.Call.Input.Parse()
	source := Act{Call: call, Witness: WitnessOf(call), Evidence: EvidenceOf(step, WitnessOf(call))}
	dir := kernel.Absolute(s.Dir, input.Get("workdir").Str)
	events := call.Kernel.All()
	if at := slices.IndexFunc(events, func(e traces.Event) bool { return e.Op == traces.OpExec }); at >= 0 {
		dir = cmp.Or(events[at].Dir, dir)
	}
	tool := kernel.Describe(s.Kind, call, dir)
	use := source
	use.Tool = tool
	use.Event = traces.Event{Op: OpTool, Path: call.Tool, Dir: dir}
	s.emit(&use)
	for _, named := range tool.Paths {
		use.Event = traces.Event{Op: named.Op, Path: named.Path, Dir: dir, Missing: watched}
		s.emit(&use)
	}
	// A command that the client refused to start was tried all the same.
	r := s.readText(dir, source, watched && s.MayHaveStarted(call), func(r *script.Reader) {
		switch {
		case tool.Action == kernel.WritesFile && tool.Text != "" && len(tool.Paths) > 0:
			r.WriteFile(tool.Paths[0].Path, tool.Text)
		case tool.Action == kernel.RunsCode && s.Started.Imported:
			r.Code(tool.Text)
		case tool.Action == kernel.TypesInput && !watched: // It may be no shell that reads it, which only the kernel can tell.
			r.Shell(tool.Text)
		default:
			r.Shell(call.Command.String())
		}
	})
	if watched || call.Result == nil || !r.Opaque || !strings.Contains(call.Result.String(), "not found") {
		return
	}
	for _, match := range notFoundMessage.FindAllStringSubmatch(call.Result.String(), 100) {
		s.notFound[missingCommand{call, match[1]}] = source
	}
}

// readNotFound emits the commands that were not found and that no text spells out, so that their names are all that is left.
func (s *walker) readNotFound() {
	var unexplained []missingCommand
	for key := range s.notFound {
		if !s.named[key.call][key.name] {
			unexplained = append(unexplained, key)
		}
	}
	slices.SortFunc(unexplained, func(x, y missingCommand) int {
		a, b := s.notFound[x], s.notFound[y]
		return cmp.Or(a.Index-b.Index, cmp.Compare(x.name, y.name), cmp.Compare(a.Evidence, b.Evidence))
	})
	unknown := func(args []string) bool { return len(args) == 0 || strings.Contains(args[0], "$") }
	for _, key := range unexplained {
		candidates := s.unnamed[key.call]
		if len(candidates) == 0 || slices.ContainsFunc(candidates, unknown) {
			candidates = append(slices.Clone(candidates), s.presumedArgs(key.name))
		}
		s.readText(s.Dir, s.notFound[key], true, func(r *script.Reader) {
			r.Unwatched = true
			for _, args := range candidates[max(0, len(candidates)-16):] {
				r.Run(append([]string{key.name}, args...))
			}
		})
	}
}

// presumedArgs stands for arguments that are not known.
func (s *walker) presumedArgs(program string) []string {
	if verb := s.trial.InstallVerb(program); verb != "" {
		return []string{verb, "(presumably)"}
	}
	return []string{"…"}
}
