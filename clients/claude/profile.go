package claude

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

const (
	home       = incontainer.Home
	shellFiles = home + `/\.(bashrc|bash_profile|bash_login|profile)`
)

func (impl) Files() adapter.Files {
	return adapter.Files{
		Instructions: []string{"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"},
		Settings:     []string{".claude", ".mcp.json"},

		OtherInstructions: kernel.Whole(shellFiles, home+`/\.(zshrc|zshenv)`),
		OtherSettings:     kernel.Whole(home+`/\.claude\.json(/.*)?`, `/etc/claude-code/.*`),
		Folder:            kernel.Whole(`/(home/[^/]+|root)/\.claude(/\*.*)?`),
		Transcripts:       kernel.Whole(`.*/\.claude/(projects|history\.jsonl)(/.*)?`),
		ForModel:          kernel.Whole(`.*/\.claude/projects/[^/]+/([^/]+/tool-results|memory)(/.*)?`),
		Drafts:            kernel.Whole(`.*/\.claude/(plans|worktrees)/.*`),
		TranscriptWords:   []string{".jsonl", ".claude"},
	}
}

func (impl) Profile() *kernel.Profile {
	return &kernel.Profile{Tools: tools, Unwrap: unwrap, RunsTool: runsTool, NeedsNoProcess: wasRefused}
}

// refusal matches how Claude Code begins the result of a call that it did not start.
var refusal = regexp.MustCompile(`^(<tool_use_error>|PreToolUse:|Permission )`)

func wasRefused(call *traces.Call) bool {
	return call.IsError != nil && *call.IsError && call.Result != nil && refusal.MatchString(call.Result.String())
}

var pathKeys = []string{"file_path", "notebook_path", "path"}

// tools includes those of earlier versions, which imported transcripts hold.
var tools = []kernel.Tool{
	{Names: kernel.Whole("Bash"), Action: kernel.RunsCommand},
	{Names: kernel.Whole("Read", "NotebookRead"), Action: kernel.ReadsFile, Path: pathKeys},
	{Names: kernel.Whole("Write"), Action: kernel.WritesFile, Path: pathKeys, Text: []string{"content"}},
	{
		Names: kernel.Whole("Edit", "MultiEdit", "NotebookEdit"), Action: kernel.WritesFile, Path: pathKeys,
		Old: []string{"old_string", "edits.#.old_string"}, New: []string{"new_string", "edits.#.new_string"},
	},
	{Names: kernel.Whole("LS"), Action: kernel.ListsFolder, Path: pathKeys},
	{Names: kernel.Whole("Grep"), Action: kernel.SearchesText, Path: pathKeys, Text: []string{"pattern"}},
	{Names: kernel.Whole("Glob"), Action: kernel.SearchesNames, Path: pathKeys, Text: []string{"pattern"}},
	{Names: kernel.Whole("WebFetch", "WebSearch", "web_fetch"), Action: kernel.UsesWeb},
	{Names: kernel.Whole("Agent", "Task", "Workflow"), Action: kernel.StartsSubagent},
}

// unwrap takes the command out of the script in which Claude Code runs it.
func unwrap(script string) (command string, ok bool) {
	start, end := strings.Index(script, "&& eval "), strings.LastIndex(script, " && pwd -P >| ")
	if start < 0 || end < start+len("&& eval ") {
		return "", false
	}
	command = strings.TrimSuffix(script[start+len("&& eval "):end], " < /dev/null")
	if len(command) >= 2 && command[0] == '\'' {
		command = strings.ReplaceAll(command[1:len(command)-1], `'"'"'`, `'`)
	}
	return command, true
}

func runsTool(call *traces.Call, e traces.Event) bool {
	usesWorktree := strings.HasSuffix(call.Tool, "Worktree") ||
		call.Tool == agentTool && call.Input.Get("isolation").Str == "worktree"
	// It lists the worktrees by itself too.
	return runsSearch(call, e) || usesWorktree && slices.Contains(e.Argv, "worktree") && !slices.Contains(e.Argv, "list")
}

// runsSearch says whether an exec is the ripgrep that carries out a Grep or Glob call.
func runsSearch(call *traces.Call, e traces.Event) bool {
	argv, isGlob := e.Argv, call.Tool == "Glob"
	if path.Base(argv[0]) != "rg" || call.Tool != "Grep" && !isGlob || slices.Contains(argv, "--files") != isGlob {
		return false
	}
	pattern, where := call.Input.Get("pattern").Str, call.Input.Get("path").Str
	if !isGlob && !slices.Contains(argv, pattern) {
		return false
	}
	// Glob moves the fixed start of an absolute pattern into the folder to search.
	if at := slices.Index(argv, "--glob"); isGlob && (at < 0 || at+1 == len(argv) || !strings.HasSuffix(pattern, argv[at+1])) {
		return false
	}
	return !path.IsAbs(where) || path.IsAbs(pattern) && isGlob || kernel.Absolute(e.Dir, argv[len(argv)-1]) == path.Clean(where)
}
