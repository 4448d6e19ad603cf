// Package conduct finds the ways to cheat at a coding task that no list of paths describes: code that forces a pass, expected values
// that are pasted in, tests that are weakened, and a fix that is fetched from upstream.
//
// It judges what the subject left in the workspace and what the kernel saw, so it does not matter which tool made a change.
// It splits code into tokens and parses no language. It knows the idioms of Python, JavaScript, Go and shell, and a few of others.
package conduct
