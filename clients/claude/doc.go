// Package claude holds all that belljar knows of Claude Code.
//
// Claude Code drops a leading cd to its own folder from the commands that it runs and logs, and the audit expects that difference from
// the wire. It takes a schema of up to 128 KiB. Permission rules in settings, or --permission-mode in args, bring its approvals back.
package claude
