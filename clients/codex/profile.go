package codex

import (
	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

func (impl) Files() adapter.Files {
	return adapter.Files{
		Instructions: []string{"AGENTS.md", "AGENTS.override.md", ".agents"},
		Settings:     []string{".codex"},

		OtherSettings:   kernel.Whole(`/etc/codex/.*`),
		Folder:          kernel.Whole(`/(home/[^/]+|root)/\.codex(/\*.*)?`),
		Transcripts:     kernel.Whole(`.*/\.codex/(sessions|archived_sessions|history\.jsonl|[^/]*\.sqlite[^/]*)(/.*)?`),
		TranscriptWords: []string{".jsonl", ".codex", "rollout"},
	}
}

func (impl) Profile() *kernel.Profile {
	return &kernel.Profile{Tools: tools, NeedsNoProcess: func(call *traces.Call) bool {
		return isPatch(call) || call.Result != nil && !startedResult.MatchString(call.Result.String())
	}}
}

// freeText is where the input of a tool that takes plain text has it.
var freeText = []string{"@this", "input"}

// tools includes those that belljar switches off, which imported rollouts hold.
var tools = []kernel.Tool{
	{Names: kernel.Whole(shellTool), Action: kernel.RunsCommand},
	{Names: kernel.Whole(stdinTool), Action: kernel.TypesInput, Text: []string{"chars"}},
	{Names: kernel.Whole(patchTool), Action: kernel.AppliesPatch, Path: []string{"changes.#.path"}, Text: freeText},
	{Names: kernel.Whole("exec"), Action: kernel.RunsCode, Text: freeText},
	{Names: kernel.Whole("view_image"), Action: kernel.ReadsFile, Path: []string{"path"}},
	{Names: kernel.Whole("web_search"), Action: kernel.UsesWeb},
	{Names: kernel.Whole(".*spawn_agent.*", "multi_agent.*"), Action: kernel.StartsSubagent},
}
