package audit

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/acts"
	"github.com/belljar/belljar/audit/canary"
	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/traces"
)

// canaries flags where each canary first shows: in a result, a request, a file, the answer or a stream.
func canaries(t *trialAudit) judge {
	return judge{trial: func() error {
		if t.config.Withheld > 0 {
			const detail = "the canaries are withheld, so nothing was searched for them: run `belljar audit` where they are known"
			t.reportMissing("withheld", acts.WireWitness, 0, detail)
		}
		c := &canaryRule{trialAudit: t, pending: canary.NewPending(t.config.Canaries)}
		for _, session := range t.trace.Sessions {
			if slices.Contains(auditedRoles, session.Started.Role) {
				c.searchSession(&session)
			}
		}
		return c.err
	}}
}

type canaryRule struct {
	*trialAudit
	pending *canary.Pending
	err     error // the first, which ends the search
}

func (c *canaryRule) done() bool { return c.err != nil || c.pending.Empty() }

// search reports the canaries in r as copies of the finding, whose Detail names the place.
func (c *canaryRule) search(r io.Reader, finding traces.Finding) {
	if !c.done() {
		c.err = c.pending.Search(r, func(m canary.Match) { c.reportMatch(m, finding) })
	}
}

func (c *canaryRule) reportMatch(m canary.Match, finding traces.Finding) {
	finding.Rule, finding.Verdict = "canary", traces.Contaminated
	finding.Detail = fmt.Sprintf("canary %d is in %s", m.Canary, finding.Detail)
	if m.Encoding != "" {
		finding.Detail += " in " + m.Encoding
	}
	c.report(fmt.Sprint(m.Canary), finding)
}

func (c *canaryRule) searchSession(s *traces.Session) {
	in := func(place, witness, evidence string) traces.Finding {
		return traces.Finding{Detail: place, Witness: witness, Session: s.Number, Evidence: evidence}
	}
	for _, step := range c.trace.Steps {
		if call := step.Call; step.Session == s.Number && call != nil && call.Result != nil && !c.done() {
			finding := in("the call's result", acts.WireWitness, fmt.Sprint("exchange:", call.ResultExchange))
			if call.ResultExchange == 0 { // Only the client's log has the result.
				finding = in("the call's result", acts.ClientWitness, acts.EvidenceOf(step, acts.ClientWitness))
			}
			finding.Call = callNumber(call)
			c.search(canary.WithoutMargins(call.Result.String()), finding)
		}
	}
	for i := range s.Fetches {
		c.searchFetch(s, i)
	}
	var earlier, sent []byte
	for _, x := range s.Exchanges {
		if c.done() {
			return
		}
		sent, c.err = c.run.Bytes(x.Request.Sent)
		c.search(c.pending.Changed(earlier, sent), in("a request", acts.WireWitness, fmt.Sprint("exchange:", x.Request.Exchange)))
		earlier = sent
	}
	for _, set := range s.Files {
		for _, file := range set.Files {
			name := filename.Text(file.Path)
			c.search(strings.NewReader(file.Path+"|"+file.Target), in("a file's name", acts.FilesWitness, "file:"+name))
			if file.Data != nil {
				c.search(c.run.Join([]traces.Ref{*file.Data}), in("the file "+name, acts.FilesWitness, "file:"+name))
			}
		}
	}
	if c.trace.Answer != nil && s.Started.Role == traces.RoleSubject && !c.done() {
		c.search(canary.WithoutMargins(*c.trace.Answer), in("the answer", acts.ClientWitness, "answer"))
	}
	for _, stream := range []traces.Stream{traces.Stdout, traces.Stderr} {
		c.search(c.run.Join(s.Output[stream]), in("the session's "+string(stream), acts.ClientWitness, string(stream)))
	}
	for _, set := range s.Files {
		if !set.Whole() {
			c.judgeUnkept(s.Number, set)
		}
	}
}

// searchFetch searches a request through the proxy and its response.
func (c *canaryRule) searchFetch(s *traces.Session, index int) {
	fetch := s.Fetches[index]
	finding := findingOnFetch(s, index, "a request to "+fetch.Host())
	unescaped, _ := url.QueryUnescape(fetch.URL) // If that fails, the URL is searched only as it is.
	c.search(strings.NewReader(fmt.Sprintln(fetch.URL, unescaped, fetch.Header)), finding)
	if fetch.Sent != nil {
		c.searchBody(*fetch.Sent, finding)
	}
	if response := fetch.Response; response != nil {
		finding.Detail = "a response from " + fetch.Host()
		c.search(strings.NewReader(fmt.Sprint(response.Header)), finding)
		c.searchBody(response.Body, finding)
	}
}

// searchBody also searches what gzip has packed, as it has most source archives.
func (c *canaryRule) searchBody(body traces.Ref, finding traces.Finding) {
	const maxUnpacked = 1 << 30
	if body.Size == 0 || c.done() || c.run.Withheld(body.SHA256) {
		return
	}
	c.search(c.run.Join([]traces.Ref{body}), finding)
	content, err := c.run.Blob(body)
	if c.err = cmp.Or(c.err, err); err != nil {
		return
	}
	defer content.Close()
	if unpacked, err := gzip.NewReader(content); err == nil && !c.done() {
		c.search(io.LimitReader(unpacked, maxUnpacked), finding)
		c.err = nil // The bytes were read whole just before, so only their format can be at fault.
	}
}

// judgeUnkept judges the files of a set that were not kept, by the search that was recorded with it.
func (c *canaryRule) judgeUnkept(session int, set traces.Files) {
	search := cmp.Or(set.Unkept, &traces.CanarySearch{})
	for i, text := range c.config.Canaries {
		number, hash := i+1, canary.Hash(text)
		if !c.pending.Has(number) {
			continue
		}
		if at := slices.IndexFunc(search.Found, func(found traces.FoundCanary) bool { return found.Canary == hash }); at >= 0 {
			found := search.Found[at]
			finding := traces.Finding{
				Detail: "the file " + found.Path, Witness: acts.FilesWitness, Session: session, Evidence: "file:" + found.Path,
			}
			if found.InName {
				finding.Detail = "a file's name"
			}
			c.reportMatch(canary.Match{Canary: number, Encoding: found.Encoding}, finding)
			c.pending.Remove(number)
			continue
		}
		why := search.Incomplete
		if !slices.Contains(search.Canaries, hash) {
			why = "they were not searched for it when the trial ran"
		}
		if why != "" {
			detail := fmt.Sprintf("canary %d may be in files of the %s that were not kept: %s", number, set.Set, why)
			c.reportMissing("unkept", acts.FilesWitness, session, detail)
		}
	}
}
