package derive

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// Trace derives an attempt from the records before its end. Attempt 0 is the latest.
// It is what an attempt's last record holds, except for the verdict, findings and scores.
func Trace(run *traces.Run, trial string, attempt int) (*traces.Trace, error) {
	return Reread(run, trial, attempt, nil)
}

// Reread is Trace with further event shapes allowed in the client's streams.
func Reread(run *traces.Run, trial string, attempt int, allow []json.RawMessage) (*traces.Trace, error) {
	recorded, err := run.Attempt(trial, attempt)
	if err != nil {
		return nil, err
	}
	if recorded.Attempt == 0 {
		return &traces.Trace{Trial: recorded, Sessions: []traces.Session{}, Steps: []traces.Step{}}, nil
	}
	d := &deriver{run: run, allow: allow, Trace: &traces.Trace{
		Trial:    traces.Trial{Planned: recorded.Planned, Attempt: recorded.Attempt, Verdict: traces.Unknown, Findings: []traces.Finding{}},
		Sessions: []traces.Session{}, Steps: []traces.Step{},
	}}
	attribute := func() error { return kernel.Attribute(run, d.Trace, &d.store) }
	for _, stage := range []func() error{d.gatherRecords, d.buildSteps, d.findAnswer, attribute, d.blameRejections} {
		if err := stage(); err != nil {
			return nil, fmt.Errorf("trial %s: %w", trial, err)
		}
	}
	d.count()
	d.countFetches()
	d.describeContinuation()
	d.describeFork()
	d.decideStatus()
	return d.Trace, nil
}

// Recorded is Trace with the trial as it was recorded, so with its verdict, findings and scores.
// An attempt that has no end is running or interrupted, with the counts so far.
func Recorded(run *traces.Run, trial string, attempt int) (*traces.Trace, error) {
	run = run.Pinned()
	recorded, err := run.Attempt(trial, attempt)
	if err != nil {
		return nil, err
	}
	scope := traces.Scope{Trial: trial, Attempt: recorded.Attempt}
	audits, err := traces.All[traces.Audited](run, scope)
	if err != nil {
		return nil, err
	}
	var allow []json.RawMessage
	if len(audits) > 0 {
		allow = audits[len(audits)-1].Payload.AllowEvents
	}
	trace, err := Reread(run, trial, recorded.Attempt, allow)
	if err != nil {
		return nil, err
	}
	if run.Count(traces.Filter{Type: traces.AttemptEnded{}.RecordType(), Scope: scope}) > 0 {
		trace.Trial = recorded
	} else {
		trace.Status, trace.Cap, trace.Reason = recorded.Status, nil, recorded.Reason
		trace.Verdict, trace.Findings, trace.Override = recorded.Verdict, recorded.Findings, recorded.Override
	}
	return trace, nil
}

// Sessions is Recorded for a caller that wants only the stored bytes. It sorts the records into sessions, and reads no blob.
func Sessions(run *traces.Run, trial string, attempt int) (*traces.Trace, error) {
	recorded, err := run.Attempt(trial, attempt)
	d := &deriver{run: run, Trace: &traces.Trace{Trial: recorded}}
	if err != nil || recorded.Attempt == 0 {
		return d.Trace, err
	}
	if err := d.gatherRecords(); err != nil {
		return nil, fmt.Errorf("trial %s: %w", trial, err)
	}
	return d.Trace, nil
}

// Imported is the trial that Trace gives for a first attempt whose sessions were imported and have
// these logs. The logs need not hold their steps.
func Imported(planned traces.Planned, logs []*traces.Log) traces.Trial {
	d := &deriver{totals: make([]sessionTotals, len(logs)), Trace: &traces.Trace{
		Trial: traces.Trial{Planned: planned, Attempt: 1, Verdict: traces.Unknown, Findings: []traces.Finding{}},
	}}
	for i, log := range logs {
		started := traces.SessionStarted{Role: traces.RoleSubject, Imported: true}
		d.Sessions = append(d.Sessions, traces.Session{Number: i + 1, Started: started, Ended: &traces.SessionEnded{}, Log: log})
		d.fromLog(log, &d.totals[i])
	}
	d.answerInMessage(len(logs) - 1)
	d.count()
	d.decideStatus()
	return d.Trial
}

type deriver struct {
	*traces.Trace
	run   *traces.Run
	allow []json.RawMessage
	store spill.Store // of the texts of the steps

	started traces.AttemptStarted
	faults  []traces.Fault
	totals  []sessionTotals // one for each session
	turns   int             // numbered so far, in all sessions
	calls   int
	// answerProblem is why the subject's answer is missing or unfit, and tooLarge that it was not kept.
	answerProblem string
	tooLarge      bool
	// replays lists the responses that came from an earlier attempt, and differences says how their replay differed.
	replays     []traces.Replayed
	differences []traces.ReplayDiffered
}

// gatherRecords sorts the attempt's records into sessions.
func (d *deriver) gatherRecords() error {
	for record, err := range d.run.Records(traces.Filter{Scope: traces.Scope{Trial: d.ID, Attempt: d.Attempt}}) {
		if err != nil {
			return err
		}
		if record.Type == (traces.AttemptEnded{}).RecordType() {
			break
		}
		if err := d.addRecord(record); err != nil {
			return err
		}
	}
	d.Context, d.Caps, d.Scripted, d.Cold = d.started.Context, d.started.Caps, d.started.Scripted, d.started.Cold
	return nil
}

func (d *deriver) addRecord(record traces.Record) error {
	switch record.Type {
	case traces.AttemptStarted{}.RecordType():
		return record.Decode(&d.started)
	case traces.Fault{}.RecordType():
		return appendDecoded(record, &d.faults)
	case traces.Replayed{}.RecordType():
		return appendDecoded(record, &d.replays)
	case traces.ReplayDiffered{}.RecordType():
		return appendDecoded(record, &d.differences)
	case traces.SessionStarted{}.RecordType():
		d.Sessions = append(d.Sessions, traces.Session{Number: record.Session, Time: record.Time, Output: map[traces.Stream][]traces.Ref{}})
		return record.Decode(&d.Sessions[len(d.Sessions)-1].Started)
	case traces.Response{}.RecordType(), traces.SendFailed{}.RecordType(), traces.Resend{}.RecordType():
		return d.addToExchange(record)
	}
	s := d.session(record.Session)
	if s == nil {
		if record.Type == (traces.Request{}).RecordType() {
			return fmt.Errorf("record %d is a request outside any session", record.Seq)
		}
		return nil
	}
	switch record.Type {
	case traces.Output{}.RecordType():
		var output traces.Output
		err := record.Decode(&output)
		s.Output[output.Stream] = append(s.Output[output.Stream], output.Data)
		return err
	case traces.Request{}.RecordType():
		s.Exchanges = append(s.Exchanges, traces.Exchange{Time: record.Time})
		return record.Decode(&s.Exchanges[len(s.Exchanges)-1].Request)
	case traces.SessionEnded{}.RecordType():
		return record.Decode(&s.Ended)
	case traces.Outcome{}.RecordType():
		return record.Decode(&s.Outcome)
	case traces.Experiment{}.RecordType():
		var later traces.Experiment
		err := record.Decode(&later)
		s.Experiments = append(slices.DeleteFunc(s.Experiments, func(e traces.Experiment) bool { return e.Kind == later.Kind }), later)
		return err
	case traces.Files{}.RecordType():
		return appendDecoded(record, &s.Files)
	case traces.Marker{}.RecordType():
		return appendDecoded(record, &s.Markers)
	case traces.Fetch{}.RecordType():
		return appendDecoded(record, &s.Fetches)
	}
	return nil
}

func appendDecoded[P any](record traces.Record, list *[]P) error {
	var payload P
	err := record.Decode(&payload)
	*list = append(*list, payload)
	return err
}

// session finds a session by its number. A record that names none that has started belongs to the
// subject's latest, or else to the latest of any kind.
func (d *deriver) session(number int) *traces.Session {
	var fallback *traces.Session
	for i := range d.Sessions {
		s := &d.Sessions[i]
		if s.Number == number {
			return s
		}
		if fallback == nil || s.Started.Role == traces.RoleSubject || fallback.Started.Role != traces.RoleSubject {
			fallback = s
		}
	}
	return fallback
}

// addToExchange adds a record that follows a request to its exchange, which must still be open.
func (d *deriver) addToExchange(record traces.Record) error {
	var named struct {
		Exchange int `json:"exchange"`
	}
	if err := json.Unmarshal(record.Data, &named); err != nil {
		return fmt.Errorf("record %d: %w", record.Seq, err)
	}
	for _, s := range slices.Backward(d.Sessions) {
		for i := len(s.Exchanges) - 1; i >= 0; i-- {
			switch x := &s.Exchanges[i]; {
			case x.Request.Exchange != named.Exchange || x.Response != nil:
			case record.Type == traces.Response{}.RecordType():
				return record.Decode(&x.Response)
			case record.Type == traces.Resend{}.RecordType() && x.AllSendsFailed():
				return appendDecoded(record, &x.Resends)
			case record.Type == traces.SendFailed{}.RecordType() && !x.AllSendsFailed():
				return appendDecoded(record, &x.Failed)
			default:
				return fmt.Errorf("record %d is out of turn among the sends of exchange %d", record.Seq, named.Exchange)
			}
		}
	}
	return fmt.Errorf("record %d answers exchange %d, which has no request", record.Seq, named.Exchange)
}

// isMeasured reports whether a session is part of what is studied. Reviewers and checks are not.
func isMeasured(s traces.Session) bool {
	return s.Started.Role == traces.RoleSubject || s.Started.Role == traces.RoleService
}
