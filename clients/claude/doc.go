// Package claude holds all that belljar knows of Claude Code.
//
// Claude Code drops a leading cd to its own folder from the commands that it runs and logs, and the audit expects that difference from
// the wire. It takes a schema of up to 128 KiB. Permission rules in settings, or --permission-mode in args, bring its approvals back.
//
// An import counts as follows. A branch marks the history that it has copied.
//
//   - In claude, turns are the distinct messages. Tokens are the stream's totals by model, which cover sub-agents and compaction. Cost
//     and time are the client's own figures.
//   - In claude-transcript, turns are the distinct messages, and each message's tokens count once. A compaction's tokens count only
//     where the file has the session's total, and no sub-agent or copy shares that. A sub-agent has a file of its own, which becomes a
//     trial of its own.
package claude
