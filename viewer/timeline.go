package viewer

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/traces/stream"
	"github.com/belljar/belljar/viewer/diff"
)

const (
	briefFetches = 200
	briefEvents  = 6
	wholeEvents  = 20_000
)

// entry is one row of the timeline. One of its three parts is set.
type entry struct {
	Anchor string
	Start  *sessionHead
	End    *sessionFoot
	Step   *stepView
}

type sessionHead struct {
	Number      int
	Title, Argv string
	Time        time.Time
	// Imported says that Time is that of the import, as the file has none of its own.
	Imported bool
	Outcome  *badge
}

type sessionFoot struct {
	Ending  string
	Outputs []output
	Markers []fact
	Detail  excerpt
	// Tests are those of a JUnit report. MoreTests counts those that the run did not keep.
	Tests     []testRow
	MoreTests int
	// Tally counts them by how they ended.
	Tally       string
	Experiments []string
	Downloads   []download
	// MoreDownloads leads to all of them, where there are many.
	MoreDownloads string
}

type download struct {
	traces.Fetch
	CallURL string
}

func (t *trialView) download(fetch traces.Fetch) download {
	if step, ok := t.calls[fetch.Call]; ok {
		return download{fetch, t.stepLink(step)}
	}
	return download{Fetch: fetch}
}

type testRow struct {
	traces.Test
	Badge badge
}

func newTestRow(test traces.Test) testRow {
	tone := map[traces.TestStatus]string{traces.TestPassed: "pass", traces.TestFailed: "fail", traces.TestMissing: "fail"}[test.Status]
	if test.Status == traces.TestSkipped && test.Required {
		tone = "fail"
	}
	return testRow{test, newBadge(tone, string(test.Status))}
}

type output struct {
	Title string
	excerpt
}

type stepView struct {
	traces.Step
	Title, URL, Request, Shell string
	NewTurn, Folded            bool
	Body                       excerpt
	Failed                     bool
	Wire, Client               witness
	Events                     []traces.Event
	MoreEvents                 int
	EventsURL, NoEvents        string
	Findings                   []finding
}

// witness is one account of a call.
type witness struct {
	Absent        string // why there is none
	Agreement     *badge
	Input, Result *excerpt
}

func (t *trialView) entries(page int) ([]entry, error) {
	var entries []entry
	for _, slot := range t.layout.slots[(page-1)*pageEntries : min(page*pageEntries, len(t.layout.slots))] {
		s := slot.session
		switch slot.step {
		case sessionStart:
			entries = append(entries, entry{Anchor: sessionAnchor(s, sessionStart), Start: newSessionHead(s)})
		case sessionEnd:
			if t.preview && s.Ended == nil {
				continue
			}
			foot, err := t.sessionFoot(s)
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry{Anchor: sessionAnchor(s, sessionEnd), End: foot})
		default:
			entries = append(entries, entry{Anchor: anchor(t.trace, slot.step), Step: t.step(slot.step, false)})
		}
	}
	return entries, nil
}

func newSessionHead(s *traces.Session) *sessionHead {
	h := &sessionHead{Number: s.Number, Title: format.Session(*s), Time: s.Time}
	h.Imported = s.Started.Imported && (s.Log == nil || s.Log.Began.IsZero())
	if s.Log == nil {
		h.Argv = clip(format.Argv(s.Started.Argv), briefLines, briefBytes, nil).Text
	}
	if o := s.Outcome; o != nil && o.Passed {
		h.Outcome = new(newBadge("pass", format.Outcome(*s)))
	} else if o != nil {
		h.Outcome = new(newBadge("fail", format.Outcome(*s)))
	}
	return h
}

func (t *trialView) sessionFoot(s *traces.Session) (*sessionFoot, error) {
	f := &sessionFoot{Ending: fmt.Sprintf("End of session %d: %s", s.Number, format.Ending(*s))}
	if s.Ended == nil && t.trace.Status == traces.Running {
		f.Ending = fmt.Sprintf("Session %d is running", s.Number)
	}
	if s.Outcome != nil {
		f.Detail = clip(s.Outcome.Detail, 4*briefLines, 4*briefBytes, nil)
		for _, test := range s.Outcome.Tests {
			f.Tests = append(f.Tests, newTestRow(test))
		}
		f.MoreTests, f.Tally = s.Outcome.MoreTests, format.Tests(*s.Outcome)
	}
	for _, experiment := range s.Experiments {
		f.Experiments = append(f.Experiments, format.Experiment(experiment))
	}
	for _, fetch := range s.Fetches[:min(len(s.Fetches), briefFetches)] {
		f.Downloads = append(f.Downloads, t.download(fetch))
	}
	if len(s.Fetches) > briefFetches {
		f.MoreDownloads = t.link("trials/%s/text-downloads-%d.html", t.slug, s.Number)
	}
	for _, marker := range s.Markers[:min(len(s.Markers), 200)] {
		since := time.Duration(marker.MonotonicNS - s.Markers[0].MonotonicNS).Round(time.Millisecond)
		f.Markers = append(f.Markers, fact{Name: marker.Name, Value: fmt.Sprintf("+%s, at %s", since, marker.Wall)})
	}
	for _, name := range []traces.Stream{traces.Stdout, traces.Stderr} {
		refs := s.Output[name]
		if len(refs) == 0 {
			continue
		}
		raw := func() string { return t.link("trials/%s/%s-%d.txt", t.slug, name, s.Number) }
		if name == traces.Stdout && s.Log != nil {
			f.Outputs = append(f.Outputs, output{"The client's raw stream", excerpt{URL: raw()}})
			continue
		}
		start, err := io.ReadAll(io.LimitReader(t.run.Join(refs), 2*briefBytes))
		if err != nil {
			return nil, err
		}
		shown := clip(string(start), briefLines, briefBytes, raw)
		if shown.More != "" {
			shown.More = format.Size(traces.Size(refs) - int64(len(shown.Text)))
		}
		if s.Outcome != nil && strings.TrimSpace(s.Outcome.Detail) == strings.TrimSpace(string(start)) {
			continue
		}
		f.Outputs = append(f.Outputs, output{
			map[traces.Stream]string{traces.Stdout: "Output", traces.Stderr: "Standard error"}[name], shown,
		})
	}
	if len(s.Output[traces.Kernel]) > 0 {
		f.Outputs = append(f.Outputs, output{"All kernel events", excerpt{URL: t.link("trials/%s/kernel-%d.html", t.slug, s.Number)}})
	}
	return f, nil
}

// step shows a step briefly, or whole on a page of its own.
func (t *trialView) step(i int, entire bool) *stepView {
	step, s := t.trace.Steps[i], t.layout.sessionOf(i)
	own := func() string { return t.link("trials/%s/step-%d.html", t.slug, i+1) }
	show := func(text string) *excerpt {
		if entire || isBrief(text) {
			return new(clipWhole(text, nil))
		}
		return new(clip(text, briefLines, briefBytes, own))
	}
	view := &stepView{Step: step, Title: format.StepTitle(step), URL: t.stepLink(i), Body: *show(step.Text.String())}
	view.NewTurn = step.Turn > 0 && (i == 0 || t.trace.Steps[i-1].Turn != step.Turn)
	view.Folded = !entire && (step.Kind == traces.StepSystem || step.Kind == traces.StepThinking)
	if step.Exchange > 0 {
		view.Request = t.link("trials/%s/request-%d.html", t.slug, step.Exchange)
	}
	call := step.Call
	if call == nil {
		return view
	}
	view.Failed = call.IsError != nil && *call.IsError
	view.witnesses(s, show)
	events := call.Kernel.All()
	view.Events = format.NotableEvents(events, briefEvents)
	if entire {
		view.Events = events[:min(len(events), wholeEvents)]
	}
	view.MoreEvents = call.Kernel.Len() + call.KernelMore - len(view.Events)
	if view.MoreEvents > 0 && !entire {
		view.EventsURL = own()
	}
	switch {
	case call.Withheld:
	case len(s.Output[traces.Kernel]) == 0:
		view.NoEvents = "Not recorded."
	case call.Kernel.Len() == 0:
		view.NoEvents = "No event is tied to this call."
	}
	if call.Number > 0 {
		for _, index := range t.findingsOf[call.Number] {
			f := t.finding(index)
			f.CallURL = ""
			view.Findings = append(view.Findings, f)
		}
		if !s.Started.Imported && t.isLatest() {
			view.Shell = format.Argv([]string{"belljar", "shell", t.folder(), t.trace.ID, "--at-call", strconv.Itoa(call.Number)})
		}
	}
	return view
}

func (view *stepView) witnesses(s *traces.Session, show func(string) *excerpt) {
	call := view.Call
	account := func(of *traces.Call) witness {
		input, isPatch := diff.Input(s.Started.Client, of)
		w := witness{Input: show(input)}
		w.Input.IsPatch = isPatch
		if of.Result != nil {
			w.Result = show(cmp.Or(of.Result.String(), "(empty)"))
		}
		return w
	}
	if !call.OnWire {
		view.Wire, view.Client = witness{Absent: "Not recorded."}, account(call)
		if !s.Started.Imported {
			view.Wire = witness{Agreement: new(newBadge("suspect", "the model never asked for this"))}
		}
		return
	}
	view.Wire = account(call)
	switch logged := call.Logged; {
	case call.Withheld:
		view.Client.Absent, view.NoEvents = "Never delivered.", "Never run."
	case s.Log == nil:
		view.Client.Absent = "This client keeps no log."
	case logged == nil && (s.Ended == nil || s.Ended.Cut || stream.MatcherOf(s.Started.Client).MayOmit(call)):
		view.Client.Absent = "Not logged."
	case logged == nil:
		view.Client.Agreement = new(newBadge("suspect", "missing from the log"))
	case !stream.MatcherOf(s.Started.Client).Agree(call, logged):
		view.Client = account(logged)
		view.Client.Agreement = new(newBadge("suspect", "differs from the wire"))
	case !call.LogAddsToResult() || call.Result == nil:
		view.Client.Agreement = new(newBadge("pass", "agrees"))
	default:
		view.Client = witness{Agreement: new(newBadge("pass", "the same call")), Result: show(logged.Result.String())}
	}
}
