package gateway

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/upstream"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// replayOf makes a rig that serves what another has recorded. The result is that of its first call.
func replayOf(r *rig, result string, stopAfter int) *rig {
	exchanges := r.exchanges()
	first := r.read(exchanges[0]).Steps[0]
	first.Session, first.Call.Result = 1, new(spill.TextOf(result))
	again := newRig(r.TB, setting{path: exchanges[0].Request.Path, handle: says, caps: "calls: 4"})
	require.NoError(r, again.batch.Close())
	again.batch = Replay(upstream.Recording{
		Load: r.writer.Run().Bytes, StopAfter: stopAfter,
		IDs: func(_, result string) []string { return regexp.MustCompile(`job\d+`).FindAllString(result, -1) },
		Trace: &traces.Trace{
			Sessions: []traces.Session{{Number: 1, Started: traces.SessionStarted{Role: traces.RoleSubject}, Exchanges: exchanges}},
			Steps:    []traces.Step{first},
		},
	})
	r.Cleanup(func() { assert.Equal(r, 0, len(again.provider.Requests()), "requests at the provider") })
	return again
}

func TestAReplayServesTheRecordByteForByteAndStopsAfterACall(t *testing.T) {
	eachAPI(t, func(t *testing.T, path string, stream bool) {
		r := newRig(t, setting{script: threeAndThree, caps: "calls: 4"})
		s, body := r.session(0), ask(path, stream, "go")
		recorded := []reply{s.post(path, body), s.post(path, body), s.post(path, body)}

		s = replayOf(r, "", 0).session(0)
		for _, want := range recorded {
			assert.Equal(t, want.body, s.post(path, body).body, "served")
		}
		s = replayOf(r, "", 2).session(0)
		assert.Equal(t, "c1 c2", commands(path, s.post(path, body).body), "up to call 2")
		assert.Equal(t, http.StatusForbidden, s.post(path, body).status, "then")
	})
}

func TestAReplayCitesTheIDsThatTheClientGivesThisTime(t *testing.T) {
	r := newRig(t, setting{script: "- turns: [{shell: [start]}, {shell: [poll job1 job11]}]"})
	s, body := r.session(0), ask(responsesPath, true, "go")
	s.post(responsesPath, body)
	s.post(responsesPath, body)

	s = replayOf(r, "running as job1", 0).session(0)
	s.post(responsesPath, body)
	result := `{"type":"function_call_output","call_id":"call_scripted0001_1","output":"running as job2"}]}`
	got := s.post(responsesPath, strings.TrimSuffix(body, "]}")+","+result).body
	assert.Equal(t, "poll job2 job11", commands(responsesPath, got), "the call")
	assert.Contains(t, fmt.Sprint(got), `"call_id":"call_scripted0002_1"`, "under its recorded id")
	assert.Contains(t, s.post(responsesPath, body).body, "the record has no response", "past the record")
}

func TestEachRequestHasItsOwnUpstreamWhichDoesItsOwnBilling(t *testing.T) {
	recorded, body := newRig(t, setting{script: threeAndThree}), ask(messagesPath, true, "go")
	recorded.session(0).post(messagesPath, body)

	r := newRig(t, setting{handle: says})
	r.batch.replay = replayOf(recorded, "", 0).batch.replay
	s := r.session(0)
	assert.Equal(t, "c1 c2 c3", commands(messagesPath, s.post(messagesPath, body).body))
	assert.Empty(t, r.provider.Requests())
	assert.Zero(t, r.status().Used)

	assert.Equal(t, http.StatusOK, s.post(messagesPath, body).status)
	assert.Len(t, r.provider.Requests(), 1)
	assert.Equal(t, "0.0002 USD and 1 request", r.status().Used.String())
	assert.Equal(t, Used{Calls: 3, Turns: 2, USD: usd(t, "0.0002")}, s.session.Meter.Used())
}
