// Package gemini is Google's Gemini CLI.
//
// The prompt is handed over as a custom command, so that /COMMAND and @PATH stay text. A prompt that such a command would expand is piped
// in instead, with a backslash before each @NAME. Its file tools keep to the workspace unless args has --include-directories. Its log
// leaves out what a sub-agent does, so only the wire and the kernel witness those calls.
package gemini
