package traces

import (
	"fmt"
	"strconv"
	"strings"
)

// Rules numbers the rules by which this belljar derives results from evidence: counts, statuses, verdicts, scores,
// which attempts may be repeated, and the text of a report. It rises by one in each release that changes any of them.
// Every record names the rules that it was written under, so a verifier can tell a forged result from an older one.
const Rules = 2

// RulesOf gives the rules that a record was written under. Records of rules 1 do not name them.
// Rules never go back within a run, so a record cannot claim older ones than its batch or the seal before it.
func (r *Run) RulesOf(record Record) int {
	rules, then := max(record.Rules, 1), r.Until(record.Seq)
	for _, boundary := range []Payload{BatchStarted{}, RunSealed{}} {
		if earlier, err := r.Record(then.latest(boundary)); err == nil {
			rules = max(rules, earlier.Rules)
		}
	}
	return rules
}

// LatestRules gives the rules of the last record.
func (r *Run) LatestRules() (int, error) {
	last, err := r.Record(r.Len())
	return r.RulesOf(last), err
}

// refuseLaterCopy refuses the public copy of a later belljar, which may have left out what this one would take for lost.
func (r *Run) refuseLaterCopy() error {
	copies, _ := All[Projected](r, Scope{}) // `verify` names a record that cannot be read.
	for _, record := range copies {
		if version, _ := strconv.Atoi(strings.TrimPrefix(record.Payload.Transformation, PublicPrefix)); version > PublicVersion {
			return fmt.Errorf("%s is a public copy of version %d, and this belljar reads up to version %d: use a later belljar",
				r.Dir(), version, PublicVersion)
		}
	}
	return nil
}

// refuseLaterRules keeps this belljar from adding to a run of a later one, where its results would not verify.
func (r *Run) refuseLaterRules() error {
	rules, err := r.LatestRules()
	if err == nil && rules > Rules {
		return fmt.Errorf("%s was written under rules %d, and this belljar has rules %d: add to it with a later belljar", r.Dir(), rules,
			Rules)
	}
	return err
}
