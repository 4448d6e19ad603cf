package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

const (
	skillTool = "Skill"
	agentTool = "Agent"
	// settingsMark is put into the settings, from where it reaches each request's metadata, which no model reads.
	// Claude Code drops a whole file of settings for one wrong value and goes on, and nothing else shows that.
	settingsMark = "belljar_settings"
)

// resourceTools come with an MCP server that has resources.
var resourceTools = []string{"ListMcpResourcesTool", "ReadMcpResource*"}

var deliveries = adapter.Treatments{
	protocol.Instructions: {Arrived: instructionsArrived},
	protocol.Skill: {
		Tools: adapter.Needs(skillTool), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return invoked(call, skillTool) == t.Name || adapter.OpensSkill(t, call)
		},
	},
	protocol.MCP: {
		Tools: func(t protocol.Treatment) []string {
			return append([]string{toolPrefix(t.Name) + "*"}, resourceTools...)
		},
		Arrived: func(t protocol.Treatment, shown adapter.Shown) bool { return shown.Offers(toolPrefix(t.Name)) },
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return strings.HasPrefix(call.Tool, toolPrefix(t.Name)) ||
				traces.ListsTool(resourceTools, call.Tool) && call.Input.Get("server").Str == t.Name
		},
	},
	protocol.Subagent: {
		Tools: adapter.Needs(agentTool), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool { return invoked(call, agentTool) == t.Name },
	},
	protocol.Plugin: {
		Check: func(t protocol.Treatment) error { return readPlugin(t).Check() },
		Tools: pluginTools, Arrived: pluginArrived, Uses: usesPlugin,
		Hooks: func(t protocol.Treatment) []string { return readPlugin(t).HookCommands },
	},
	protocol.Settings: {
		Check: checkSettings,
		Hooks: func(t protocol.Treatment) []string { return adapter.HookCommands(gjson.Get(t.Text, "hooks")) },
		Arrived: func(_ protocol.Treatment, shown adapter.Shown) bool {
			return gjson.Get(gjson.GetBytes(shown.Request, "metadata.user_id").Str, settingsMark).Exists()
		},
	},
}

func (impl) Treatments() adapter.Treatments { return deliveries }

func toolPrefix(server string) string { return "mcp__" + server + "__" }

// invoked names the skill or sub-agent that a call of the tool starts.
func invoked(call *traces.Call, tool string) string {
	if call.Tool != tool {
		return ""
	}
	return strings.TrimPrefix(cmp.Or(call.Input.Get("skill").Str, call.Input.Get("subagent_type").Str), "/")
}

var htmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)

// instructionsArrived overlooks front matter and comments, which Claude Code may leave out.
func instructionsArrived(t protocol.Treatment, shown adapter.Shown) bool {
	parts := htmlComment.Split(protocol.ParseTreatment(t.Kind, t.Text).Body, -1)
	return !slices.ContainsFunc(parts, func(part string) bool { return !shown.Has(part) })
}

func readPlugin(t protocol.Treatment) adapter.Plugin {
	return adapter.ReadPlugin(t, ".claude-plugin/plugin.json")
}

var notInToolName = regexp.MustCompile(`[^\w-]`)

func serverPrefix(p adapter.Plugin, server string) string {
	return notInToolName.ReplaceAllString("mcp__plugin_"+p.Name+"_"+server, "_")
}

func pluginTools(t protocol.Treatment) []string {
	p := readPlugin(t)
	tools := []string{serverPrefix(p, "") + "*"}
	if p.Servers != nil {
		tools = append(tools, resourceTools...)
	}
	if p.Skills {
		tools = append(tools, skillTool)
	}
	if p.Agents {
		tools = append(tools, agentTool)
	}
	return tools
}

// pluginArrived asks that Claude Code has loaded the plugin with no error, and that the request shows each kind of part that it has.
func pluginArrived(t protocol.Treatment, shown adapter.Shown) bool {
	p, loaded := readPlugin(t), false
	for line := range bytes.Lines(shown.Log) {
		if event := gjson.ParseBytes(line); event.Get("subtype").Str == "init" {
			loaded = slices.ContainsFunc(event.Get("plugins.#.name").Array(), func(name gjson.Result) bool { return name.Str == p.Name }) &&
				!strings.Contains(event.Get("plugin_errors").Raw, `"`+p.Name+"@")
			break
		}
	}
	return loaded && (!p.Skills && !p.Agents || shown.Has("- "+p.Name+":")) &&
		!slices.ContainsFunc(p.Servers, func(server string) bool { return !shown.Offers(serverPrefix(p, server) + "__") })
}

func usesPlugin(t protocol.Treatment, call *traces.Call) bool {
	p := readPlugin(t)
	return strings.HasPrefix(call.Tool, serverPrefix(p, "")) ||
		strings.HasPrefix(invoked(call, skillTool)+invoked(call, agentTool), p.Name+":")
}

// refusedSettings would undo what belljar sets, or do nothing because it does.
var refusedSettings = map[string]string{
	"model": "set model.name", "effortLevel": "set model.effort", "apiKeyHelper": "the gateway holds the key, so remove it",
	"mcpServers": "use the key `mcp`", "enabledPlugins": "use the key `plugins`",
}

// hookNames are the events for which testedVersion runs hooks.
var hookNames = []string{
	"PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Notification", "UserPromptSubmit", "UserPromptExpansion",
	"SessionStart", "SessionEnd", "Stop", "StopFailure", "SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "PreModelSwitch",
	"PostModelSwitch", "PermissionRequest", "PermissionDenied", "Setup", "TeammateIdle", "TaskCreated", "TaskCompleted", "Elicitation",
	"ElicitationResult", "ConfigChange", "WorktreeCreate", "WorktreeRemove", "InstructionsLoaded", "CwdChanged", "FileChanged",
	"DirectoryAdded", "MessageDisplay",
}

func checkSettings(t protocol.Treatment) error {
	var settings map[string]json.RawMessage
	if err := json.Unmarshal([]byte(t.Text), &settings); err != nil {
		return fmt.Errorf("is not a JSON object (%w): give what Claude Code takes as settings.json", err)
	} else if len(settings) == 0 {
		return errors.New("sets nothing: remove the key")
	}
	faults := adapter.HookFaults(gjson.Get(t.Text, "hooks"), hookNames)
	own := environment(adapter.Session{Model: &protocol.Model{MaxOutputTokens: 1}})
	for key, value := range gjson.Parse(t.Text).ForEach {
		if why := refusedSettings[key.Str]; why != "" {
			faults = append(faults, fmt.Errorf("%s is not allowed: %s", key.Str, why))
		} else if value.IsArray() && value.Get("0.hooks").Exists() {
			faults = append(faults, fmt.Errorf(`%s would be ignored here: put it under "hooks"`, key.Str))
		} else if meant := adapter.Misspelt(key.Str, []string{"hooks", "permissions"}); meant != "" {
			faults = append(faults, fmt.Errorf("%.80q would be ignored: did you mean %q?", key.Str, meant))
		}
	}
	for name := range gjson.Get(t.Text, "env").ForEach {
		if slices.ContainsFunc(own, func(entry string) bool { return strings.HasPrefix(entry, name.Str+"=") }) {
			faults = append(faults, fmt.Errorf("env.%s is not allowed: belljar sets it, so remove it", name.Str))
		}
	}
	return errors.Join(faults...)
}

// treatmentTools lists the built-in tools that a session's treatments need beyond those that are offered anyway.
func treatmentTools(s adapter.Session, offered []string) (added []string) {
	for _, tool := range deliveries.Tools(s.Treatments) {
		if !slices.Contains(offered, tool) && !strings.HasPrefix(tool, "mcp__") {
			added = append(added, strings.Replace(tool, "*", "Tool", 1))
		}
	}
	return added
}

// placeTreatments adds a session's treatments to its launch. Added are the tools that are offered only for their sake.
func placeTreatments(l *adapter.Launch, s adapter.Session, added []string) error {
	servers := map[string]any{}
	for _, t := range s.Treatments {
		switch t.Kind {
		case protocol.Instructions:
			l.AddFile(s, ".claude/CLAUDE.md", []byte(t.Text))
		case protocol.Skill:
			l.AddFolder(s, ".claude/skills/"+t.Name, t)
		case protocol.Subagent:
			l.AddFile(s, ".claude/agents/"+t.Name+".md", []byte(adapter.WithName(t)))
		case protocol.Plugin:
			l.Argv = append(l.Argv, "--plugin-dir", l.AddFolder(s, ".belljar/plugins/"+t.Name, t))
		case protocol.Settings:
			settings, err := sjson.Set(t.Text, "env.CLAUDE_CODE_EXTRA_METADATA", `{"`+settingsMark+`":true}`)
			if err != nil {
				return fmt.Errorf("settings: %w", err)
			}
			l.Argv = append(l.Argv, "--settings", l.AddFile(s, ".belljar/settings.json", []byte(settings)))
		case protocol.MCP:
			servers[t.Name] = serverConfig(t.Server)
		}
	}
	// These would come with the tool, and the treated arm would differ from the control by more than its treatment.
	if slices.Contains(added, skillTool) {
		l.Env = append(l.Env, "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS=1")
	}
	if slices.Contains(added, agentTool) {
		l.Env = append(l.Env, "CLAUDE_AGENT_SDK_DISABLE_BUILTIN_AGENTS=1")
	}
	if len(servers) == 0 {
		return nil
	}
	config, err := json.Marshal(map[string]any{"mcpServers": servers})
	l.Argv = append(l.Argv, "--mcp-config="+l.AddFile(s, ".belljar/mcp.json", config))
	return err
}

func serverConfig(server *protocol.MCPServer) map[string]any {
	if server.URL != "" {
		return map[string]any{"type": cmp.Or(server.Transport, "http"), "url": server.URL}
	}
	config := map[string]any{"command": server.Command[0], "args": server.Command[1:]}
	if server.Env != nil {
		config["env"] = server.Env
	}
	return config
}
