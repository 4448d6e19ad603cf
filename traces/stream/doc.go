// Package stream reads a client's own account of a session into one normal form.
// Each client registers its formats here: see Format.
//
// In the live stream of a trial, the first thing that breaks a rule rejects the stream. Reading goes on
// after it, so that the audit still sees what follows. An unknown event that holds no call or result
// is only noted, unless the session is read fail-closed. An imported file is read leniently, and all
// that is not recognised becomes a notice.
//
// A live stream must keep these rules:
//   - Each line is one JSON object in UTF-8, with no duplicate key, of at most 256 MiB and 10,000 levels.
//   - Fields are exact: one in another letter case or of another type is refused, and is_error is never null.
//   - An unknown event holds no call or result. A tool is in client.tools, unless the wire shows that the model made it up.
//   - Call ids are unique, and each has exactly one later result. Only a command that is still running may have none.
//   - The final structured output equals the input of a successful call of the tool for answers.
//   - One terminal event comes last, and only hooks and noted events may follow it. A stream that belljar cut is checked up to the cut.
//
// An event fits a shape of client.allow_events if it has all of the shape's fields and values. No shape admits a call or a result.
package stream
