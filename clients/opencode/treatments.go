package opencode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/clients/adapter"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// resourceTools come with an MCP server that has resources.
var resourceTools = []string{"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}

var deliveries = adapter.Treatments{
	protocol.Instructions: {Arrived: adapter.TextArrived},
	protocol.Skill: {
		Tools: adapter.Needs("skill"), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return names(call, "skill", "name", t) || adapter.OpensSkill(t, call)
		},
	},
	protocol.MCP: {
		Tools:   func(t protocol.Treatment) []string { return append([]string{toolPrefix(t) + "*"}, resourceTools...) },
		Arrived: func(t protocol.Treatment, shown adapter.Shown) bool { return shown.Offers(toolPrefix(t)) },
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			if slices.Contains(resourceTools, call.Tool) {
				return names(call, call.Tool, "server", t)
			}
			return strings.HasPrefix(call.Tool, toolPrefix(t)) && !slices.Contains(allTools, call.Tool)
		},
	},
	protocol.Subagent: {
		Tools: adapter.Needs("task"), Arrived: adapter.Listed,
		Uses: func(t protocol.Treatment, call *traces.Call) bool { return names(call, "task", "subagent_type", t) },
	},
	protocol.Plugin: {
		Check: func(t protocol.Treatment) error {
			if entryOf(t) == "" {
				return errors.New("is no plugin for opencode: give a folder with index.js or index.ts, or with main in package.json")
			}
			return nil
		},
		Tools: adapter.Needs("*"), // Only its code knows which tools it adds.
		Arrived: func(t protocol.Treatment, shown adapter.Shown) bool {
			return bytes.Contains(shown.Log, []byte(loadedEvent(t)))
		},
		Uses: func(t protocol.Treatment, call *traces.Call) bool {
			return !slices.Contains(allTools, call.Tool) && strings.Contains(t.File(entryOf(t)), call.Tool)
		},
	},
	protocol.Settings: {
		Check: checkSettings,
		// opencode sends no request unless the file is valid.
		Arrived: func(_ protocol.Treatment, shown adapter.Shown) bool { return shown.Request != nil },
	},
}

func (impl) Treatments() adapter.Treatments { return deliveries }

// names says whether a call of a tool names a treatment in one field of its input.
func names(call *traces.Call, tool, field string, t protocol.Treatment) bool {
	return call.Tool == tool && call.Input.Get(field).Str == t.Name
}

var notInToolName = regexp.MustCompile(`[^\w-]`)

// toolPrefix starts the names of an MCP server's tools.
func toolPrefix(server protocol.Treatment) string {
	return notInToolName.ReplaceAllString(server.Name, "_") + "_"
}

// entryOf is the module that opencode loads of a plugin, or "" if it has none.
func entryOf(t protocol.Treatment) string {
	for _, name := range []string{path.Clean(cmp.Or(gjson.Get(t.File("package.json"), "main").Str, "index.js")), "index.js", "index.ts"} {
		if t.File(name) != "" {
			return name
		}
	}
	return ""
}

// loadedEvent is printed once a plugin's module has loaded. opencode itself goes on silently without one that fails to.
func loadedEvent(t protocol.Treatment) string {
	return fmt.Sprintf(`{"type":%q,"name":%q}`, pluginLoaded, t.Name)
}

// refusedSettings says why a protocol may not set a key of opencode's configuration.
var refusedSettings = map[string]string{
	"model": "set model.name", "small_model": "set model.name", "provider": "set model", "enabled_providers": "set model.provider",
	"disabled_providers": "set model.provider", "mcp": "use the key `mcp`", "plugin": "use the key `plugins`",
	"snapshot": "belljar switches it off; remove it",
}

func checkSettings(t protocol.Treatment) error {
	settings := gjson.Parse(t.Text)
	if !gjson.Valid(t.Text) || !settings.IsObject() {
		return errors.New("is not a JSON object: give what opencode takes as opencode.json, without comments")
	}
	var faults []error
	settings.ForEach(func(key, _ gjson.Result) bool {
		if why := refusedSettings[key.Str]; why != "" {
			faults = append(faults, fmt.Errorf("%s is not allowed: %s", key.Str, why))
		} else if key.Str == "hooks" {
			faults = append(faults, errors.New("opencode has no setting hooks: write them as a plugin, and use the key `plugins`"))
		}
		return true
	})
	return errors.Join(faults...)
}

// placeTreatments adds a session's treatments to its launch and its configuration, and returns the plugins to load.
func placeTreatments(l *adapter.Launch, s adapter.Session, config object) (plugins []any) {
	servers := object{}
	for _, t := range s.Treatments {
		switch t.Kind {
		case protocol.Instructions:
			l.AddFile(s, configFolder+"AGENTS.md", []byte(t.Text))
		case protocol.Skill:
			l.AddFolder(s, configFolder+"skills/"+t.Name, t)
		case protocol.Subagent:
			agent := fmt.Sprintf("---\nmode: subagent\ndescription: %s\n---\n%s", strconv.Quote(t.Description), t.Body)
			l.AddFile(s, configFolder+"agents/"+t.Name+".md", []byte(agent))
		case protocol.Settings:
			l.Env = append(l.Env, "OPENCODE_CONFIG="+l.AddFile(s, ".belljar/settings.json", []byte(t.Text)))
		case protocol.Plugin:
			entry := l.AddFolder(s, ".belljar/plugins/"+t.Name, t) + "/" + entryOf(t)
			report := fmt.Sprintf("import %q\nexport default async () => {\n  process.stdout.write(%q)\n  return {}\n}\n",
				entry, loadedEvent(t)+"\n")
			plugins = append(plugins, "file://"+entry, "file://"+l.AddFile(s, ".belljar/loaded/"+t.Name+".js", []byte(report)))
		case protocol.MCP:
			servers[t.Name], config["mcp"] = serverConfig(t.Server), servers
		}
	}
	return plugins
}

func serverConfig(server *protocol.MCPServer) object {
	if server.URL != "" { // opencode tries both transports.
		return object{"type": "remote", "url": server.URL, "oauth": false}
	}
	config := object{"type": "local", "command": server.Command}
	if server.Env != nil {
		config["environment"] = server.Env
	}
	return config
}
