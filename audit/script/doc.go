// Package script reads shell text, command lines and plain code for what they mean to do, without running any of it.
//
// The audit needs that where the kernel saw nothing: in an imported trace, after a gap in the kernel's stream,
// and for a program that the image lacks. All text is untrusted, so every kind of work has a limit.
//
// Text is followed through variables, functions, loops, pipes and the scripts that earlier calls wrote. What can never run, such as
// a function that nothing calls, is left out, and any other branch counts. A call to a missing library or interpreter is recognised
// only where its text is plain.
package script
