package search

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/viewer/diff"
)

// MaxBytes is how much of a stream is read, and MaxFiles how many files of each set are.
const (
	MaxBytes = 2 << 20
	MaxFiles = 200
)

// Text is one text of an attempt. It stands in a step, at the start or end of a session, or at an anchor of the first page.
type Text struct {
	// Title names what it belongs to, and Part the text within that.
	Title, Part string
	Step        int // from 1
	Session     *traces.Session
	AtEnd       bool
	Anchor      string
	// Key names a text that its place may show only in part, and that is no step's.
	Key     string
	IsPatch bool
	// Echoes says that it mostly repeats the texts before it under the same Title, so that it is a hit only if they are none.
	Echoes bool
	Read   func() (string, error)
}

// Where names the text for a reader.
func (t Text) Where() string { return strings.TrimSuffix(t.Title+", "+t.Part, ", ") }

// Fixed is the Read of a text that is at hand.
func Fixed(text string) func() (string, error) { return func() (string, error) { return text, nil } }

func kept(text spill.Text) func() (string, error) {
	return func() (string, error) { return text.String(), nil }
}

// Texts lists the texts of an attempt. It reads no blob: their Read does.
func Texts(run *traces.Run, trace *traces.Trace) (all []Text) {
	step := 0
	for i := range trace.Sessions {
		s := &trace.Sessions[i]
		for ; step < len(trace.Steps) && trace.Steps[step].Session == s.Number; step++ {
			all = append(all, stepTexts(s.Started.Client, trace.Steps[step], step+1)...)
		}
		all = append(all, sessionTexts(run, trace, s)...)
	}
	if trace.Answer != nil {
		all = append(all, Text{Title: "Answer", Anchor: "answer", Key: "answer", Read: Fixed(*trace.Answer)})
	}
	for i, f := range trace.Findings {
		all = append(all, Text{Title: "Finding", Anchor: "trust", Key: fmt.Sprint("finding-", i+1), Read: Fixed(f.Rule + ": " + f.Detail)})
	}
	for _, treatment := range trace.Treatments {
		all = append(all, Text{Title: "Treatment", Anchor: "treatments", Read: Fixed(treatment.Describe())})
	}
	for _, set := range FileSets(trace) {
		for i, file := range set.Files[:min(len(set.Files), MaxFiles)] {
			all = append(all, Text{
				Title: set.Title, Part: file.Path, Key: fmt.Sprint(set.Set, "-", i+1), IsPatch: true,
				Read: func() (string, error) { return readChange(run, file) },
			})
		}
	}
	return append(all, Text{Title: "Reason", Anchor: "heading", Read: Fixed(trace.Reason)},
		Text{Title: "Protocol notes", Anchor: "notes", Read: func() (string, error) {
			notes, err := traces.All[traces.Note](run, traces.Scope{Trial: trace.ID})
			return joinLines(notes, func(note traces.Decoded[traces.Note]) string { return note.Payload.Text }), err
		}})
}

func joinLines[T any](items []T, write func(T) string) string {
	var out strings.Builder
	for _, item := range items {
		out.WriteString(write(item) + "\n")
	}
	return out.String()
}

func stepTexts(client string, step traces.Step, number int) (all []Text) {
	add := func(part string, echoes bool, read func() (string, error)) {
		all = append(all, Text{Title: format.StepTitle(step), Part: part, Step: number, Echoes: echoes, Read: read})
	}
	input := func(call *traces.Call) func() (string, error) {
		return func() (string, error) {
			text, _ := diff.Input(client, call)
			return text, nil
		}
	}
	call := step.Call
	if call == nil {
		add("", false, kept(step.Text))
		return all
	}
	add("", false, input(call))
	if call.Result != nil {
		add("result", false, kept(*call.Result))
	}
	if call.LogAddsToResult() {
		add("logged result", true, kept(*call.Logged.Result))
	}
	if call.Kernel.Len() > 0 {
		add("kernel events", true, func() (string, error) { return joinLines(call.Kernel.All(), format.Event), nil })
	}
	return all
}

func sessionTexts(run *traces.Run, trace *traces.Trace, s *traces.Session) (all []Text) {
	title := fmt.Sprintf("Session %d (%s)", s.Number, strings.TrimSpace(fmt.Sprint(s.Started.Role, " ", s.Started.Name)))
	add := func(part, key string, read func() (string, error)) {
		if key != "" {
			key = fmt.Sprint(key, "-", s.Number)
		}
		all = append(all, Text{Title: title, Part: part, Session: s, AtEnd: key != fmt.Sprint("argv-", s.Number), Key: key, Read: read})
	}
	if s.Log == nil {
		add("command", "argv", Fixed(format.Argv(s.Started.Argv)))
	}
	outcome := cmp.Or(s.Outcome, &traces.Outcome{})
	add("outcome", "outcome", Fixed(outcome.Detail))
	add("tests", "", Fixed(joinLines(outcome.Tests, func(test traces.Test) string { return test.Name + " " + test.Message })))
	add("downloads", "downloads", Fixed(joinLines(s.Fetches, func(f traces.Fetch) string { return f.URL + " " + format.Fetch(f) })))
	add("phases", "phases", Fixed(joinLines(s.Markers, func(marker traces.Marker) string { return marker.Name })))
	stream := func(name traces.Stream) func() (string, error) {
		return func() (string, error) {
			data, err := io.ReadAll(io.LimitReader(run.Join(s.Output[name]), MaxBytes))
			text := strings.TrimSpace(string(data))
			if text == strings.TrimSpace(outcome.Detail) || trace.Answer != nil && text == strings.TrimSpace(*trace.Answer) {
				return "", err
			}
			return string(data), err
		}
	}
	if s.Log == nil {
		add("output", "stdout", stream(traces.Stdout))
	}
	add("standard error", "stderr", stream(traces.Stderr))
	return all
}

// FileSet is the last list of one kind, which holds all changes since the trial began. Its Files leave out folders.
type FileSet struct {
	Title, Set, Incomplete string
	Files                  []traces.File
}

// FileSets lists what was collected from an attempt, in the order in which its page shows it.
func FileSets(trace *traces.Trace) (sets []FileSet) {
	latest := map[string]traces.Files{}
	for _, s := range trace.Sessions {
		for _, files := range s.Files {
			if s.Started.Experiment == "" { // An experiment's reward is not the trial's.
				latest[files.Set] = files
			}
		}
	}
	for _, set := range []FileSet{
		{Title: "Artifacts", Set: "artifacts"}, {Title: "Workspace changes", Set: "workspace"},
		{Title: "Review", Set: "review"}, {Title: "Persistent state", Set: "state"},
	} {
		for _, file := range latest[set.Set].Files {
			if file.Kind != "dir" {
				set.Files = append(set.Files, file)
			}
		}
		if set.Incomplete = latest[set.Set].Incomplete; len(set.Files) > 0 || set.Incomplete != "" {
			sets = append(sets, set)
		}
	}
	return sets
}

// readChange gives a file's path and, if it is text, all its lines as a patch.
func readChange(run *traces.Run, file traces.File) (string, error) {
	heading := file.Path + " (" + format.File(file) + ")\n"
	var sides [2]string
	for i, ref := range []*traces.Ref{file.Before, file.Data} {
		if ref == nil {
			continue
		}
		data, err := io.ReadAll(io.LimitReader(run.Join([]traces.Ref{*ref}), diff.MaxBytes))
		if err != nil && !errors.Is(err, traces.ErrWithheld) {
			return "", err
		} else if err != nil || bytes.IndexByte(data, 0) >= 0 || file.Omitted != "" {
			return heading, nil
		}
		sides[i] = string(data)
	}
	return heading + diff.Texts(sides[0], sides[1], diff.MaxBytes, math.MaxInt).Patch(), nil
}
