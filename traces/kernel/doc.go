// Package kernel reads the kernel witness's stream. It follows the processes, ties each event to
// the call that caused it, and tells what a client does for itself from what the subject does.
//
// That goes by what started a process, so that it holds for any version of a client:
//
//   - What the client starts for a call is the subject's, with all its descendants. So is a process of unknown descent.
//   - Anything else that the client starts is a helper: its own git, a hook or an MCP server. A helper's acts are the client's own.
//   - The acts of the client's process are its own, except on the paths that a call names.
//
// Two things keep the subject from hiding behind a helper. A helper that runs or reads what the subject has changed is no
// longer trusted (planted.go). And while a call has no known process, any helper may be that process (calls.go).
// Such an act is at most suspect, and the subject's changes count from all earlier sessions of the trial and from persist.
// For a plain command, every act is the subject's.
//
// # The stream
//
// Each line is a JSON object, with its kind in op. Bytes that are not UTF-8 become U+FFFD. An act that a process repeats may be
// left out, except for a read of a check's file and a write of an .xml file.
//
//	begin     version (1), pid: the first line, with the process that belljar started
//	alias     asked, path: a forbidden path is a link that leads to path
//	link      pid, asked, path: the started process has looked up where a link leads
//	fork      pid, parent or group, path: a new process, before its first event; group is an orphan's process group
//	exec      pid, path, argv, dir, runs, script, call, cut: runs has what the program is a copy of and, for a script, its
//	          interpreter; call is the id in its environment; cut says that argv passed 256 KiB
//	read, list, write, mkdir, remove, alter
//	          pid, path: a rename is a remove and a write, and a hard link is a read with linked, and a write
//	probe     pid, path: a stat or access inside a forbidden folder, or one that finds nothing outside the system's folders
//	absent    pid, path: the process wrote to standard error that the command path was not found
//	dial      pid, path: path is the address
//	reach     path: a watched file was opened
//	mark      exchange: the response to this request is about to be delivered
//	outlived  the client has ended, so what follows is done by the processes that it left running
//	lost      reason: events are missing
//	end       the last line
//
// With a path can come asked, the path with its links not followed, and missing, if nothing was there.
package kernel
