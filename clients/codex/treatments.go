package codex

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// resourceTools come with any MCP server.
var resourceTools = []string{"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}

// agentTools are the groups of tools that start sub-agents. Which one is offered depends on the model.
var agentTools = []string{"collaboration", "multi_agent_v1"}

var deliveries = adapter.Treatments{
	protocol.Instructions: {Arrived: adapter.TextArrived},
	// Codex has no tool for skills: the model reads the file.
	protocol.Skill: {Arrived: adapter.Listed, Uses: adapter.OpensSkill},
	protocol.MCP: {
		Check: func(t protocol.Treatment) error {
			if t.Server.Transport == "sse" {
				return errors.New("kind codex has no transport sse: use the server's streamable HTTP address, or a command")
			}
			return nil
		},
		Tools: func(t protocol.Treatment) []string { return append([]string{namespace(t.Name)}, resourceTools...) },
		Arrived: func(t protocol.Treatment, shown adapter.Shown) bool {
			return slices.Contains(shown.Tools, namespace(t.Name))
		},
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return strings.HasPrefix(call.Tool, namespace(t.Name)+".") ||
				slices.Contains(resourceTools, call.Tool) && call.Input.Get("server").Str == t.Name
		},
	},
	protocol.Subagent: {
		Tools: adapter.Needs(agentTools...), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return strings.HasSuffix(call.Tool, "spawn_agent") && call.Input.Get("agent_type").Str == t.Name
		},
	},
	protocol.Plugin: {
		Check: checkPlugin, Tools: pluginTools, Arrived: pluginArrived, Uses: usesPlugin,
		Hooks: func(t protocol.Treatment) []string { return readPlugin(t).HookCommands },
	},
	protocol.Settings: {
		Check: checkSettings,
		Hooks: func(t protocol.Treatment) []string { return adapter.HookCommands(hooksOf(t)) },
		// With --strict-config, Codex sends no request unless it has taken every setting.
		Arrived: func(_ protocol.Treatment, shown adapter.Shown) bool { return shown.Request != nil },
	},
}

func (impl) Treatments() adapter.Treatments { return deliveries }

var notInToolName = regexp.MustCompile(`\W`)

// namespace is the name under which a request groups a server's tools.
func namespace(server string) string { return "mcp__" + notInToolName.ReplaceAllString(server, "_") }

func readPlugin(t protocol.Treatment) adapter.Plugin {
	return adapter.ReadPlugin(t, ".codex-plugin/plugin.json", ".claude-plugin/plugin.json")
}

// pluginFolder is where Codex keeps a plugin once it is installed, relative to the home folder.
func pluginFolder(p adapter.Plugin) string {
	return ".codex/plugins/cache/belljar/" + p.Name + "/local"
}

func checkPlugin(t protocol.Treatment) error {
	switch p := readPlugin(t); {
	case p.Manifest == "":
		return fmt.Errorf("kind codex takes no plugin without a manifest: add .codex-plugin/plugin.json to %s", t.Name)
	case p.Agents:
		return fmt.Errorf("kind codex takes no agents from a plugin: move those of %s to the key `subagents`", t.Name)
	default:
		return p.Check()
	}
}

func pluginTools(t protocol.Treatment) (tools []string) {
	for _, server := range readPlugin(t).Servers {
		tools = slices.Concat(tools, resourceTools, []string{namespace(server)})
	}
	return tools
}

// pluginArrived asks that the request shows the plugin's skills and each of its servers. Nothing shows its hooks.
func pluginArrived(t protocol.Treatment, shown adapter.Shown) bool {
	p := readPlugin(t)
	return (!p.Skills || shown.Has("- "+p.Name+":")) &&
		!slices.ContainsFunc(p.Servers, func(server string) bool { return !slices.Contains(shown.Tools, namespace(server)) })
}

func usesPlugin(t protocol.Treatment, call *traces.Call) bool {
	p := readPlugin(t)
	return strings.Contains(call.Input.String(), "/"+p.Name+"/local/") && strings.Contains(call.Input.String(), protocol.SkillFile) ||
		slices.ContainsFunc(p.Servers, func(server string) bool { return strings.HasPrefix(call.Tool, namespace(server)+".") })
}

// parseSettings reads config.toml, or the same in JSON, as hooks.json is.
func parseSettings(text string) (settings map[string]any, err error) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return settings, toml.Unmarshal([]byte(text), &settings)
	}
	if !gjson.Valid(text) {
		return nil, errors.New("the JSON is not valid")
	}
	return fromJSON(gjson.Parse(text)).(map[string]any), nil
}

// fromJSON keeps whole numbers whole, since TOML tells them from others.
func fromJSON(value gjson.Result) any {
	switch {
	case value.IsObject():
		members := map[string]any{}
		for name, member := range value.Map() {
			members[name] = fromJSON(member)
		}
		return members
	case value.IsArray():
		items := []any{}
		for _, item := range value.Array() {
			items = append(items, fromJSON(item))
		}
		return items
	case value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE"):
		return value.Int()
	}
	return value.Value()
}

// hookNames are the events for which testedVersion runs hooks.
var hookNames = []string{
	"PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact", "PostCompact", "SessionStart", "SessionEnd", "UserPromptSubmit",
	"SubagentStart", "SubagentStop", "Stop", "Interrupt",
}

// hooksOf gives the hooks of settings as JSON. Settings that cannot be read have none.
func hooksOf(t protocol.Treatment) gjson.Result {
	settings, _ := parseSettings(t.Text)
	text, _ := json.Marshal(settings)
	return gjson.GetBytes(text, "hooks")
}

func checkSettings(t protocol.Treatment) error {
	settings, err := parseSettings(t.Text)
	if err != nil {
		return fmt.Errorf("is neither TOML nor JSON (%w): give what Codex takes as config.toml or hooks.json", err)
	} else if len(settings) == 0 {
		return errors.New("sets nothing: remove the key")
	}
	return errors.Join(slices.Concat(settingFaults("", settings), adapter.HookFaults(hooksOf(t), hookNames))...)
}

func settingFaults(prefix string, settings map[string]any) (faults []error) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if key := map[string]string{"mcp_servers": "mcp", "plugins": "plugins"}[prefix+name]; key != "" {
			faults = append(faults, fmt.Errorf("%s is not allowed: use the protocol's key `%s`", name, key))
		} else if table, ok := settings[name].(map[string]any); ok {
			faults = append(faults, settingFaults(prefix+name+".", table)...)
		} else if why := keyFault(prefix + name); why != "" {
			faults = append(faults, fmt.Errorf("%s%s is not allowed: %s", prefix, name, why))
		}
	}
	return faults
}

// placeTreatments adds a session's treatments to its launch, and returns what they put into config.toml.
func placeTreatments(l *adapter.Launch, s adapter.Session) (map[string]any, error) {
	config, servers, plugins, hooks := map[string]any{}, map[string]any{}, map[string]any{}, false
	for _, t := range s.Treatments {
		switch t.Kind {
		case protocol.Instructions:
			l.AddFile(s, ".codex/AGENTS.md", []byte(t.Text))
		case protocol.Skill:
			folder := ".agents/skills/"
			if s.OtherHome { // Codex looks for that one in HOME, and for this one in CODEX_HOME.
				folder = ".codex/skills/"
			}
			l.AddFolder(s, folder+t.Name, t)
		case protocol.Subagent:
			fields := map[string]string{"name": t.Name, "description": t.Description, "developer_instructions": t.Body}
			if model := s.Model.Find(t.Model); t.Model != "" && model != nil {
				fields["model"] = model.Name
			}
			role, err := toml.Marshal(fields)
			if err != nil {
				return nil, err
			}
			l.AddFile(s, ".codex/agents/"+t.Name+".toml", role)
			l.Argv = append(l.Argv, "-c", "agents.enabled=true")
		case protocol.Settings:
			settings, err := parseSettings(t.Text)
			if err != nil {
				return nil, fmt.Errorf("settings: %w", err)
			}
			maps.Copy(config, settings)
			hooks = hooks || settings["hooks"] != nil
		case protocol.Plugin:
			p := readPlugin(t)
			l.AddFolder(s, pluginFolder(p), t)
			plugins[p.Name+"@belljar"], hooks = map[string]bool{"enabled": true}, hooks || p.Hooks
			config["plugins"], config["mcp_optional_startup_grace_ms"] = plugins, 60_000 // A plugin's servers are not waited for otherwise.
		case protocol.MCP:
			servers[t.Name] = serverConfig(t.Server)
			config["mcp_servers"] = servers
		}
	}
	if hooks {
		l.Argv = append(l.Argv, trustHooks)
	}
	return config, nil
}

// trustHooks runs hooks that nobody has approved in Codex's own interface.
const trustHooks = "--dangerously-bypass-hook-trust"

// serverConfig makes Codex wait for the server before its first request.
func serverConfig(server *protocol.MCPServer) map[string]any {
	config := map[string]any{"required": true, "startup_timeout_sec": 60}
	if server.URL != "" {
		config["url"] = server.URL
		return config
	}
	config["command"], config["args"] = server.Command[0], server.Command[1:]
	if server.Env != nil {
		config["env"] = server.Env
	}
	return config
}
