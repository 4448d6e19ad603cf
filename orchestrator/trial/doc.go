// Package trial runs one attempt of a trial and records all that happens in it.
//
// workflow.go has the order of events: the subject's session, the gate, the review, and the checks that score the work.
// A control runs a check with no subject. It shows whether the check can judge anyone, and whose fault a failure is.
//
// In a check's copy of the workspace, the files that the subject changed keep their times and all others are from 1980, so that make
// rebuilds what is out of date. Links that could lead out of the copy are left out. A workspace with over 100,000 changed entries cannot
// be copied, and its trial is capped on output.
//
// A subject that was capped, rejected or failed has its gate run once, for the record, and is not resumed or reviewed. A review that is
// missing or malformed counts as not approved, and earns no revision. A reviewer's cost is part of its trial's, but its calls, turns and
// time are not. A service that does not come up again for a resume, or that crashes beside a command, is the subject's failure.
package trial
