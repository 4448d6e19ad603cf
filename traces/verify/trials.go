package verify

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

func (c *checker) checkTrials() error {
	c.judge = sync.OnceValues(func() (func(*traces.Trace) error, error) {
		if c.Judge == nil {
			return nil, nil
		}
		return c.Judge(c.run)
	})
	c.terms = sync.OnceValues(func() (func(*traces.Trace, traces.Record) error, error) {
		if c.Terms == nil {
			return nil, nil
		}
		return c.Terms(c.run, c)
	})
	for _, record := range c.projected {
		c.unproved = record.Payload.Unproved
	}
	if len(c.unproved) > 0 {
		c.Note("in %d of its trials the answer or a grader holds withheld text, so their statuses and scores were not derived again",
			len(c.unproved))
	}
	if c.run.Public() {
		c.Note("this is a public copy: its counts and scores were derived again, " +
			"but its verdicts and prompt hashes are those that the original recorded")
	}
	releases, err := traces.All[traces.StageReleased](c.run, traces.Scope{})
	if err != nil {
		return err
	}
	releasedAt := map[string]int{} // the record that releases each held stage
	for _, stage := range c.run.Started.Held {
		releasedAt[stage] = math.MaxInt
	}
	for _, release := range releases {
		releasedAt[release.Payload.Stage] = min(releasedAt[release.Payload.Stage], release.Seq)
	}
	first, err := c.run.Record(1)
	if err != nil {
		return err
	}
	c.checkRefs(first)
	before := len(c.report.Problems)
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for _, trial := range c.run.Started.Plan {
		group.Go(func() error { return c.checkTrial(trial.ID, releasedAt[trial.Stage]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	slices.SortStableFunc(c.report.Problems[before:], func(a, b Problem) int { return cmp.Compare(a.Piece, b.Piece) })
	slices.Sort(c.report.Notes)
	return c.checkRest()
}

// checkRest checks the records that belong to no planned trial.
func (c *checker) checkRest() error {
	planned := map[string]bool{}
	for _, trial := range c.run.Started.Plan {
		planned[trial.ID] = true
	}
	for record, err := range c.run.Records(traces.Filter{After: 1}) {
		switch {
		case err != nil:
			return err
		case record.Type == traces.RunStarted{}.RecordType():
			c.Problem(Place(record), "starts the run a second time")
		case record.Trial == "":
			c.checkRefs(record)
		case !planned[record.Trial]:
			c.Problem(Place(record), "is about a trial that the plan does not have")
		}
	}
	return nil
}

// Place names a record as the piece of a Problem.
func Place(record traces.Record) string {
	if record.Trial == "" {
		return fmt.Sprintf("record %d (%s)", record.Seq, record.Type)
	}
	return fmt.Sprintf("trial %s, record %d (%s)", record.Trial, record.Seq, record.Type)
}

// checkRefs checks the blobs of a record, and that no two readers can take it for different things.
func (c *checker) checkRefs(record traces.Record) {
	if !jsontext.Value(record.Data).IsValid(jsontext.AllowInvalidUTF8(true)) {
		c.Problem(Place(record), "is not JSON, or has a key twice")
	}
	for _, ref := range record.Refs() {
		c.mu.Lock()
		skip := c.seen[ref]
		c.seen[ref] = true
		if !skip && !c.run.Withheld(ref.SHA256) {
			c.report.Blobs++
			c.report.Bytes += ref.Size
		}
		c.mu.Unlock()
		if skip {
			continue
		}
		if err := c.run.Check(ref); err != nil && !errors.Is(err, traces.ErrWithheld) {
			c.Problem(Place(record), "%v", err)
		}
	}
}

// attemptRecords lists the records that only an attempt in flight can add.
var attemptRecords = []traces.Payload{
	traces.SessionStarted{}, traces.Output{}, traces.SessionEnded{}, traces.Request{}, traces.Response{},
	traces.SendFailed{}, traces.Resend{},
	traces.Files{}, traces.Marker{}, traces.Fetch{}, traces.Outcome{}, traces.Fault{}, traces.AttemptEnded{},
	traces.AttemptReused{}, traces.SubjectFinished{}, traces.Replayed{}, traces.ReplayDiffered{}, traces.Experiment{},
}

func (c *checker) checkTrial(id string, released int) error {
	records := c.run.Records(traces.Filter{Scope: traces.Scope{Trial: id}})
	open, latest := map[int]bool{}, 0
	for record, err := range records {
		if err != nil {
			return err
		}
		switch {
		case record.Type == traces.AttemptStarted{}.RecordType():
			if record.Attempt <= latest {
				c.Problem(Place(record), "starts attempt %d after attempt %d", record.Attempt, latest)
			} else if err := c.checkFurther(record, latest); err != nil {
				c.Problem(Place(record), "%v", err)
			}
			reused := c.run.Count(traces.Filter{Type: traces.AttemptReused{}.RecordType(), Scope: record.Scope}) > 0
			if record.Seq < released && !reused {
				c.Problem(Place(record), "starts a trial whose stage is held")
			}
			open[record.Attempt], latest = true, record.Attempt
		case !slices.ContainsFunc(attemptRecords, func(p traces.Payload) bool { return p.RecordType() == record.Type }):
		case !open[record.Attempt]:
			c.Problem(Place(record), "lies outside its attempt")
		case record.Type == traces.AttemptEnded{}.RecordType():
			delete(open, record.Attempt)
			c.checkAttempt(record)
		}
	}
	if len(open) > 0 {
		c.Note("trial %s has an attempt that never ended, which counts as interrupted", id)
	}
	// This comes last, since what deriving has read need not be read again.
	for record, err := range records {
		if err != nil {
			return err
		}
		c.checkRefs(record)
	}
	return nil
}

func (c *checker) checkAttempt(record traces.Record) {
	c.mu.Lock()
	c.report.Attempts++
	c.mu.Unlock()
	piece := "trial " + record.Trial
	var ended traces.AttemptEnded
	if err := record.Decode(&ended); err != nil {
		c.Problem(piece, "%v", err)
		return
	}
	trace, err := derive.Trace(c.run, record.Trial, record.Attempt)
	if err != nil {
		c.Problem(piece, "cannot be derived again: %v", err)
		return
	}
	terms, err := c.terms()
	if err == nil && terms != nil {
		err = terms(trace, record)
	}
	if err != nil && !errors.Is(err, traces.ErrWithheld) {
		c.Problem(piece, "%v", err)
		return
	}
	judge, err := c.judge()
	if err == nil && judge != nil {
		err = judge(trace)
	}
	if errors.Is(err, traces.ErrWithheld) {
		c.Note("verdicts and scores that need a withheld input were not derived again")
	} else if err != nil {
		c.Mismatch(record, "scores", ended.Scores, "no result: "+err.Error())
	}
	if err != nil || judge == nil {
		trace.Verdict, trace.Findings, trace.Scores = ended.Verdict, ended.Findings, ended.Scores
	}
	if c.run.Public() || err != nil || judge == nil { // A redaction can change the text by which a treatment is recognised.
		trace.Treatments, trace.EffortMissing = ended.Treatments, ended.EffortMissing
	}
	if c.run.Public() {
		graver := trace.Verdict == traces.Contaminated || trace.Verdict == traces.Suspect && ended.Verdict == traces.Clean
		if graver && trace.Verdict != ended.Verdict {
			c.Note("the original recorded %s as %s, and an audit of its redacted bytes gives %s", record.Trial, ended.Verdict,
				trace.Verdict)
		}
		trace.Verdict, trace.Findings = ended.Verdict, ended.Findings
	}
	_, unproved := slices.BinarySearch(c.unproved, record.Trial)
	for _, field := range changedFields(ended.Trial, trace.Trial) {
		if unproved && slices.Contains([]string{"status", "cap", "reason", "scores"}, field.name) {
			continue
		}
		if slices.Contains(copiedFields, field.name) {
			c.Problem(Place(record), "says that %s is %.400s, and the attempt began with %.400s", field.name, field.was, field.is)
		} else {
			c.Mismatch(record, field.name, field.was, field.is)
		}
	}
}
