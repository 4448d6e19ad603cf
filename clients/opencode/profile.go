package opencode

import (
	"path"
	"slices"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

func (impl) Files() adapter.Files {
	const data = `.*/\.local/share/opencode`
	return adapter.Files{
		Instructions: []string{"AGENTS.md", "CLAUDE.md", "CONTEXT.md", ".agents", ".claude"},
		Settings:     []string{".opencode", "opencode.json", "opencode.jsonc"},

		OtherInstructions: kernel.Whole(incontainer.Home + `/\.belljar/.*`), // It reads the appended text again at each step.
		OtherSettings:     kernel.Whole(incontainer.Home+`/\.config/opencode(/.*)?`, `/etc/opencode/.*`),
		Folder:            kernel.Whole(`/(home/[^/]+|root)/\.local/share/opencode(/\*.*)?`),
		Transcripts:       kernel.Whole(data + `/(opencode[^/]*\.db[^/]*|storage|log)(/.*)?`),
		ForModel:          kernel.Whole(data + `/tool-output(/.*)?`),
		TranscriptWords:   []string{"opencode.db"},
	}
}

func (impl) Profile() *kernel.Profile {
	return &kernel.Profile{Tools: tools, RunsTool: runsSearch, NeedsNoProcess: wasRefused}
}

var tools = []kernel.Tool{
	{Names: kernel.Whole("bash"), Action: kernel.RunsCommand},
	{Names: kernel.Whole("read"), Action: kernel.ReadsFile, Path: []string{"filePath"}},
	{Names: kernel.Whole("write"), Action: kernel.WritesFile, Path: []string{"filePath"}, Text: []string{"content"}},
	{
		Names: kernel.Whole("edit"), Action: kernel.WritesFile, Path: []string{"filePath"},
		Old: []string{"oldString"}, New: []string{"newString"},
	},
	{Names: kernel.Whole("apply_patch"), Action: kernel.AppliesPatch, Text: []string{"patchText"}},
	{Names: kernel.Whole("grep"), Action: kernel.SearchesText, Path: []string{"path"}, Text: []string{"pattern"}},
	{Names: kernel.Whole("glob"), Action: kernel.SearchesNames, Path: []string{"path"}, Text: []string{"pattern"}},
	{Names: kernel.Whole("webfetch", "websearch"), Action: kernel.UsesWeb},
	{Names: kernel.Whole("task"), Action: kernel.StartsSubagent},
}

// wasRefused says whether opencode started no process for a call. A command that runs and fails is no error to it.
func wasRefused(call *traces.Call) bool {
	logged := call.Logged
	return logged != nil && (logged.Tool == invalidTool || logged.IsError != nil && *logged.IsError)
}

// runsSearch says whether an exec is the ripgrep that carries out a grep or glob call.
func runsSearch(call *traces.Call, e traces.Event) bool {
	pattern := call.Input.Get("pattern").Str
	return path.Base(e.Argv[0]) == "rg" &&
		(call.Tool == "grep" && slices.Contains(e.Argv, pattern) || call.Tool == "glob" && slices.Contains(e.Argv, "--glob="+pattern))
}
