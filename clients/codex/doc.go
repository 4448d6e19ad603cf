// Package codex holds all that belljar knows of Codex.
//
// Most of Codex's own models use code mode, in which one tool use runs any number of commands, so that a cap on calls would undercount.
// belljar gives Codex a catalogue of models with code mode off. Codex's log leaves out write_stdin and most calls that it refuses, and
// the audit expects that difference from the wire.
package codex
