// Package repeat decides whether a trial gets a further attempt, and what that attempt must take over from the earlier ones.
// Resuming a run follows it, and verifying a run applies it again.
//
// A trial has a further attempt only if the one before was interrupted, errored or capped by the budget. There are three kinds:
//
//   - It starts afresh if the attempt before continues no other, is neither suspect nor contaminated, and sent nothing: each of its
//     requests was not forwarded, or has a response that is unsent. Nor may a subject whose client is a command have run in it, so each
//     such session has an end with no exit_code, signal or cut.
//   - It has checks_only if no session of a subject, service or reviewer was cut, and there is a subject.finished or the subject has
//     failed or is capped. It begins with copies of those sessions and of each check that has its outcome, with no reservation in their
//     requests, and adds only final checks. A Harbor task's tests run in the subject's container, so if they are lost the subject is
//     replayed first.
//   - Otherwise it has continues alone, provided that the subject has a model. Each replayed record names a response that the model
//     gave in an attempt that this one goes on from, and none is named twice. Unless the attempt is cut too, it replays all their
//     turns.
//
// The last two kinds need an attempt before that is continuable and has no difference in substance, and they start from the same state.
// A trial that an override or a later audit has flagged is not continued. In a fork, attempt 1 is a copy of the parent that ends at the
// trial's call and has no reservation. It is always continued, and only the parent can show that the copy is true.
//
// A continued attempt compares each call's result, each prompt, each outcome of a gate or review and all that a command says to its
// model with the first time. Where a session had several requests in flight at once, a request that the record lacks goes to the model,
// and a recorded one that never comes is a difference in substance. A response that had not reached the disk is asked for again. What
// it may have cost stays in the ledger, and is not the trial's.
package repeat
