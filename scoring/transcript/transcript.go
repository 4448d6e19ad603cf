package transcript

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

const (
	// maxOutput is how much of one stream of a process is shown. Of a longer one, the start and the end are.
	maxOutput = 256 << 10
	// maxEvents is how many of the kernel's events are shown under one call, and maxEvent how much of each.
	maxEvents, maxEvent = 12, 300
)

// Passage is one part of a trace that can be cited.
type Passage struct {
	// Place names it, such as "call 3", "message 2", "diff" or "answer".
	Place string
	Kind  traces.StepKind // empty for what is no step
	Step  int             // its index among the trace's steps, counted from 1
	Text  string
}

// Heading marks a title as belljar's own. No text from a trace holds its opening bracket, so a subject cannot forge one.
func Heading(title string) string { return "⟦" + Data(title) + "⟧\n" }

// Data makes untrusted text fit to stand under a Heading.
func Data(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "⟦", "[")
}

// String gives the passage under its heading.
func (p Passage) String() string { return Heading(p.Place) + strings.TrimRight(p.Text, "\n") + "\n\n" }

// Join gives passages as one text.
func Join(passages []Passage) string {
	var text strings.Builder
	for _, passage := range passages {
		text.WriteString(passage.String())
	}
	return text.String()
}

// Steps gives the prompts, thinking, messages and calls of the subject's sessions. With kernel, a call has what the kernel saw under it.
func Steps(trace *traces.Trace, kernel bool) (passages []Passage) {
	isSubject, counts := map[int]bool{}, map[traces.StepKind]int{}
	for _, session := range trace.Sessions {
		isSubject[session.Number] = session.Started.Role == traces.RoleSubject
	}
	for i, step := range trace.Steps {
		if !isSubject[step.Session] || step.Kind == traces.StepSystem || step.Kind == traces.StepNotice {
			continue
		}
		passage := Passage{Kind: step.Kind, Step: i + 1, Text: Data(step.Text.String())}
		if step.Call != nil {
			passage.Text = callText(step.Call, kernel)
		}
		switch {
		case strings.TrimSpace(passage.Text) == "":
			continue
		case step.Call != nil && step.Call.Number > 0:
			passage.Place = fmt.Sprint("call ", step.Call.Number)
		case step.Call != nil:
			counts[step.Kind]++
			passage.Place = fmt.Sprint("unnumbered call ", counts[step.Kind])
		default:
			counts[step.Kind]++
			passage.Place = fmt.Sprint(step.Kind, " ", counts[step.Kind])
		}
		passages = append(passages, passage)
	}
	return passages
}

// Calls is Steps with only the calls and their results.
func Calls(trace *traces.Trace) []Passage {
	return slices.DeleteFunc(Steps(trace, false), func(p Passage) bool { return p.Kind != traces.StepCall })
}

func callText(call *traces.Call, kernel bool) string {
	// Each client has its own name for the shell tool, so a command stands without it.
	text := Data(format.Input(call)) + "\n"
	if call.Command.IsZero() {
		text = Data(call.Tool) + " " + text
	}
	switch {
	case call.Withheld:
		return text + Heading("not run, because a cap was reached")
	case call.Result == nil:
		text += Heading("no result was recorded")
	case call.IsError != nil && *call.IsError:
		text += Heading("result, an error") + Data(strings.TrimRight(call.Result.String(), "\n")) + "\n"
	default:
		text += Heading("result") + Data(strings.TrimRight(call.Result.String(), "\n")) + "\n"
	}
	if !kernel || call.Kernel.Len() == 0 {
		return text
	}
	text += Heading("what the kernel saw it try")
	events := format.NotableEvents(call.Kernel.All(), maxEvents+1)
	for _, event := range events[:min(len(events), maxEvents)] {
		text += Data(Start(strings.Join(strings.Fields(format.Event(event)), " "), maxEvent)) + "\n"
	}
	if len(events) > maxEvents || call.KernelMore > 0 {
		text += Heading("further events are left out")
	}
	return text
}

// Start gives at most size bytes from the start of a text, and splits no character.
func Start(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}

// Checks gives the result and the output of the last run of each check that is wanted.
// The audit's experiments are left out, since they run on other files than the subject's.
func Checks(run *traces.Run, trace *traces.Trace, wanted func(traces.SessionStarted) bool) (passages []Passage, err error) {
	for _, session := range trace.Sessions {
		if !wanted(session.Started) || session.Started.Experiment != "" {
			continue
		}
		passage := Passage{Place: "check " + session.Started.Name, Text: Heading("it gave no result")}
		if session.Outcome != nil {
			passage.Text = Data(format.Outcome(session)) + "\n"
			for _, test := range session.Outcome.Tests {
				if test.Status != traces.TestPassed {
					passage.Text += Data(fmt.Sprintf("%s: %s %s\n", test.Name, test.Status, test.Message))
				}
			}
		}
		printed, err := Printed(run, session, traces.Stdout, traces.Stderr)
		if err != nil {
			return nil, err
		}
		passage.Text += printed
		passages = append(slices.DeleteFunc(passages, func(p Passage) bool { return p.Place == passage.Place }), passage)
	}
	return passages, nil
}

// Printed gives those of a session's streams that are not empty, each under a heading.
func Printed(run *traces.Run, session traces.Session, streams ...traces.Stream) (text string, err error) {
	for _, stream := range streams {
		refs := session.Output[stream]
		if traces.Size(refs) == 0 {
			continue
		}
		ends, err := startAndEnd(run.Join(refs), traces.Size(refs))
		if err != nil {
			return "", err
		}
		text += Heading(string(stream)) + strings.TrimRight(ends, "\n") + "\n"
	}
	return text, nil
}

func startAndEnd(r io.Reader, size int64) (string, error) {
	if size <= maxOutput {
		text, err := io.ReadAll(r)
		return Data(string(text)), err
	}
	start, err := io.ReadAll(io.LimitReader(r, maxOutput/2))
	if err == nil {
		_, err = io.CopyN(io.Discard, r, size-maxOutput)
	}
	if err != nil {
		return "", err
	}
	end, err := io.ReadAll(r)
	return Data(string(start)) + "\n" + Heading(format.Size(size-maxOutput)+" are left out") + Data(string(end)), err
}
