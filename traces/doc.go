// Package traces holds a run's evidence.
//
// The package itself has the records (record*.go), the Writer that appends them, the Run that reads them,
// and the types of a trial and a trace. The packages below it work on a Run:
//
//   - derive builds an attempt's trace from its records, and kernel reads the kernel witness's stream for that and for the audit;
//   - verify checks a run offline;
//   - importer makes a run of other tools' logs, export holds the public copy, and atif is the format that goes both ways;
//   - format puts figures into words, and runtest writes runs for tests.
//
// # The stored format
//
// This is version 1 of the format. With the documentation of four other packages, it is enough to write an independent verifier:
// internal/blobs gives the packs, verify the checks, derive the way from records to a trial, and export/public the public copy. All
// hashes are SHA-256, in lower-case hex where they are text. A run's folder holds these files:
//
//   - journal.jsonl holds the records.
//   - blobs/NNNNNN.pack holds the raw bytes, by their hashes. The packs are numbered from 000001.
//   - head holds "SEQ HASH" of one record, and a line end. The journal must reach that record, so that the loss of its end shows.
//   - .gitattributes holds "* -text -ident -working-tree-encoding" and a line end, so that Git changes no byte.
//
// Any other file counts as added, except .git, .DS_Store, Thumbs.db, ._* and the files of a public copy. Outside the packs, a reader
// takes CRLF as LF.
//
// # The journal
//
// Each line is one record of at most 256 MiB, in exactly this frame:
//
//	{"hash":"HASH","seq":N,"entry":{"type":"…","trial":"…","attempt":1,"session":1,"time":"RFC 3339","rules":2,"data":{…}}}
//
// N is the line's number, from 1. HASH is the hash of the previous line's HASH as text (of nothing, for the first line), followed by
// this line's bytes from the quote that opens "seq" to its last brace, both included. No object has a key twice. The keys trial,
// attempt and session are absent where they do not apply. A record without rules has rules 1, and no record counts as older than the
// last batch.started or run.sealed before it.
//
// A reference is an object, anywhere in data, whose key sha256 is followed at once by size. It names a blob by the hash and length of
// its uncompressed bytes. Money is a decimal number of US dollars with at most nine places.
//
// # The records
//
// Each type of record is listed with the Go type whose JSON tags give the keys of its data. A reader passes over the types and keys
// that it does not know, but checks their references. These records frame a run:
//
//   - run.started, [RunStarted], is the first record, and occurs only once. Its plan is in the order of dispatch.
//   - run.reused, [Reused], is the second record of a run that took over the trials of an earlier one.
//   - batch.started and batch.ended, [BatchStarted] and [BatchEnded], enclose the first batch and each resume.
//   - control, [Control], says what a check did with no subject.
//   - stage.released, [StageReleased], lets the trials of a held stage run.
//   - shard.merged, [ShardMerged], comes before the records that a merge copied from a shard.
//   - projected, [Projected], makes the run a public copy.
//   - attempt.started, [AttemptStarted], opens an attempt.
//   - attempt.reused, [AttemptReused], comes before the end of an attempt that was copied from an earlier run. The requests of such an
//     attempt have no reservation, and every later audit keeps its findings.
//   - attempt.ended, [AttemptEnded], holds the trial as "belljar ls --json" prints it.
//
// These lie between the start and the end of their attempt:
//
//   - session.started and session.ended, [SessionStarted] and [SessionEnded], enclose one process, such as the client or a check.
//   - output, [Output], is the next piece of a session's stdout, stderr or kernel stream.
//   - request, [Request], opens an exchange with the model, and response, [Response], closes it. A response has the bytes that the
//     provider answered, and those that were delivered to the client.
//   - send.failed, [SendFailed], closes one send of which the client got nothing, and resend, [Resend], opens the next.
//   - files, [Files], lists what was collected from the container. Where a path or a link's target is not UTF-8, the entry has
//     "escaped": true, and in both of them each such byte is written as \xNN and each backslash as two. "belljar show --file" takes
//     that spelling.
//   - marker, [Marker], is a phase marker, and outcome, [Outcome], is the result of a check or review.
//   - experiment, [Experiment], says how a check fares on altered files. It is written before those runs, and again when they are
//     finished.
//   - fetch, [Fetch], is one request through the proxy for downloads.
//   - replayed, [Replayed], says that an exchange got the response and the charge of an earlier attempt's, and replay.differed,
//     [ReplayDiffered], that something was not as it had been the first time.
//   - subject.finished, [SubjectFinished], is followed only by the final checks.
//   - fault, [Fault], is an ending that belongs to no session.
//
// No record of the types above follows the last seal. These can:
//
//   - pack.closed, [PackClosed], gives the length and hash of a whole pack.
//   - run.sealed, [RunSealed], has no data. Its HASH is the seal. Each resume that starts a trial seals the run again, and only the
//     last seal vouches for it. The head is the HASH of the last record, whatever its type.
//   - note, audit and override are [Note], [Audited] and [Overridden].
//   - grading belongs to package scoring/grade, scan to scoring/scan, and rubric, blind, shown, marks and unblind to scoring/blind.
//
// A bundle's run also has budget.share and budget.share.spent, which belong to package orchestrator/share. A merged run can have
// provisional.attempt.ended, provisional.audit and provisional.override: see package orchestrator/bundle.
//
// # Crashes
//
// A writer holds flock on the journal. It syncs blobs before the records that name them, and a paid request's record and reservation
// before the request is forwarded. Other records wait a tenth of a second at most, and output a second. So a crash can leave only a
// torn last line, which is dropped, and packs with no pack.closed, which the next writer records as they stand. Such a run opens, but
// does not verify until a resume has sealed it. Any other damage is refused and never mended.
//
// A paid run also notes its latest request outside its folder, under anchors in belljar's state folder. So of several copies on one
// machine only one can go on at a time, and one that lacks a request, such as an old backup, is refused.
package traces
