// Package opencode is the client opencode, as `opencode run --format json` runs it.
//
// That command takes no schema and prints nothing of a sub-agent, so a plugin of belljar's adds the tool for structured answers and
// prints those events. The tools edit, write and apply_patch have one switch: a GPT model gets the last, and any other the first two.
package opencode
