package gemini

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

const (
	// manifestFile makes a folder an extension, which is Gemini CLI's kind of plugin.
	manifestFile = "gemini-extension.json"
	hooksFile    = "hooks/hooks.json"
)

var (
	// agentTools start a sub-agent, and let it end.
	agentTools = []string{agentTool, "complete_task"}
	// resourceTools come with an MCP server that has resources.
	resourceTools = []string{"list_mcp_resources", "read_mcp_resource"}
	// These would come with their tool, and the treated arm would differ from the control by more than its treatment.
	builtInSkills = []string{"skill-creator", "antigravity-support"}
	builtInAgents = []string{"codebase_investigator", "cli_help", "generalist"}
)

var deliveries = adapter.Treatments{
	protocol.Instructions: {Arrived: instructionsArrived},
	protocol.Skill: {
		Tools: adapter.Needs(skillTool), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return invoked(call, skillTool) == t.Name || adapter.OpensSkill(t, call)
		},
	},
	protocol.MCP: {
		Tools:   func(t protocol.Treatment) []string { return serverTools(t.Name) },
		Arrived: func(t protocol.Treatment, shown adapter.Shown) bool { return shown.Offers(toolPrefix(t.Name)) },
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return strings.HasPrefix(call.Tool, toolPrefix(t.Name))
		},
	},
	protocol.Subagent: {
		Check: checkSubagent, Tools: adapter.Needs(agentTools...), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool { return invoked(call, agentTool) == t.Name },
	},
	protocol.Plugin: {
		Check: checkExtension, Tools: extensionTools, Arrived: extensionArrived, Uses: usesExtension,
		Hooks: func(t protocol.Treatment) []string {
			return adapter.HookCommands(gjson.Get(t.File(hooksFile), "hooks"))
		},
	},
	protocol.Settings: {
		Check: checkSettings,
		Hooks: func(t protocol.Treatment) []string { return adapter.HookCommands(gjson.Get(t.Text, "hooks")) },
		// They share a file with belljar's own, without which Gemini CLI sends no request.
		Arrived: func(_ protocol.Treatment, shown adapter.Shown) bool { return shown.Request != nil },
	},
}

func (impl) Treatments() adapter.Treatments { return deliveries }

var notInToolName = regexp.MustCompile(`[^\w.:-]`)

// toolPrefix starts the names of a server's tools. Of a name that is too long, Gemini CLI keeps the first 30 characters.
func toolPrefix(server string) string {
	prefix := "mcp_" + strings.TrimPrefix(notInToolName.ReplaceAllString(server, "_")+"_", "mcp_")
	return prefix[:min(len(prefix), 30)]
}

func serverTools(server string) []string {
	return append([]string{toolPrefix(server) + "*"}, resourceTools...)
}

// invoked names the skill or sub-agent that a call of the tool starts.
func invoked(call *traces.Call, tool string) string {
	if call.Tool != tool {
		return ""
	}
	return call.Input.Get("name").Str + call.Input.Get("agent_name").Str
}

var imported = regexp.MustCompile(`(^|\s)@\S+`)

// instructionsArrived overlooks each @PATH, in whose place Gemini CLI puts the file.
func instructionsArrived(t protocol.Treatment, shown adapter.Shown) bool {
	return !slices.ContainsFunc(imported.Split(t.Text, -1), func(part string) bool { return !shown.Has(part) })
}

var agentFields = []string{"kind", "name", "description", "display_name", "tools", "model", "temperature", "max_turns", "timeout_mins"}

// checkSubagent refuses a file that Gemini CLI would skip for its front matter.
func checkSubagent(t protocol.Treatment) error {
	var fields map[string]any
	front, _, _ := strings.Cut(strings.TrimPrefix(t.Text, "---\n"), "\n---")
	if err := yaml.Unmarshal([]byte(front), &fields); err != nil {
		return fmt.Errorf("the front matter of %s is not YAML: %w", t, err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(agentFields, name) {
			return fmt.Errorf("kind gemini does not take the field %.80q of %s: keep only %s", name, t, strings.Join(agentFields, ", "))
		}
	}
	return nil
}

// extension is what a plugin's folder declares.
type extension struct {
	context        string
	skills, agents []protocol.Treatment
	servers        []string
}

func readExtension(t protocol.Treatment) (e extension) {
	manifest := gjson.Parse(t.File(manifestFile))
	e.servers = slices.Sorted(maps.Keys(manifest.Get("mcpServers").Map()))
	e.context = t.File("GEMINI.md")
	if named := manifest.Get("contextFileName").Array(); len(named) > 0 {
		e.context = t.File(path.Clean(named[0].Str))
	}
	for _, name := range t.Glob("skills/*/" + protocol.SkillFile) {
		e.skills = append(e.skills, protocol.ParseTreatment(protocol.Skill, t.File(name)))
	}
	for _, name := range t.Glob("agents/*.md") {
		e.agents = append(e.agents, protocol.ParseTreatment(protocol.Subagent, t.File(name)))
	}
	return e
}

func checkExtension(t protocol.Treatment) error {
	if manifest := gjson.Parse(t.File(manifestFile)); manifest.Get("name").Str == "" || manifest.Get("version").Str == "" {
		return fmt.Errorf("kind gemini takes an extension as a plugin, and %s is none: give it a %s with a name and a version",
			t, manifestFile)
	}
	return nil
}

func extensionTools(t protocol.Treatment) (tools []string) {
	e := readExtension(t)
	for _, server := range e.servers {
		tools = append(tools, serverTools(server)...)
	}
	if e.skills != nil {
		tools = append(tools, skillTool)
	}
	if e.agents != nil {
		tools = append(tools, agentTools...)
	}
	return tools
}

// extensionArrived asks that the request shows every part of the extension. It can show no hook or policy.
func extensionArrived(t protocol.Treatment, shown adapter.Shown) bool {
	e := readExtension(t)
	listed := slices.Concat(e.skills, e.agents)
	hasParts := e.context != "" || len(listed)+len(e.servers) > 0 || t.Has(hooksFile) || t.Has("policies")
	return hasParts && instructionsArrived(protocol.Treatment{Text: e.context}, shown) &&
		!slices.ContainsFunc(listed, func(part protocol.Treatment) bool { return !adapter.Listed(part, shown) }) &&
		!slices.ContainsFunc(e.servers, func(server string) bool { return !shown.Offers(toolPrefix(server)) })
}

func usesExtension(t protocol.Treatment, call *traces.Call) bool {
	e, name := readExtension(t), invoked(call, skillTool)+invoked(call, agentTool)
	isNamed := func(part protocol.Treatment) bool { return name != "" && part.Name == name }
	return slices.ContainsFunc(slices.Concat(e.skills, e.agents), isNamed) ||
		slices.ContainsFunc(e.servers, func(server string) bool { return strings.HasPrefix(call.Tool, toolPrefix(server)) })
}

// refusedSettings would undo what belljar sets, or do nothing because it does.
var refusedSettings = map[string]string{
	"model.name": "set model.name", "modelConfigs": "set model.effort or model.params", "mcpServers": "use the key `mcp`",
	"tools.core": "set client.tools", "tools.exclude": "set client.tools", "general.maxAttempts": "set model.retries",
	"tools.sandbox": "the container is the sandbox, so remove it", "security.auth": "the gateway holds the key, so remove it",
	"context.fileName": "belljar's own text is in GEMINI.md, so remove it", "output": "belljar reads the output, so remove it",
	"privacy": "the trial is offline, so remove it", "telemetry": "the trial is offline, so remove it",
}

var (
	sections = []string{
		"advanced", "agents", "context", "contextManagement", "experimental", "extensions", "general", "hooks", "hooksConfig", "mcp",
		"model", "policyPaths", "security", "skills", "tools", "ui", "useWriteTodos", "$schema",
	}
	hookEvents = []string{
		"SessionStart", "SessionEnd", "BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel", "BeforeToolSelection", "BeforeTool",
		"AfterTool", "PreCompress", "Notification",
	}
)

// checkSettings also refuses what Gemini CLI would ignore, such as the settings or hooks of another client.
func checkSettings(t protocol.Treatment) error {
	var settings object
	if err := json.Unmarshal([]byte(t.Text), &settings); err != nil {
		return fmt.Errorf("is not a JSON object (%w): give what Gemini CLI takes as settings.json", err)
	} else if len(settings) == 0 {
		return errors.New("sets nothing: remove the key")
	}
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(refusedSettings)) {
		if gjson.Get(t.Text, key).Exists() {
			faults = append(faults, fmt.Errorf("%s is not allowed: %s", key, refusedSettings[key]))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(sections, key) && refusedSettings[key] == "" {
			faults = append(faults, fmt.Errorf("%.80q would do nothing in Gemini CLI: use one of %s", key, strings.Join(sections, ", ")))
		}
	}
	for event := range gjson.Get(t.Text, "hooks").ForEach {
		if !slices.Contains(hookEvents, event.Str) {
			faults = append(faults, fmt.Errorf("kind gemini has no hook %.80q: use one of %s", event.Str, strings.Join(hookEvents, ", ")))
		}
	}
	return errors.Join(append(faults, adapter.HookFaults(gjson.Get(t.Text, "hooks"), hookEvents)...)...)
}

// offerTools keeps Gemini CLI to the wanted tools and those that the session's treatments need.
func offerTools(settings object, s adapter.Session, wanted []string) {
	if s.Client.Stock {
		settings["tools"] = object{"exclude": webTools}
		return
	}
	offered := append([]string{}, wanted...)
	for _, tool := range deliveries.Tools(s.Treatments) {
		if strings.HasSuffix(tool, "*") { // It denies every tool that is not listed, and knows only this pattern for a server's.
			tool = "mcp_*"
		}
		if slices.Contains(offered, tool) {
			continue
		}
		offered = append(offered, tool)
		switch tool {
		case skillTool:
			settings["skills"] = object{"disabled": notGiven(builtInSkills, s.Of(protocol.Skill))}
		case agentTool:
			overrides := object{}
			for _, name := range notGiven(builtInAgents, s.Of(protocol.Subagent)) {
				overrides[name] = object{"enabled": false}
			}
			settings["agents"] = object{"overrides": overrides}
		}
	}
	settings["tools"] = object{"core": offered}
}

// placeTreatments adds a session's treatments to its launch and its settings. Launch itself places the instructions.
func placeTreatments(l *adapter.Launch, s adapter.Session, settings object) error {
	servers := object{}
	for _, t := range s.Treatments {
		switch t.Kind {
		case protocol.Skill:
			l.AddFolder(s, ".agents/skills/"+t.Name, t)
		case protocol.Subagent:
			l.AddFile(s, ".gemini/agents/"+t.Name+".md", []byte(adapter.WithName(t)))
		case protocol.Plugin:
			l.AddFolder(s, ".gemini/extensions/"+t.Name, t)
		case protocol.MCP:
			servers[t.Name] = serverConfig(t.Server)
			settings["mcpServers"] = servers
		case protocol.Settings:
			var given object
			if err := json.Unmarshal([]byte(t.Text), &given); err != nil {
				return fmt.Errorf("settings: %w", err)
			}
			merge(settings, given)
		}
	}
	return nil
}

// notGiven leaves out the names that the protocol's own treatments have.
func notGiven(names []string, given []protocol.Treatment) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(given, func(t protocol.Treatment) bool { return t.Name == name })
	})
}

// merge lays settings over others, section by section.
func merge(into, from object) {
	for key, value := range from {
		inner, isSection := value.(object)
		if existing, hasSection := into[key].(object); isSection && hasSection {
			merge(existing, inner)
		} else {
			into[key] = value
		}
	}
}

func serverConfig(server *protocol.MCPServer) object {
	if server.URL != "" {
		return object{"type": cmp.Or(server.Transport, "http"), "url": server.URL}
	}
	config := object{"command": server.Command[0], "args": server.Command[1:]}
	if server.Env != nil {
		config["env"] = server.Env
	}
	return config
}
