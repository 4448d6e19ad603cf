package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// Treatments are what belljar gives a subject through its client's own features.
// A task's and an arm's lists add to the top level's, name by name, and an empty list drops what came before.
type Treatments struct {
	// Instructions becomes the client's instruction file, such as `AGENTS.md`.
	Instructions *Text `json:"instructions,omitempty"`
	// Skills are skills, or folders of skills.
	Skills []NamedTree `json:"skills,omitzero" key:"one"`
	// MCP defines MCP servers.
	MCP Named[MCPServer] `json:"mcp,omitzero" key:"aside"`
	// Subagents are Markdown files that define sub-agents.
	Subagents []NamedTree `json:"subagents,omitzero" key:"one"`
	// Plugins are the client's plugins.
	Plugins []NamedTree `json:"plugins,omitzero" key:"one"`
	// Settings is the client's own settings file, hooks included.
	Settings *Text `json:"settings,omitempty"`
}

// NamedTree is one skill, sub-agent or plugin. In the file it is a folder, and Load finds its name.
type NamedTree struct {
	Name string `json:"name"`
	Tree
}

// MCPServer is a program that the client starts, or an address that it connects to.
type MCPServer struct {
	// Command and Env start a server in the subject's container.
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// URL is instead the address of a service.
	URL string `json:"url,omitempty"`
	// Transport is the protocol at that address. Default: `http`.
	Transport string `json:"transport,omitempty" enum:"http,sse"`
}

// TreatmentKind says which of the keys of Treatments a treatment comes from.
type TreatmentKind string

// The kinds of treatment.
const (
	Instructions TreatmentKind = "instructions"
	Skill        TreatmentKind = "skill"
	MCP          TreatmentKind = "mcp"
	Subagent     TreatmentKind = "subagent"
	Plugin       TreatmentKind = "plugin"
	Settings     TreatmentKind = "settings"
)

// Key is the protocol's key for treatments of this kind.
func (k TreatmentKind) Key() string {
	if k == Skill || k == Subagent || k == Plugin {
		return string(k) + "s"
	}
	return string(k)
}

// SkillFile is the file that makes a folder a skill.
const SkillFile = "SKILL.md"

// Treatment is one treatment with its contents, as a client takes it.
type Treatment struct {
	Kind TreatmentKind
	// Name is the kind itself for instructions and settings.
	Name string
	// Text is the whole of the instructions, the settings, a sub-agent's file or a skill's SKILL.md, as UTF-8 with LF line ends.
	Text string
	// Description and Body are the parts of a skill's or sub-agent's Text: a field of its front matter, and all after that.
	Description, Body string
	// Model is the one that its front matter asks for. It is empty for the subject's own.
	Model  string
	Tree   Tree       // of a skill or plugin
	Server *MCPServer // of kind MCP

	entries []Entry
	source  Source
}

func (t Treatment) String() string {
	if t.Name == string(t.Kind) {
		return "the " + t.Name
	}
	noun := map[TreatmentKind]string{MCP: "MCP server", Subagent: "sub-agent"}[t.Kind]
	return fmt.Sprintf("the %s %s", cmp.Or(noun, string(t.Kind)), t.Name)
}

// Has says whether a skill or plugin has a file or folder.
func (t Treatment) Has(name string) bool {
	return slices.ContainsFunc(t.entries, func(entry Entry) bool { return within(entry.Path, name) })
}

// Glob lists the files of a skill or plugin whose paths fit a pattern of path.Match.
func (t Treatment) Glob(pattern string) (names []string) {
	for _, entry := range t.entries {
		if fits, _ := path.Match(pattern, entry.Path); fits { // The patterns are belljar's own.
			names = append(names, entry.Path)
		}
	}
	return names
}

// File gives the text of a file of a skill or plugin. It is empty for one that is absent, or is not text.
func (t Treatment) File(name string) string {
	i, found := FindEntry(t.entries, name)
	if !found || t.entries[i].SHA256 == "" {
		return ""
	}
	saved, _ := t.entries[i].Input().Read(t.source) // A damaged input fails the session into whose container it is put.
	text, _, _ := plain.DecodeStrict(saved)
	return string(text)
}

// ParseTreatment reads the Markdown of a skill or sub-agent. Name is empty if its front matter gives none.
func ParseTreatment(kind TreatmentKind, text string) Treatment {
	t := Treatment{Kind: kind, Text: text, Body: text}
	rest, opened := strings.CutPrefix(text, "---\n")
	head, body, closed := strings.Cut("\n"+rest, "\n---")
	if !opened || !closed {
		return t
	}
	var fields struct{ Name, Description, Model string }
	if yaml.Unmarshal([]byte(head), &fields) != nil { // People often leave a colon unquoted, which the clients accept.
		for line := range strings.Lines(head) {
			if key, value, _ := strings.Cut(line, ":"); key == "name" {
				fields.Name = value
			} else if key == "description" {
				fields.Description = value
			} else if key == "model" {
				fields.Model = value
			}
		}
	}
	t.Name, t.Description, t.Body = strings.TrimSpace(fields.Name), strings.TrimSpace(fields.Description), strings.TrimSpace(body)
	if model := strings.TrimSpace(fields.Model); model != "inherit" {
		t.Model = model
	}
	return t
}

// readNamed reads a skill, sub-agent or plugin.
func readNamed(kind TreatmentKind, named NamedTree, source Source) (Treatment, error) {
	entries, err := named.Entries(source)
	if err != nil {
		return Treatment{}, err
	}
	t := Treatment{Kind: kind, entries: entries, source: source}
	if kind == Skill {
		t = ParseTreatment(kind, t.File(SkillFile))
	} else if kind == Subagent && len(entries) == 1 {
		t = ParseTreatment(kind, t.File(entries[0].Path))
	}
	t.Name, t.Tree, t.entries, t.source = cmp.Or(named.Name, t.Name), named.Tree, entries, source
	return t, nil
}

func (ts *Treatments) lists() []Item[*[]NamedTree] {
	return []Item[*[]NamedTree]{{string(Skill), &ts.Skills}, {string(Subagent), &ts.Subagents}, {string(Plugin), &ts.Plugins}}
}

// Any says whether there is a treatment at all.
func (ts Treatments) Any() bool {
	return len(ts.byKey()) > 0
}

// byKey gives each treatment under a key of its own, such as instructions or skills.deploy.
func (ts Treatments) byKey() map[string]any {
	all := map[string]any{}
	for kind, text := range map[TreatmentKind]*Text{Instructions: ts.Instructions, Settings: ts.Settings} {
		if text != nil {
			all[kind.Key()] = text
		}
	}
	for _, list := range ts.lists() {
		for _, named := range *list.Value {
			all[TreatmentKind(list.Name).Key()+"."+named.Name] = named.Tree
		}
	}
	for name, server := range ts.MCP.All() {
		all[MCP.Key()+"."+name] = server
	}
	return all
}

// Read lists the treatments one by one, with their contents.
func (ts Treatments) Read(source Source) (all []Treatment, err error) {
	for _, single := range []Item[*Text]{{string(Instructions), ts.Instructions}, {string(Settings), ts.Settings}} {
		if single.Value != nil {
			text, err := single.Value.Content(source)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", single.Name, err)
			}
			all = append(all, Treatment{Kind: TreatmentKind(single.Name), Name: single.Name, Text: text})
		}
	}
	for _, list := range ts.lists() {
		for _, named := range *list.Value {
			t, err := readNamed(TreatmentKind(list.Name), named, source)
			if err != nil {
				return nil, fmt.Errorf("the %s %s: %w", list.Name, named.Name, err)
			}
			all = append(all, t)
		}
	}
	for name, server := range ts.MCP.All() {
		all = append(all, Treatment{Kind: MCP, Name: name, Server: server})
	}
	return all, nil
}

func (ts Treatments) over(base Treatments) Treatments {
	treeName := func(t NamedTree) string { return t.Name }
	return Treatments{
		Instructions: cmp.Or(ts.Instructions, base.Instructions), Settings: cmp.Or(ts.Settings, base.Settings),
		Skills: addByName(base.Skills, ts.Skills, treeName), Subagents: addByName(base.Subagents, ts.Subagents, treeName),
		Plugins: addByName(base.Plugins, ts.Plugins, treeName),
		MCP:     addByName(base.MCP, ts.MCP, func(server Item[MCPServer]) string { return server.Name }),
	}
}

// addByName adds items to a list, in place of those of the same name. An empty list that is not nil drops all.
func addByName[T any](base, added []T, name func(T) string) (all []T) {
	for _, item := range base {
		if added == nil || len(added) > 0 && !slices.ContainsFunc(added, func(other T) bool { return name(other) == name(item) }) {
			all = append(all, item)
		}
	}
	return append(all, added...)
}

func (t *Task) treatments() Treatments { return Treatments{Skills: t.Skills, MCP: t.MCP} }

// TreatedSetups gives, for each arm, the set-up of its first task and of each later one that brings other treatments.
func (l *Lock) TreatedSetups() (setups []Setup) {
	seen := map[string]bool{}
	for name, task := range l.Protocol.Tasks.All() {
		if id := digestOf(task.treatments()); !seen[id] {
			seen[id] = true
			for _, arm := range l.Protocol.Arms.Names() {
				setups = append(setups, l.Setup(name, arm))
			}
		}
	}
	return setups
}

// TreatmentKey is the key that gives a set-up one of its treatments, such as arms.treated.skills.
func (l *Lock) TreatmentKey(s Setup, t Treatment) string {
	if arm := l.Protocol.Arms.Get(s.Arm); arm != nil && arm.has(t) {
		return "arms." + s.Arm + "." + t.Kind.Key()
	} else if task := l.task(s.Task); task != nil && task.treatments().has(t) {
		return "tasks." + s.Task + "." + t.Kind.Key()
	}
	return t.Kind.Key()
}

func (ts Treatments) has(t Treatment) bool {
	given := ts.byKey()
	return given[t.Kind.Key()] != nil || given[t.Kind.Key()+"."+t.Name] != nil
}

// validateTreatments names each skill, sub-agent and plugin, after it has split a folder that holds several.
func (l *loader) validateTreatments(key string, ts *Treatments) {
	for _, list := range ts.lists() {
		kind, named, taken := TreatmentKind(list.Name), (*list.Value)[:0:0], map[string]string{}
		for i, given := range *list.Value {
			at := fault.Key(key, fmt.Sprint(kind.Key(), ".", i))
			for _, part := range l.split(at, kind, given) {
				t, err := readNamed(kind, NamedTree{Tree: part.Tree}, l.source)
				part.Name = cmp.Or(t.Name, part.Name)
				if problem := yamlfile.AddName(taken, part.Name); err != nil || problem != "" {
					l.Add(at, "%s", cmp.Or(problem, fmt.Sprint(err)))
				} else if kind != Plugin && t.Description == "" {
					l.Add(at, "%s has no description, so no model would know when to use it: "+
						"start its file with the lines ---, name: %[1]s, description: … and ---", part.Name)
				} else {
					named = append(named, part)
				}
			}
		}
		*list.Value = named
	}
	if text := ts.Instructions; text != nil && text.SHA256 != "" && len(bytes.TrimSpace(l.source.Memory[text.SHA256])) == 0 {
		l.Add(fault.Key(key, "instructions"), "is empty, so the model would be told nothing: write them, or remove the key")
	}
	for name, server := range ts.MCP.All() {
		l.validateServer(fault.Key(key, "mcp."+name), server)
	}
}

// split gives the skills or sub-agents that a folder holds, each named after its own folder or file.
func (l *loader) split(key string, kind TreatmentKind, given NamedTree) (parts []NamedTree) {
	entries, err := given.Entries(l.source)
	if err != nil { // A tree that was not read has its own fault.
		return nil
	}
	if given.Name == "" {
		folder := strings.TrimSuffix(l.files.HostPath(given.from.Path), SkillFile)
		absolute, _ := filepath.Abs(folder) // It fails only without a working folder, and the name is then refused.
		given.Name = filepath.Base(absolute)
	}
	if _, whole := FindEntry(entries, SkillFile); kind == Plugin || kind == Skill && whole {
		return []NamedTree{given}
	}
	for _, entry := range entries {
		folder, file := path.Split(entry.Path)
		var part NamedTree
		var own []Entry
		switch {
		case kind == Subagent && folder == "" && strings.EqualFold(path.Ext(file), ".md") && !strings.EqualFold(file, "README.md"):
			part.Name, own = strings.TrimSuffix(file, path.Ext(file)), []Entry{entry}
		case kind == Skill && file == SkillFile && strings.Count(folder, "/") == 1:
			part.Name = path.Base(folder)
			for _, inner := range entries {
				if name, inside := strings.CutPrefix(inner.Path, folder); inside {
					inner.Path = name
					own = append(own, inner)
				}
			}
		default:
			continue
		}
		part.Tree = l.source.NewTree(own)
		part.Commit = given.Commit
		parts = append(parts, part)
	}
	if parts == nil && kind == Skill {
		l.Add(key, "holds no %s, in those capitals: name a skill's folder, or a folder of such folders", SkillFile)
	} else if parts == nil {
		l.Add(key, "holds no .md file: name a sub-agent's Markdown file, or a folder of them")
	}
	return parts
}

func (l *loader) validateServer(key string, server *MCPServer) {
	l.RequireVariableNames(key+".env", server.Env)
	address, err := url.Parse(server.URL)
	switch {
	case !l.Intact(key):
	case (len(server.Command) == 0) == (server.URL == ""):
		l.Add(key, "needs either command or url: give one")
	case server.URL == "" && server.Transport != "":
		l.Add(key+".transport", "is only for a url: remove it")
	case server.URL == "":
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		l.Add(key+".url", "is not a server's address: write one such as http://localhost:8000/mcp")
	case address.User != nil:
		l.Add(key+".url", "holds credentials, which the lock would publish: remove them")
	case server.Env != nil:
		l.Add(key+".env", "is only for a command: set it on the service that runs the server")
	}
}
