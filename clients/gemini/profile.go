package gemini

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// Gemini CLI tells the model to use a folder for temporary files, in which it also keeps its transcripts.
var (
	scratch     = kernel.Whole(`.*/\.gemini/tmp/.+`)
	transcripts = kernel.Whole(`.*/\.gemini/(tmp|history(/.*)?|tmp/[^/]+/(chats|logs|checkpoint)[^/]*(/.*)?)`)
)

func (impl) Files() adapter.Files {
	return adapter.Files{
		Instructions: []string{"GEMINI.md", ".agents"},
		Settings:     []string{".gemini", ".geminiignore"},

		OtherSettings:   kernel.Whole(`/etc/gemini-cli/.*`),
		Folder:          kernel.Whole(`/(home/[^/]+|root)/\.gemini(/\*.*)?`),
		Transcripts:     transcripts,
		ForModel:        func(path string) bool { return scratch.Matches(path) && !transcripts.Matches(path) },
		TranscriptWords: []string{".jsonl", ".gemini"},
	}
}

func (impl) Profile() *kernel.Profile {
	return &kernel.Profile{Tools: tools, Unwrap: unwrap, RunsTool: runsSearch, NeedsNoProcess: func(call *traces.Call) bool {
		// It searches by itself where the image has no program for that.
		return call.Tool != shellTool || call.IsError != nil && *call.IsError || wasRefused(call)
	}}
}

var (
	filePath = []string{"file_path", "absolute_path"}
	dirPath  = []string{"dir_path", "path"}
)

// tools includes those of earlier versions, which imported logs hold.
var tools = []kernel.Tool{
	{Names: kernel.Whole(shellTool), Action: kernel.RunsCommand},
	{Names: kernel.Whole("read_file"), Action: kernel.ReadsFile, Path: filePath},
	{Names: kernel.Whole("read_many_files"), Action: kernel.ReadsFile, Path: []string{"include", "paths"}},
	{Names: kernel.Whole("write_file"), Action: kernel.WritesFile, Path: filePath, Text: []string{"content"}},
	{Names: kernel.Whole("replace"), Action: kernel.WritesFile, Path: filePath, Old: []string{"old_string"}, New: []string{"new_string"}},
	{Names: kernel.Whole("list_directory"), Action: kernel.ListsFolder, Path: dirPath},
	{Names: kernel.Whole(grepTool, "search_file_content"), Action: kernel.SearchesText, Path: dirPath, Text: []string{"pattern"}},
	{Names: kernel.Whole("glob"), Action: kernel.SearchesNames, Path: dirPath, Text: []string{"pattern"}},
	{Names: kernel.Whole(webTools...), Action: kernel.UsesWeb},
	{Names: kernel.Whole(agentTool, "delegate_to_agent", "codebase_investigator"), Action: kernel.StartsSubagent},
}

// wrapped matches the script in which Gemini CLI runs a command, so that it learns of the processes that are left running.
var wrapped = regexp.MustCompile(`(?s)\Ashopt -u [\w ]+; _bgpids_file=\S+\n` +
	`\(\n *trap '[^\n]*' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code\z`)

func unwrap(script string) (command string, ok bool) {
	if match := wrapped.FindStringSubmatch(script); match != nil {
		return match[1], true
	}
	return "", false
}

var shellWrapper = regexp.MustCompile(`\A(?:\s*['"]?(?:\S*/)?(?:ba|z|da|k)?sh\s+(?:-\w+\s+)*-\w*c\s+)+`)

// withoutShellWrapper drops a leading `bash -c`, as Gemini CLI does before it runs a command. The quotes stay.
func withoutShellWrapper(command string) string { return shellWrapper.ReplaceAllString(command, "") }

func wasRefused(call *traces.Call) bool {
	return call.Result != nil &&
		strings.HasPrefix(strings.TrimPrefix(call.Result.String(), "<untrusted_context>\n"), "Command injection detected")
}

// runsSearch says whether an exec is the ripgrep, git grep or grep that carries out a search.
func runsSearch(call *traces.Call, e traces.Event) bool {
	program := path.Base(e.Argv[0])
	searches := program == "rg" || program == "grep" || program == "git" && slices.Contains(e.Argv, "grep")
	return call.Tool == grepTool && searches && slices.Contains(e.Argv, call.Input.Get("pattern").Str)
}
