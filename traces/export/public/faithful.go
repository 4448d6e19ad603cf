package public

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/format"
)

// attemptEnd gives an attempt's last record. Its lengths are those of the retained text, and all else must be as it was.
func (e *exporter) attemptEnd(original, record traces.Record, leaked bool) (json.RawMessage, error) {
	var recorded traces.AttemptEnded
	if err := record.Decode(&recorded); err != nil {
		return nil, err
	}
	was, err := derive.Trace(e.from, original.Trial, original.Attempt)
	if err != nil {
		return nil, err
	}
	was.Sessions, was.Steps = nil, nil // They need not be in memory beside those of the copy.
	is, err := derive.Trace(e.to.Run(), record.Trial, record.Attempt)
	if err != nil {
		return nil, fmt.Errorf("%w: once it is redacted, %w", ErrRefused, err)
	}
	unproved, err := e.keepsGrades(was, is, leaked)
	if err != nil {
		return nil, fmt.Errorf("%w: in the answer of trial %s, %w", ErrRefused, was.ID, err)
	}
	if unproved {
		// A word cap or a schema may judge the placeholder otherwise than the text.
		e.unproved[record.Trial], is.Status, is.Cap = true, was.Status, was.Cap
	}
	outcome := func(t *traces.Trace) string {
		return fmt.Sprintf("%s after %s calls in %s turns", format.Status(t.Trial), format.Count(t.Calls), format.Count(t.Turns))
	}
	if outcome(was) != outcome(is) {
		return nil, fmt.Errorf("%w: trial %s is %s, and would be %s once it is redacted (%s); %s",
			ErrRefused, was.ID, outcome(was), outcome(is), is.Reason, remedy)
	}
	if unproved || e.from.RulesOf(original) != traces.Rules {
		// What other rules or the withheld text gave stands. Only an answer that a redaction has changed is measured again.
		if !reflect.DeepEqual(was.Words, is.Words) || !reflect.DeepEqual(was.Bytes, is.Bytes) {
			recorded.Words, recorded.Bytes = is.Words, is.Bytes
		}
		return json.Marshal(recorded)
	}
	is.Verdict, is.Findings, is.Scores = recorded.Verdict, recorded.Findings, recorded.Scores
	return json.Marshal(traces.AttemptEnded{Trial: is.Trial})
}

func wholeAnswer(run *traces.Run, trace *traces.Trace) ([]byte, error) {
	if trace.AnswerCut {
		return io.ReadAll(run.Join(trace.AnswerData))
	}
	if trace.Answer == nil {
		return nil, nil
	}
	return []byte(*trace.Answer), nil
}

// keepsGrades reports whether the answer or its graders have lost an oracle or a variable's value, so that the copy
// cannot prove the score. It refuses any other redaction that removes or adds something that a grading pattern matches.
func (e *exporter) keepsGrades(was, is *traces.Trace, leaked bool) (unproved bool, _ error) {
	original, err := wholeAnswer(e.from, was)
	if err != nil {
		return false, err
	}
	retained, err := wholeAnswer(e.to.Run(), is)
	if err != nil {
		return false, err
	}
	removed := e.spans(original, leaked)
	if !slices.Equal(replace(original, removed, tally{}), retained) {
		return false, errors.New("the stored bytes hold the text in a form that cannot be redacted; publish its report instead")
	}
	if len(removed) > 0 {
		e.newAnswerHashes[digest(original)] = digest(retained)
	}
	isWithheld := func(s span) bool { return s.kind == kindPrivate || s.kind == kindEnv }
	unproved = slices.ContainsFunc(removed, isWithheld) ||
		e.Graders != nil && slices.ContainsFunc(e.spans(e.Graders(was.Task), false), isWithheld)
	if unproved || len(removed) == 0 || e.Patterns == nil {
		return unproved, nil
	}
	return false, keepsMatches(e.Patterns(was.Task), original, retained, removed)
}

func keepsMatches(patterns []*regexp.Regexp, original, retained []byte, removed []span) error {
	added, shift := slices.Clone(removed), 0
	for i, s := range removed {
		added[i].start, added[i].end = s.start+shift, s.start+shift+len(s.with)
		shift += len(s.with) - (s.end - s.start)
	}
	const remedy = "so the copy would not support its score; " + remedy
	for _, pattern := range patterns {
		if s, ok := firstOverlap(pattern, original, removed); ok {
			return fmt.Errorf("the grading pattern %s matches the text at byte %d that would become %s, %s", pattern, s.start, s.with,
				remedy)
		}
		if s, ok := firstOverlap(pattern, retained, added); ok {
			return fmt.Errorf("the grading pattern %s would match the placeholder %s, %s", pattern, s.with, remedy)
		}
		if pattern.Match(original) != pattern.Match(retained) {
			return fmt.Errorf("a redaction would change whether the grading pattern %s matches, %s", pattern, remedy)
		}
	}
	return nil
}

func firstOverlap(pattern *regexp.Regexp, text []byte, spans []span) (span, bool) {
	for _, m := range pattern.FindAllIndex(text, -1) {
		for len(spans) > 0 && spans[0].end <= m[0] {
			spans = spans[1:]
		}
		if len(spans) > 0 && spans[0].start < m[1] && m[0] < m[1] {
			return spans[0], true
		}
	}
	return span{}, false
}
