package viewer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

const (
	pageEntries = 120
	// stripCalls is the number of calls up to which every page of a timeline links to each.
	stripCalls = 400
)

// layout orders a trace's steps between the start and end of each session, and divides them into pages.
type layout struct {
	slots   []slot
	bySteps []int // the slot of each step
}

type slot struct {
	session *traces.Session
	step    int // or one of the two below
}

const (
	sessionStart = -1
	sessionEnd   = -2
)

func layOut(trace *traces.Trace) layout {
	var l layout
	for i := range trace.Sessions {
		s := &trace.Sessions[i]
		l.slots = append(l.slots, slot{s, sessionStart})
		for step := len(l.bySteps); step < len(trace.Steps) && trace.Steps[step].Session == s.Number; step++ {
			l.bySteps, l.slots = append(l.bySteps, len(l.slots)), append(l.slots, slot{s, step})
		}
		l.slots = append(l.slots, slot{s, sessionEnd})
	}
	return l
}

func (l layout) pages() int { return max(1, (len(l.slots)+pageEntries-1)/pageEntries) }

func (l layout) pageOf(step int) int { return l.bySteps[step]/pageEntries + 1 }

func (l layout) sessionOf(step int) *traces.Session { return l.slots[l.bySteps[step]].session }

// pageOfSession gives the page that has a session's start or its end.
func (l layout) pageOfSession(s *traces.Session, which int) int {
	return slices.Index(l.slots, slot{s, which})/pageEntries + 1
}

func sessionAnchor(s *traces.Session, which int) string {
	if which == sessionStart {
		return "session-" + strconv.Itoa(s.Number)
	}
	return "end-" + strconv.Itoa(s.Number)
}

// sessionLink leads to a session's start or its end.
func (t *trialView) sessionLink(s *traces.Session, which int) string {
	return t.pageLink(t.slug, t.layout.pageOfSession(s, which), sessionAnchor(s, which))
}

func (v *renderer) pageLink(slug string, page int, anchor string) string {
	if anchor != "" {
		anchor = "#" + anchor
	}
	if page == 1 {
		return v.link("trials/%s/index.html%s", slug, anchor)
	}
	return v.link("trials/%s/page-%d.html%s", slug, page, anchor)
}

func anchor(trace *traces.Trace, step int) string {
	if call := trace.Steps[step].Call; call != nil && call.Number > 0 {
		return "call-" + strconv.Itoa(call.Number)
	}
	return "step-" + strconv.Itoa(step+1)
}

// pageReach is the highest number of each kind of anchor up to the end of one page. With it, any page can lead on to any anchor.
type pageReach struct {
	URL                      string
	Call, Step, Session, End int
}

func (t *trialView) reach() (pages []pageReach) {
	var last pageReach
	for slots := range slices.Chunk(t.layout.slots, pageEntries) {
		for _, slot := range slots {
			switch slot.step {
			case sessionStart:
				last.Session = slot.session.Number
			case sessionEnd:
				last.End = slot.session.Number
			default:
				if last.Step = slot.step + 1; t.trace.Steps[slot.step].Call != nil {
					last.Call = max(last.Call, t.trace.Steps[slot.step].Call.Number)
				}
			}
		}
		last.URL = t.pageLink(t.slug, len(pages)+1, "")
		pages = append(pages, last)
	}
	return pages
}

// flaggedAfter leads to the first call with a finding after a page.
func (t *trialView) flaggedAfter(page int) string {
	for i, step := range t.trace.Steps {
		if step.Call != nil && t.layout.pageOf(i) > page && len(t.findingsOf[step.Call.Number]) > 0 {
			return t.stepLink(i)
		}
	}
	return ""
}

// jumpLink is a short link to a call or a session.
type jumpLink struct {
	Text, Label, URL, Tone string
}

// callLinks leads to every call. In a very long trial, one link stands for a stretch of unflagged calls on another page.
func (t *trialView) callLinks(page int) (links []jumpLink) {
	stretchPage, stretchStart := 0, 0
	for i, step := range t.trace.Steps {
		if step.Call == nil {
			continue
		}
		switch link, on := t.callLink(i), t.layout.pageOf(i); {
		case on == page:
			link.URL = "#" + anchor(t.trace, i)
			fallthrough
		case len(t.calls) <= stripCalls || link.Tone != "plain" && len(links) < stripCalls:
			links, stretchPage = append(links, link), 0
		case on != stretchPage:
			links, stretchPage, stretchStart = append(links, link), on, step.Call.Number
		case step.Call.Number > 0:
			last := &links[len(links)-1]
			last.Text = fmt.Sprintf("%d–%d", stretchStart, step.Call.Number)
			last.Label = "Calls " + last.Text
		}
	}
	return links
}

func (t *trialView) callLink(i int) jumpLink {
	call := t.trace.Steps[i].Call
	link := jumpLink{Text: strconv.Itoa(call.Number), Tone: "plain", URL: t.stepLink(i)}
	link.Label = format.StepTitle(t.trace.Steps[i]) + ": " + clip(cmp.Or(call.Command.String(), call.Tool), 1, 100, nil).Text
	worst := traces.Clean
	for _, index := range t.findingsOf[call.Number] {
		if verdict := t.trace.Findings[index].Verdict; slices.Index(verdicts, verdict) > slices.Index(verdicts, worst) {
			worst = verdict
		}
	}
	switch b := newBadge(worst, ""); {
	case call.Withheld:
		link.Text, link.Tone = badges["capped"].Sign, "warn"
	case call.Number == 0:
		link.Text, link.Tone = badges["suspect"].Sign, "warn"
	case worst != traces.Clean:
		link.Text, link.Tone = link.Text+" "+b.Sign, b.Tone
	}
	return link
}

// sessionLinks leads to each session, where there are several.
func (t *trialView) sessionLinks() (links []jumpLink) {
	for i := range t.trace.Sessions {
		if s := &t.trace.Sessions[i]; len(t.trace.Sessions) > 1 {
			to := jumpLink{Text: sessionRole(s), Label: format.Session(*s), Tone: "plain", URL: t.sessionLink(s, sessionStart)}
			if outcome := newSessionHead(s).Outcome; outcome != nil {
				to.Text, to.Tone, to.Label = to.Text+" "+outcome.Sign, outcome.Tone, to.Label+": "+outcome.Text
			}
			links = append(links, to)
		}
	}
	return links
}

// checkLinks leads to what stands at the ends of sessions: test results, second gradings and downloads.
func (t *trialView) checkLinks() (links []jumpLink) {
	for i := range t.trace.Sessions {
		s := &t.trace.Sessions[i]
		add := func(text string) {
			links = append(links, jumpLink{Label: sessionRole(s), Text: text, URL: t.sessionLink(s, sessionEnd)})
		}
		if s.Outcome != nil && len(s.Outcome.Tests) > 0 {
			add(format.Tests(*s.Outcome))
		}
		for _, experiment := range s.Experiments {
			add(format.Experiment(experiment))
		}
		if len(s.Fetches) > 0 {
			add(format.Plural(len(s.Fetches), "request") + " for a download")
		}
	}
	return links
}
