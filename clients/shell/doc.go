// Package shell holds all that belljar knows of belljar's built-in agent, whose one tool is a shell.
//
// The agent runs each call in a new shell, one after another, and does not wait for a background process. A result holds the first 24 KiB
// and the last 8 KiB of the output.
package shell
