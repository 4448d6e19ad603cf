// Package debuglog writes the log that --verbose turns on. Code logs with slog.Debug, or with Step for work that can hang.
//
// Log only names, numbers and belljar's own words. Never log a header, a body, an environment, a subject's output,
// or an error that may quote one of them: they can hold a key or a private input.
//
// The log has one line of key=value pairs for each event, whose name is under msg. The names and keys can change between releases. A
// trial never waits for the log: if standard error falls 10,000 lines behind, further lines are dropped, and log.dropped counts them.
package debuglog
