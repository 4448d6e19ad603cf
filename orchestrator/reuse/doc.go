// Package reuse lets a new run take over the trials of an earlier one whose set-up is unchanged, and judges them again under the new lock.
//
// A trial that was cut is taken over, and goes on as it would in a resume. The copies are charged to no ledger. Notes are copied, and
// so are packets and marks unless the rubric, the oracle, the section scoring or a check that they show has changed. Post hoc gradings,
// post hoc rubrics and scans stay in the earlier run. The label "post hoc" stays through every further reuse, and is also given if
// trials that ran are no longer planned.
package reuse
