package opencode

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// idSuffix and a line's number tell apart the calls in a log that have one id.
const idSuffix = " at line "

// matcher compares opencode's log with the wire. The log has each call under its id, in the order in which they ended.
type matcher struct{ stream.Exact }

func idOf(call *traces.Call) string {
	id, _, _ := strings.Cut(call.ID, idSuffix)
	return id
}

// contentOf is what a call asks for. opencode takes a tool's name in any letter case.
func contentOf(call *traces.Call) string {
	var input any
	_ = json.Unmarshal(call.Input.Bytes(), &input) // An input that is not JSON is logged as one of invalidTool.
	sorted, _ := json.Marshal(input)
	return strings.ToLower(call.Tool) + " " + string(sorted)
}

// Pair goes by id. Where a server has used one twice, the content decides.
func (matcher) Pair(wire, logged []*traces.Call) []int {
	pairs, taken := slices.Repeat([]int{-1}, len(wire)), make([]bool, len(logged))
	pairBy := func(key func(*traces.Call) string) {
		waiting := map[string][]int{}
		for j, call := range logged {
			if !taken[j] {
				waiting[key(call)] = append(waiting[key(call)], j)
			}
		}
		for i, call := range wire {
			if pairs[i] >= 0 || call.Withheld {
				continue
			}
			if queue := waiting[key(call)]; len(queue) > 0 {
				pairs[i], taken[queue[0]], waiting[key(call)] = queue[0], true, queue[1:]
			}
		}
	}
	pairBy(func(call *traces.Call) string { return idOf(call) + " " + contentOf(call) })
	pairBy(idOf)
	return pairs
}

func (matcher) Agree(wire, logged *traces.Call) bool {
	if logged.Tool == invalidTool {
		return logged.Input.Get("tool").Str == wire.Tool
	}
	return contentOf(wire) == contentOf(logged)
}

func (matcher) ReportsProcess(wire *traces.Call) bool { return !wasRefused(wire) }
