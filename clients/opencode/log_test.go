package opencode

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

func init() { stream.Register(Client.Formats()[0]) }

func TestTheLogsFiguresAndEnding(t *testing.T) {
	text, err := os.ReadFile("testdata/stream.jsonl")
	require.NoError(t, err)
	read := func(text string) *traces.Log {
		started := traces.SessionStarted{Client: "opencode", Schema: &traces.Ref{}}
		log, err := stream.Read(started, strings.NewReader(text), false, &spill.Store{})
		require.NoError(t, err)
		return log
	}
	log := read(string(text))
	require.Equal(t, []any{"", 3, 3, "0.75", `{"n":1}`, "Done."},
		[]any{log.Rejection, log.Calls, *log.Turns, log.USD.String(), string(log.Structured), *log.Final})
	require.Equal(t, traces.Tokens{Input: 35, CacheRead: 3, CacheWrite: 4, Output: 11, Reasoning: 2}, *log.Tokens)

	const failure = `{"type":"error","sessionID":"ses_1","error":{"name":"APIError","data":{"message":"Too long."}}}` + "\n"
	require.Equal(t, "Too long.", read(string(text)+failure).Failure)
	require.Empty(t, read(failure+string(text)).Failure, "the session went on")
}

func TestPairingCalls(t *testing.T) {
	call := func(id, tool, input string) *traces.Call {
		return &traces.Call{ID: id, Tool: tool, Input: spill.JSONOf(input)}
	}
	wire := []*traces.Call{
		call("a", "bash", `{"command":"ls"}`), call("a", "bash", `{"command":"id"}`), call("b", "Read", `{"x":1,"y":2}`),
		call("c", "nothing", `{}`), call("d", "bash", `{"command":"hidden"}`), call("e", "bash", `{"command":"cat key"}`),
	}
	logged := []*traces.Call{
		call("a", "bash", `{"command":"id"}`), call("a at line 3", "bash", `{"command":"ls"}`),
		call("c", "invalid", `{"tool":"nothing"}`), call("b", "read", `{"y":2, "x":1}`),
		call("forged", "bash", `{"command":"true"}`), call("e", "bash", `{"command":"true "}`),
	}
	pairs := matcher{}.Pair(wire, logged)
	require.Equal(t, []int{1, 0, 3, 2, -1, 5}, pairs)
	for i, j := range pairs {
		require.Equal(t, i < 4, j >= 0 && matcher{}.Agree(wire[i], logged[j]), "call %d", i)
	}
}
