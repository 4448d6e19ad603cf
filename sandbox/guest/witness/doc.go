// Package witness records what a process and its descendants run, open, change and dial.
//
// A seccomp filter stops each such system call until it has been noted, and then lets it go on
// unchanged. That shows an attempt. An inotify watch shows that a file really was opened.
// SignalGuard keeps a signal from making a stopped call fail.
// Package traces/kernel describes and reads the stream that this package writes.
package witness
