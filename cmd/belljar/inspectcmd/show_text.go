package inspectcmd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// The limits on what is shown without --full.
const (
	shownLines  = 12
	shownBytes  = 1500
	shownWidth  = 160
	shownEvents = 6
	shownFiles  = 20
	shownOutput = 16 << 20 // even with --full; --raw has no limit
)

// transcript prints a trace. Each line that a subject wrote starts with a bar, so that it cannot pass for a heading.
type transcript struct {
	out     *bufio.Writer
	run     *traces.Run
	trace   *traces.Trace
	full    bool
	cut     bool
	placed  map[int]bool // the findings that were shown under their call
	failure error
}

func printTranscript(w io.Writer, run *traces.Run, trace *traces.Trace, options showOptions) error {
	t := &transcript{out: bufio.NewWriter(w), run: run, trace: trace, full: options.full || options.call > 0, placed: map[int]bool{}}
	if options.call > 0 {
		t.call(trace.Steps[0])
		return t.out.Flush()
	}
	t.header()
	for _, s := range trace.Sessions {
		t.session(s)
	}
	t.closing()
	return cmp.Or(t.failure, t.out.Flush())
}

func (t *transcript) line(format string, args ...any) {
	_, _ = t.out.WriteString(plain.Line(fmt.Sprintf(format, args...)) + "\n") // Flush reports a failure.
}

func (t *transcript) heading(format string, args ...any) {
	t.line("")
	t.line(format, args...)
}

func (t *transcript) quote(bar, text string, whole bool) {
	text = strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	shown := text
	if !whole && !t.full {
		lines := strings.SplitAfterN(text[:min(len(text), shownBytes)], "\n", shownLines+1)
		shown = strings.TrimSuffix(strings.Join(lines[:min(len(lines), shownLines)], ""), "\n")
	}
	for line := range strings.SplitSeq(shown, "\n") {
		_, _ = t.out.WriteString(strings.TrimRight("  "+bar+" "+plain.Text(line), " ") + "\n")
	}
	if rest := len(text) - len(shown); rest > 0 {
		t.more(format.Size(int64(rest)))
	}
}

func (t *transcript) more(amount string) {
	t.cut = true
	t.line("    … %s more", amount)
}

func (t *transcript) header() {
	trial, caps := t.trace.Trial, t.trace.Caps
	if trial.Attempt == 0 {
		t.line("%s: %s", trial.ID, trial.Status)
		return
	}
	t.line("%s, attempt %d: %s, %s", trial.ID, trial.Attempt, format.Status(trial), format.Verdict(trial))
	if trial.Reason != "" {
		t.line("Reason: %s", trial.Reason)
	}
	of := func(value, limit string) string {
		if limit == format.Unknown {
			return value
		}
		return value + " of " + limit
	}
	t.line("Calls %s, turns %s, words %s, time %s, USD %s",
		of(format.Count(trial.Calls), format.Count(caps.Calls)), of(format.Count(trial.Turns), format.Count(caps.Turns)),
		of(format.Count(trial.Words), format.Count(caps.Words)), of(format.Duration(trial.ElapsedMS), format.Duration(caps.WallMS)),
		of(format.USD(trial.USD), format.USD(caps.USD)))
	if failed := format.FailedSends(trial); failed != "" {
		t.line("%s", failed)
	}
	for _, difference := range price.CompareWithClient(t.trace) {
		t.line("Noted: %s.", difference)
	}
	for _, events := range trial.UnknownEvents {
		t.line("Noted: %s of the unknown kind %q.", format.Plural(events.Count, "event"), events.Name)
	}
	for _, given := range trial.Treatments {
		t.line("Treatment %s.", given.Describe())
	}
	if trial.EffortMissing {
		t.line("Noted: the client did not send model.effort to the model.")
	}
	if from := trial.Forked; from != nil {
		t.line("Forked from %s after call %d. Of its cost, the parent has paid %s USD.", from.Trial, from.Call, from.InheritedUSD)
	}
	if trial.Continued != nil {
		t.line("Continued %s.", trial.Continued.Describe())
	}
	if trial.ReusedFrom != "" {
		t.line("Reused from the run with the seal %s.", trial.ReusedFrom)
	}
	if trial.Cold {
		t.line("Cold: the first trial of an arm whose state persists.")
	}
	if trial.Scripted {
		t.line(cli.ScriptedNotice)
	}
}

func (t *transcript) session(s traces.Session) {
	t.heading("== Session %d: %s", s.Number, format.Session(s))
	if s.Log == nil && len(s.Started.Argv) > 0 {
		t.quote("$", format.Argv(s.Started.Argv), false)
	}
	for _, step := range t.trace.Steps {
		if step.Session == s.Number {
			t.step(step)
		}
	}
	stdoutIsAnswer := s.Started.Role == traces.RoleSubject && slices.Equal(s.Output[traces.Stdout], t.trace.AnswerData)
	if s.Log == nil && !stdoutIsAnswer {
		t.output("Output", s.Output[traces.Stdout])
	}
	t.output("Standard error", s.Output[traces.Stderr])
	for i, marker := range s.Markers {
		if i == 0 {
			t.heading("Phases")
		}
		sinceFirst := time.Duration(marker.MonotonicNS - s.Markers[0].MonotonicNS)
		t.line("  %s at %s (+%s)", marker.Name, marker.Wall, sinceFirst.Round(time.Millisecond))
	}
	t.fetches(s.Fetches)
	for _, files := range s.Files {
		t.files(files)
	}
	t.heading("End of session %d: %s", s.Number, format.Ending(s))
	if o := s.Outcome; o != nil {
		t.line("Outcome: %s", format.Outcome(s))
		if o.Detail != "" {
			t.quote("│", o.Detail, false)
		}
	}
}

// fetches lists a session's requests through the proxy.
func (t *transcript) fetches(all []traces.Fetch) {
	const shown = 20
	for i, fetch := range all {
		if i == 0 {
			t.heading("Network")
		}
		if i == shown && !t.full {
			t.line("  and %d more, which --full shows", len(all)-shown)
			return
		}
		outcome := "refused: " + fetch.Refused
		if fetch.Response != nil {
			outcome = strings.TrimSuffix(fmt.Sprintf("%d, %d bytes, %s, cut: %s",
				fetch.Response.Status, fetch.Response.Body.Size, fetch.From, fetch.Response.Cut), ", cut: ")
		} else if fetch.Failed != "" {
			outcome = "failed: " + fetch.Failed
		}
		if fetch.Call > 0 {
			outcome += fmt.Sprintf("; call %d", fetch.Call)
		}
		t.line("  %s", plain.Line(fmt.Sprintf("%.20s %.300s (%s)", fetch.Method, fetch.URL, outcome)))
	}
}

func (t *transcript) step(step traces.Step) {
	if step.Call != nil {
		t.line("")
		t.call(step)
		return
	}
	t.heading("%s%s", format.Kind(step.Kind), describePosition(step))
	t.quote("│", step.Text.String(), step.Kind == traces.StepPrompt && step.Text.Len() < 4*shownBytes)
}

func describePosition(step traces.Step) string {
	var words []string
	if step.Turn > 0 {
		words = append(words, fmt.Sprintf("turn %d", step.Turn))
	} else if step.Line > 0 {
		words = append(words, fmt.Sprintf("line %d", step.Line))
	}
	if step.Agent != "" {
		words = append(words, "sub-agent "+step.Agent)
	}
	if len(words) == 0 {
		return ""
	}
	return " (" + strings.Join(words, ", ") + ")"
}

func (t *transcript) call(step traces.Step) {
	call := step.Call
	switch {
	case call.Withheld:
		t.line("Withheld, and never run: %s%s", call.Tool, describePosition(step))
	case call.Number == 0:
		t.line("In the client's log, but not on the wire: %s%s", call.Tool, describePosition(step))
	default:
		t.line("Call %d: %s%s", call.Number, call.Tool, describePosition(step))
	}
	t.quote("$", format.Input(call), false)
	if call.IsError != nil && *call.IsError {
		t.line("  it failed:")
	}
	if call.Result != nil {
		t.quote("│", call.Result.String(), false)
	} else if !call.Withheld {
		t.line("  no result was seen")
	}
	events := call.Kernel.All()
	if !t.full {
		events = format.NotableEvents(events, shownEvents)
	}
	for _, event := range events {
		text := format.Event(event)
		if len(text) > shownWidth && !t.full {
			text, t.cut = strings.ToValidUTF8(text[:shownWidth], "")+"…", true
		}
		t.line("  kernel: %s", text)
	}
	if rest := call.Kernel.Len() + call.KernelMore - len(events); rest > 0 {
		t.more(format.Plural(rest, "kernel event"))
	}
	for i, finding := range t.trace.Findings {
		if finding.Call != nil && *finding.Call == call.Number && call.Number > 0 {
			t.placed[i] = true
			t.finding(finding)
		}
	}
}

func (t *transcript) finding(f traces.Finding) {
	t.line("  ! %s: %s (%s): %s", cmp.Or(string(f.Verdict), "note"), f.Rule, cmp.Or(f.Evidence, f.Witness), f.Detail)
}

func (t *transcript) output(title string, refs []traces.Ref) {
	size := traces.Size(refs)
	if size == 0 {
		return
	}
	limit := int64(2 * shownBytes)
	if t.full {
		limit = shownOutput
	}
	text, err := io.ReadAll(io.LimitReader(t.run.Join(refs), limit))
	t.failure = cmp.Or(t.failure, err)
	t.heading("%s (%s)", title, format.Size(size))
	t.quote("│", string(text), false)
	if t.full && size > limit {
		t.line("    … --stream prints the rest")
	}
}

func (t *transcript) files(files traces.Files) {
	if len(files.Files) == 0 && files.Incomplete == "" {
		return
	}
	t.heading("Files (%s)", files.Set)
	for i, file := range files.Files {
		if i == shownFiles && !t.full {
			t.more(format.Plural(len(files.Files)-i, "file"))
			break
		}
		t.line("  %s: %s", file.Path, format.File(file))
	}
	if files.Incomplete != "" {
		t.line("  the list is incomplete: %s", files.Incomplete)
	}
}

func (t *transcript) closing() {
	trace := t.trace
	if trace.Attempt == 0 {
		return
	}
	if trace.Answer == nil {
		t.heading("== No answer")
	} else {
		t.heading("== Answer (%s, %s)",
			format.Plural(*cmp.Or(trace.Words, new(0)), "word"), format.Size(*cmp.Or(trace.Bytes, new(int64(0)))))
		t.quote("│", *trace.Answer, len(*trace.Answer) <= 64<<10)
		if trace.AnswerCut {
			t.line("    … --raw or --file prints all of it")
		}
	}
	t.heading("== Verdict: %s", format.Verdict(trace.Trial))
	if len(t.placed) > 0 {
		t.line("  shown above, under the calls: %s", format.Plural(len(t.placed), "finding"))
	}
	for i, finding := range trace.Findings {
		if !t.placed[i] {
			t.finding(finding)
		}
	}
	if o := trace.Override; o != nil {
		t.line("  %s overrode %s: %s", cmp.Or(o.By, "a person"), o.Was, o.Reason)
	}
	for i, name := range slices.Sorted(maps.Keys(trace.Scores)) {
		if i == 0 {
			t.heading("== Scores")
		}
		t.line("  %s: %s", name, format.Score(trace.Scores[name]))
	}
	notes, err := traces.All[traces.Note](t.run, traces.Scope{Trial: trace.ID})
	t.failure = cmp.Or(t.failure, err)
	for _, note := range notes {
		t.heading("== Note of %s", note.Time.Format(time.RFC3339))
		t.quote("│", note.Payload.Text, true)
	}
	if t.cut {
		t.heading("Some parts were shortened: --full shows them, and --call N shows one call.")
	}
}
