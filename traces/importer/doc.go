// Package importer makes a run of traces that were captured elsewhere. Each file is kept as it is,
// and is read as it is stored, so that memory does not grow with its size.
//
// Formats are told apart by their content, and another agent's look-alike is refused. A trial's id is NAME.imported.N after its file,
// unless the file is named TASK.ARM.N.json or TASK.ARM.N.jsonl. Its status is failed where the client reports a failure, interrupted
// where the trace just stops, and otherwise completed. An unknown event, a line that is not JSON and a cut last line become notices, or
// under [Options.Strict] make the trial rejected. A line can have 256 MiB.
//
// # How each format is counted
//
// Calls are distinct tool uses, including those of sub-agents and searches for tools.
//
//   - In gemini, turns are the responses, and tokens are the stream's totals with the thoughts. The stream omits sub-agents' calls.
//   - In gemini-session, turns are the distinct messages, and each message's tokens count once. The file has none for a compaction, and
//     each sub-agent has a file of its own.
//   - In opencode, turns are the steps, tokens are their sum, and the cost is the client's own. The stream omits sub-agents.
//   - In inspect, turns are the model's responses without the scorers'. Tokens, cost and time are Inspect's totals, which include the
//     scorers'. Each sample is the trial TASK-SAMPLE.MODEL.EPOCH, and has failed if it ended with an error or at a limit. The run keeps
//     the sample's JSON and not the whole log. A sample can have 256 MiB, and an archive can unpack to 16 GiB.
//   - In mini-swe-agent, turns are the requests, tokens are each response's usage, and the cost is the agent's own. A trajectory has
//     failed unless its exit status is Submitted.
//   - In atif, turns are the agent's steps. Package atif says where tokens and cost come from.
//
// Where this list names no cost or time, it is not known.
//
// # Copied history
//
// A resumed, forked or child session can begin with a copy of another's history. The copy is neither counted nor audited a second time,
// and a notice says where it ends.
//
//   - Where the file marks its copy, the copy is always left out. Each client's package says when it does.
//   - Other copies are found by comparing the files of one import. What they share counts in the parent, or else in the oldest file.
//   - The stream of a resumed session reports totals that include the earlier sessions'. The totals of the streams that are imported
//     with it are subtracted.
//   - A sub-agent's messages that a transcript quotes as progress count there, unless the sub-agent's own file is imported too.
//
// The formats of the other clients are described in their own packages.
package importer
