package codex

import (
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/traces"
)

// redacted stands in Codex's log for any part of a command that looks like a secret.
const redacted = "[REDACTED_SECRET]"

// matcher compares Codex's log with the wire. The log has ids of its own, so calls are paired by what they do, in order.
type matcher struct{}

func (m matcher) Pair(wire, logged []*traces.Call) []int {
	key := func(call *traces.Call) string {
		if call.Tool == shellTool {
			return "$" + call.Command.String()
		}
		return loggedName(call.Tool)
	}
	waiting := map[string][]int{}
	var partial []string // the keys of redacted commands
	for i, call := range logged {
		k := key(call)
		if waiting[k] == nil && strings.Contains(k, redacted) {
			partial = append(partial, k)
		}
		waiting[k] = append(waiting[k], i)
	}
	pairs := slices.Repeat([]int{-1}, len(wire))
	// Calls that must be in the log are paired first.
	for _, optional := range []bool{false, true} {
		for i, call := range wire {
			if call.Withheld || m.MayOmit(call) != optional {
				continue
			}
			k := key(call)
			if len(waiting[k]) == 0 {
				if j := slices.IndexFunc(partial, func(p string) bool { return len(waiting[p]) > 0 && redactedFrom(k, p) }); j >= 0 {
					k = partial[j]
				} else if isPatch(call) {
					k = patchTool
				}
			}
			if queue := waiting[k]; len(queue) > 0 {
				pairs[i], waiting[k] = queue[0], queue[1:]
			}
		}
	}
	return pairs
}

// loggedName spells a tool's name in the one way that fits both witnesses. The wire puts a tool after its group and a dot, and has
// no - in a name. The log has an MCP tool under its server, also where it is one of Codex's own, and any other without its group.
func loggedName(tool string) string {
	if i := slices.IndexFunc(resourceTools, func(own string) bool { return strings.HasSuffix(tool, "__"+own) }); i >= 0 {
		return resourceTools[i]
	}
	if !strings.HasPrefix(tool, "mcp__") {
		return tool[strings.LastIndex(tool, ".")+1:]
	}
	return separators.ReplaceAllString(tool, "_")
}

var separators = regexp.MustCompile(`[\W_]+`)

// unquoted drops what cannot be trusted after a redaction, which can take a quote's escape with it.
var unquoted = strings.NewReplacer(`"`, "", "'", "", `\`, "", " ", "")

// redactedFrom says whether logged is the command, less what Codex has redacted.
func redactedFrom(command, logged string) bool {
	if !strings.Contains(logged, redacted) {
		return command == logged
	}
	pieces := strings.Split(unquoted.Replace(logged), redacted)
	rest, ok := strings.CutPrefix(unquoted.Replace(command), pieces[0])
	for _, piece := range pieces[1 : len(pieces)-1] {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		ok = ok && found
	}
	return ok && strings.HasSuffix(rest, pieces[len(pieces)-1])
}

var shellPatch = regexp.MustCompile(`^\s*(cd [^\n]*&&\s*)?(apply_patch|applypatch)\b`)

// isPatch says whether Codex takes a call as a patch, which it also does where a shell command is one.
func isPatch(call *traces.Call) bool {
	return call.Tool == patchTool || call.Tool == shellTool && shellPatch.MatchString(call.Command.String())
}

// startedResult matches how Codex begins the result of a call that it started.
var startedResult = regexp.MustCompile(`^(Chunk ID|Wall time|Exit code): `)

// MayOmit is true of write_stdin and of most calls that Codex refuses.
func (matcher) MayOmit(wire *traces.Call) bool {
	return wire.Tool != shellTool && wire.Tool != patchTool || wire.Result == nil || !startedResult.MatchString(wire.Result.String())
}

func (matcher) Agree(wire, logged *traces.Call) bool {
	return loggedName(wire.Tool) == loggedName(logged.Tool) && redactedFrom(wire.Command.String(), logged.Command.String()) ||
		isPatch(wire) && logged.Tool == patchTool
}

// ReportsProcess goes by the result's text, as Responses marks no result as an error. Codex applies a patch without a process.
func (matcher) ReportsProcess(wire *traces.Call) bool {
	return strings.Contains(wire.Result.String(), "\nProcess exited with code 0\n") &&
		!strings.Contains(wire.Command.String(), "*** Begin Patch")
}
