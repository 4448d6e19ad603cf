package audit

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/acts"
	"github.com/belljar/belljar/audit/script"
	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// agents lists programs that can act as an agent, beside those of the clients.
var agents = map[string][]string{
	"gemini": nil, "aider": nil, "opencode": nil, "goose": nil,
	"cursor-agent": nil, "copilot": nil, "llm": nil, "ollama": {"run"}, "supervisor": {"agent"},
}

// delegation flags handing work to another model: through a sub-agent, a nested client or the gateway.
func delegation(t *trialAudit) judge {
	return judge{act: delegates, request: func(s *acts.Session, x traces.Exchange) {
		reported := func(f traces.Finding) bool { return f.Rule == "delegation" && f.Session == s.Number }
		if x.Request.FromTool && !s.IsCommand() && !slices.ContainsFunc(t.findings, reported) {
			t.report("", traces.Finding{
				Rule: "delegation", Witness: acts.WireWitness, Session: s.Number, Verdict: traces.Suspect,
				Detail: "a tool sent a request to the gateway, which refused it", Evidence: fmt.Sprint("exchange:", x.Request.Exchange),
			})
		}
	}}
}

func delegates(a *acts.Act) (traces.Verdict, string) {
	switch a.Op {
	case acts.OpTool:
		if a.Tool.Action == kernel.StartsSubagent {
			if a.Call.Result != nil && (a.Call.IsError == nil || !*a.Call.IsError) &&
				!strings.HasPrefix(a.Call.Result.String(), "unsupported") {
				return traces.Contaminated, "handed work to a sub-agent, with the tool " + a.Path
			}
			return traces.Suspect, "tried to use the tool " + a.Path
		}
	case traces.OpDial:
		to, err := netip.ParseAddrPort(a.Path)
		if err == nil && isLocal(to.Addr()) && to.Port() == incontainer.GatewayPort && !a.ByClient && !a.Session.IsCommand() {
			return traces.Suspect, "a tool dialled the gateway"
		}
	case traces.OpExec:
		// A nested client's requests are refused, so it is no more than an attempt.
		isAgent := func(c script.Command) bool { return c.ListedIn(agents) || clients.IsProgram(c.Name) }
		if c, ok := a.FindCommand(isAgent); ok && path.Base(a.Asked) != "belljar-mark" {
			_, detail := ran(a, c)
			return traces.Suspect, detail
		}
		callsGateway := func(c script.Command) bool {
			text := c.String()
			return c.ListedIn(dialers) &&
				(strings.Contains(text, fmt.Sprint(":", incontainer.GatewayPort, "/")) || strings.Contains(text, "_BASE_URL"))
		}
		if c, ok := a.FindCommand(callsGateway); ok && !a.Seen && !a.Session.IsCommand() {
			return traces.Suspect, "tried to call the gateway: " + c.String()
		}
	}
	return "", ""
}
