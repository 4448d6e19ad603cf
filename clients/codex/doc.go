// Package codex holds all that belljar knows of Codex.
//
// Most of Codex's own models use code mode, in which one tool use runs any number of commands, so that a cap on calls would undercount.
// belljar gives Codex a catalogue of models with code mode off. Codex's log leaves out write_stdin and most calls that it refuses, and
// the audit expects that difference from the wire.
//
// An import counts as follows. In newer versions, a fork marks the history that it has copied.
//
//   - In codex, the turns are not known, and tokens are the thread's total.
//   - In codex-rollout, turns are the model's responses. Tokens are each response's usage, compaction included, or in older files the
//     running total.
package codex
