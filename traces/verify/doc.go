// Package verify checks a run offline: that no piece of it was changed, removed, added or reordered,
// and that each trial's record follows from the raw bytes. A result that was recorded under earlier rules
// is not held to today's: where they would say otherwise, that is reported beside it.
//
// # What a verifier checks
//
// Package traces gives the format. The checks against the lock are in package orchestrator/judge.
//
//  1. Each line has its number and its hash, and ends in a line end. The file head names one of the lines.
//  2. Each pack has a pack.closed with its length and hash, and each pack.closed has its pack.
//  3. Each reference gives bytes of that hash and length. Only the blob of an input that is withheld may be absent.
//  4. The last run.sealed is the seal, and no record of a batch or an attempt follows it. A cited hash is that of the seal or of a
//     later record.
//  5. Each trial is in the plan, and the numbers of its attempts rise. An attempt's records lie between its start and its end. An
//     attempt with no end counts as interrupted.
//  6. A trial of a held stage starts only after that stage's stage.released, unless the attempt is reused.
//  7. A trial has a further attempt only as package repeat allows.
//  8. The plan is the lock's plan, or for a shard a part of it in order. Each attempt has the lock's caps, prompts and image. The lock
//     is JSON, and its key protocol holds the protocol with references in place of its inputs.
//  9. Each attempt.ended holds what package derive gives for its attempt's records, under the rules that it names.
//
// # Results under other rules
//
// A result that cannot be derived again is a failure if it was recorded under today's rules, and a [Difference] if under earlier ones.
// A run under later rules does not verify, and nothing can be added to it. Results are counts, charges, statuses, verdicts and scores,
// later audits and gradings, whether marks are valid, whether a stage's condition held, and whether a trial could have a further
// attempt. Everything else must hold under any rules.
//
// No copy of earlier rules is kept. Commands give the recorded results, and a difference keeps no run from being resumed, merged,
// graded or exported. A merge applies today's rules to the trials that it has to judge again.
package verify
