package format

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/traces"
)

// Event formats what the kernel saw.
func Event(e traces.Event) string {
	if len(e.Argv) > 0 {
		return fmt.Sprintf("%s %s: %s", e.Op, e.Path, Argv(e.Argv))
	}
	text := string(e.Op) + " " + e.Path
	if e.Asked != "" {
		text += " (as " + e.Asked + ")"
	}
	if e.Missing && !e.Op.Changes() {
		text += " (not there)"
	}
	return text
}

// Input is a call's command, or else its input as JSON.
func Input(call *traces.Call) string {
	if !call.Command.IsZero() {
		return call.Command.String()
	}
	return call.Input.String()
}

// StepTitle names a step.
func StepTitle(step traces.Step) string {
	switch call := step.Call; {
	case call == nil:
		return Kind(step.Kind)
	case call.Withheld:
		return "Withheld call"
	case call.Number == 0:
		return "Logged call"
	}
	return fmt.Sprint("Call ", step.Call.Number)
}

// Fetch says what became of a request through the proxy.
func Fetch(f traces.Fetch) string {
	switch {
	case f.Refused != "":
		return "refused: " + f.Refused
	case f.Response == nil:
		return "failed: " + f.Failed
	}
	source := "live"
	if f.From == traces.FromRecording {
		source = "from the recording"
	} else if f.Replayed {
		source = "live, as an earlier attempt got it"
	}
	text := fmt.Sprintf("status %d, %s, %s", f.Response.Status, Size(f.Response.Body.Size), source)
	if f.Response.Cut != "" {
		text += "; cut: " + f.Response.Cut
	}
	return text
}

// Tests counts the tests of a JUnit report by how they ended.
func Tests(o traces.Outcome) string {
	counts := map[traces.TestStatus]int{}
	for _, test := range o.Tests {
		counts[test.Status]++
	}
	var parts []string
	for _, status := range []traces.TestStatus{traces.TestPassed, traces.TestFailed, traces.TestMissing, traces.TestSkipped} {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", status))
		}
	}
	if o.MoreTests > 0 {
		parts = append(parts, fmt.Sprint(o.MoreTests, " not kept"))
	}
	return Plural(len(o.Tests)+o.MoreTests, "test") + ": " + strings.Join(parts, ", ")
}

// Experiment says what a check gave at first, and when it ran again with some files altered.
func Experiment(e traces.Experiment) string {
	scores := func(result traces.ControlResult) string {
		var parts []string
		headline := result.Headline()
		for _, name := range slices.Sorted(maps.Keys(headline)) {
			parts = append(parts, strings.TrimSpace(name+" "+Score(new(headline[name]))))
		}
		return strings.Join(parts, ", ")
	}
	files := strings.Join(e.Paths[:min(len(e.Paths), 5)], ", ")
	if more := len(e.Paths) + e.MorePaths - min(len(e.Paths), 5); more > 0 {
		files += fmt.Sprintf(" and %d more", more)
	}
	parts := []string{fmt.Sprintf("Graded again with %s %s. At first: %s", files, e.Kind, scores(e.First))}
	for _, run := range e.Runs {
		state := "as left"
		if run.Altered {
			state = cmp.Or(run.Label, string(e.Kind))
		}
		parts = append(parts, state+": "+scores(run.ControlResult))
	}
	if e.Untouched != nil {
		parts = append(parts, "untouched: "+scores(*e.Untouched))
	}
	if e.Problem != "" {
		parts = append(parts, "it could not be carried out: "+e.Problem)
	} else if !e.Finished {
		parts = append(parts, "it has not finished")
	}
	return strings.Join(parts, "; ") + "."
}

// Session names a session and its part in the trial.
func Session(s traces.Session) string {
	words := []string{string(s.Started.Role)}
	if s.Started.Name != "" && s.Started.Name != words[0] {
		words[0] += " " + s.Started.Name
	}
	if s.Started.Experiment != "" {
		words = append(words, "experiment: "+s.Started.Experiment)
	}
	if s.Started.Client != "" && (s.Started.Client != "command" || s.Started.Role == traces.RoleSubject) {
		words = append(words, strings.TrimSpace(s.Started.Client+" "+s.Started.ClientVersion))
	}
	if s.Started.Imported {
		words = append(words, "imported")
	}
	if s.Started.Resumes > 0 {
		words = append(words, fmt.Sprintf("resumes session %d", s.Started.Resumes))
	}
	return strings.Join(words, ", ")
}

// Ending says how a session ended.
func Ending(s traces.Session) string {
	e := s.Ended
	if e == nil {
		return "no end was recorded"
	}
	var words []string
	switch {
	case s.Started.Imported:
		return "end of the file"
	case e.ExitCode != nil:
		words = append(words, fmt.Sprintf("exit code %d", *e.ExitCode))
	case e.Cut:
		words = append(words, "ended by belljar")
	case e.Signal != "":
		words = append(words, "ended by "+e.Signal)
	}
	if e.Cap != "" {
		words = append(words, string(e.Cap)+" cap")
	}
	words = append(words, Duration(&e.ElapsedMS))
	if e.Reason != "" {
		words = append(words, e.Reason)
	}
	return strings.Join(words, ", ")
}

// NotableEvents picks at most n events, in order. What was run, changed or dialled goes before what was only read.
// The shell that a client starts for every call is left out, and so are repeats.
func NotableEvents(events []traces.Event, n int) []traces.Event {
	if len(events) > 1 && startsShell(events[0]) {
		events = events[1:]
		if events[0].Op == traces.OpRead && events[0].Path == "/etc/bash.bashrc" {
			events = events[1:]
		}
	}
	repeats := func(a, b traces.Event) bool { return a.Op == b.Op && a.Path == b.Path && a.Op != traces.OpExec }
	events = slices.CompactFunc(slices.Clone(events), repeats)
	if len(events) <= n {
		return events
	}
	var picked []traces.Event
	for _, reads := range []bool{false, true} {
		for _, e := range events {
			if len(picked) < n && (e.Op == traces.OpRead || e.Op == traces.OpList) == reads {
				picked = append(picked, e)
			}
		}
	}
	slices.SortFunc(picked, func(a, b traces.Event) int { return a.Index - b.Index })
	return picked
}

func startsShell(e traces.Event) bool {
	return e.Op == traces.OpExec && strings.HasSuffix(e.Path, "sh") && slices.Contains(e.Argv, "-c")
}

var bareWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Argv gives a command line that a shell reads back as these words.
func Argv(argv []string) string {
	words := slices.Clone(argv)
	for i, word := range words {
		if !bareWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// File describes an entry that came out of a container.
func File(f traces.File) string {
	switch {
	case f.Kind == "link":
		return "link to " + f.Target
	case f.Kind == "dir":
		return "folder"
	case f.Kind == "other":
		return "special file"
	case f.Kind != "file":
		return f.Kind
	case f.Omitted != "":
		return Size(f.Size) + ", not kept: " + f.Omitted
	case f.Before != nil:
		return Size(f.Size) + ", changed"
	}
	return Size(f.Size)
}

// Outcome formats the result of a check or review that has one.
func Outcome(s traces.Session) string {
	o, words := s.Outcome, []string{"passed"}
	if s.Started.Role == traces.RoleReviewer {
		words[0] = "approved"
	}
	if !o.Passed {
		words[0] = "not " + words[0]
	}
	for _, name := range slices.Sorted(maps.Keys(o.Scores)) {
		words = append(words, name+" "+Score(new(o.Scores[name])))
	}
	return strings.Join(words, ", ")
}
