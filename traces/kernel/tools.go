package kernel

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// Action is what a tool does.
type Action int

// The actions. That of a tool which no client lists is Unknown.
const (
	Unknown Action = iota
	RunsCommand
	RunsCode   // Text is a program, which calls other tools
	TypesInput // Text goes to the process of an earlier call
	ReadsFile
	WritesFile // Text, if there is one, is the file's whole content
	AppliesPatch
	ListsFolder
	SearchesText  // Text is the pattern
	SearchesNames // Text is the pattern, relative to the path
	UsesWeb
	StartsSubagent
)

// Tool says what some of a client's tools do, and where their input names what they touch.
type Tool struct {
	Names  Pattern
	Action Action
	// Path and Text list places in the input, as gjson paths. The first that holds something counts.
	Path, Text []string
	// Old and New list in the same way where an edit has the texts that it replaces, and those that take their place.
	Old, New []string
}

// ToolUse is what one call asks for.
type ToolUse struct {
	Action Action
	Text   string
	Paths  []ToolPath
}

// ToolPath is a path that a call hands to one of the client's own tools.
type ToolPath struct {
	Op   traces.Op
	Path string // absolute; for OpList it can be a pattern
}

var pathOps = map[Action]traces.Op{
	ReadsFile: traces.OpRead, WritesFile: traces.OpWrite, AppliesPatch: traces.OpWrite,
	ListsFolder: traces.OpList, SearchesText: traces.OpList,
}

// toolOf finds a call's tool. One that this kind of client does not list is looked for among those of all clients,
// since a command or an imported trace can have any.
func toolOf(kind string, call *traces.Call) Tool {
	var own []Tool
	if profile := profileOf(kind); profile != nil {
		own = profile.Tools
	}
	for _, tools := range [][]Tool{own, allTools} {
		if i := slices.IndexFunc(tools, func(t Tool) bool { return t.Names.Matches(call.Tool) }); i >= 0 {
			return tools[i]
		}
	}
	return Tool{}
}

// Edit is a text in a file, and what a call puts in its place.
type Edit struct{ Old, New string }

// Edits lists the replacements that a call asks for. Writing a whole file is one whose Old is empty.
func Edits(kind string, call *traces.Call) (edits []Edit) {
	tool := toolOf(kind, call)
	if tool.Action == WritesFile && tool.Text != nil {
		return []Edit{{New: firstStrings(call.Input, tool.Text)[0]}}
	}
	for i, place := range tool.Old {
		before, after := call.Input.Get(place).Array(), call.Input.Get(tool.New[i]).Array()
		for j := range min(len(before), len(after)) {
			edits = append(edits, Edit{before[j].Str, after[j].Str})
		}
	}
	return edits
}

// Describe says what a call asks for, given the folder that it starts in.
func Describe(kind string, call *traces.Call, dir string) ToolUse {
	tool := toolOf(kind, call)
	use := ToolUse{Action: tool.Action, Text: firstStrings(call.Input, tool.Text)[0]}
	for _, name := range firstStrings(call.Input, tool.Path) {
		if tool.Action == SearchesNames {
			use.Paths = append(use.Paths, ToolPath{traces.OpList, Absolute(Absolute(dir, name), use.Text)})
		} else if name != "" {
			use.Paths = append(use.Paths, ToolPath{pathOps[tool.Action], Absolute(dir, name)})
		}
	}
	if tool.Action == AppliesPatch {
		use.Paths = append(use.Paths, PatchPaths(use.Text, dir)...)
	} else if start := patchCommand.FindStringSubmatch(call.Command.String()); start != nil {
		use.Paths = append(use.Paths, PatchPaths(call.Command.String(), Absolute(dir, start[1]))...)
	}
	return use
}

// firstStrings returns the strings at the first place of an input that has any, or else one empty string.
func firstStrings(input spill.JSON, places []string) []string {
	for _, place := range places {
		var found []string
		for _, value := range input.Get(place).Array() {
			if value.Str != "" {
				found = append(found, value.Str)
			}
		}
		if found != nil {
			return found
		}
	}
	return []string{""}
}

var (
	patchCommand = regexp.MustCompile(`^\s*(?:cd ['"]?(.+?)['"]?\s*&&\s*)?apply_?patch\b`)
	patchHeader  = regexp.MustCompile(`(?m)^\s*\*\*\* (Add File|Update File|Delete File|Move to): (.+?)\s*$`)
)

// PatchPaths lists the files that a patch in the format of OpenAI's apply_patch changes.
func PatchPaths(patch, dir string) (paths []ToolPath) {
	for _, header := range patchHeader.FindAllStringSubmatch(patch, -1) {
		paths = append(paths, ToolPath{traces.OpWrite, Absolute(dir, header[2])})
	}
	return paths
}

// Absolute spells out a path as a process in dir would mean it, without regard to links.
func Absolute(dir, name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return path.Join(incontainer.Home, name[1:])
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}
