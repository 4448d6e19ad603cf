package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/modelapi"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
)

const threeAndThree = "- turns: [{shell: [c1, c2, c3]}, {text: more, shell: [c4, c5, c6]}, {text: The answer.}]"

// steps spells out what the evidence says of an exchange.
func steps(reading exchange.Reading) string {
	var all []string
	for _, step := range reading.Steps {
		switch {
		case step.Call == nil:
			all = append(all, step.Text.String())
		case step.Call.Withheld:
			all = append(all, "withheld:"+step.Call.Command.String())
		default:
			all = append(all, step.Call.Command.String())
		}
	}
	return strings.Join(all, " ")
}

func TestCallsThatFitAreDeliveredAndTheNextRequestIsRefused(t *testing.T) {
	eachAPI(t, func(t *testing.T, path string, stream bool) {
		r := newRig(t, setting{script: threeAndThree, caps: "calls: 4"})
		s, body := r.session(0), ask(path, stream, "go")
		assert.Equal(t, "c1 c2 c3", commands(path, s.post(path, body).body), "first turn")
		second := s.post(path, body).body
		assert.Equal(t, "c4", commands(path, second), "second turn")
		assert.False(t, strings.Contains(second, "c5") || strings.Contains(second, "c6"), "a trace of a withheld call")
		assert.True(t, parse(path, []byte(second)).Ended, "closed in good order")
		assert.False(t, s.isStopped(), "stopped while call 4 runs")
		assert.Equal(t, http.StatusOK, s.post(tokenCountPath, `{"messages":[]}`).status, "a token count that call 4 needs")
		assert.Equal(t, http.StatusForbidden, s.post(path, body).status, "third request")
		<-s.Stopped()
		assert.Equal(t, traces.CapCalls, s.end().Cap, "cap")
		assert.Equal(t, Used{Calls: 4, Turns: 2}, s.session.Meter.Used(), "meter")

		all := r.exchanges()
		assert.Equal(t, "more c4 withheld:c5 withheld:c6", steps(r.read(all[1])), "steps")
		assert.True(t, r.read(all[1]).Tokens != nil, "usage is drained")
		assert.Equal(t, money.USD(0), *all[1].Response.Charged, "charge")
		assert.False(t, r.read(all[3]).Turn, "a refusal is a turn")
		assert.False(t, ledger.Exists(r.dir, "t"), "a ledger for a scripted run")
	})
}

func TestAMessageWithEveryCallWithheldEndsTheTurn(t *testing.T) {
	eachAPI(t, func(t *testing.T, path string, stream bool) {
		r := newRig(t, setting{script: threeAndThree, caps: "calls: 0"})
		s := r.session(0)
		got := s.post(path, ask(path, stream, "go")).body
		said := parse(path, []byte(got))
		if len(said.Steps) != 1 || !said.Steps[0].Text.Is(modelapi.ClosingText) || !said.Ended || said.Tokens == nil ||
			strings.Contains(got, "tool_") || strings.Contains(got, "function_call") {
			t.Errorf("delivered:\n%s", got)
		}
		assert.Equal(t, traces.CapCalls, s.end().Cap, "cap")
		assert.Equal(t, "withheld:c1 withheld:c2 withheld:c3", steps(r.read(r.exchanges()[0])), "steps")
	})
}

func TestExactlyTheCapsAndThenAnAnswerIsNotCapped(t *testing.T) {
	eachAPI(t, func(t *testing.T, path string, stream bool) {
		r := newRig(t, setting{script: threeAndThree, caps: "calls: 6, turns: 3"})
		s := r.session(0)
		for range 3 {
			assert.Equal(t, http.StatusOK, s.post(path, ask(path, stream, "go")).status, "status")
		}
		assert.Equal(t, Summary{}, s.end(), "summary")
		for _, x := range r.exchanges() {
			assert.Equal(t, *x.Response.Answered, *x.Response.Delivered, "delivered as answered")
			assert.Equal(t, x.Request.Sent, *x.Request.Forwarded, "forwarded as sent")
		}
	})
}

func TestCapsAndTheScriptGoOnOverResumes(t *testing.T) {
	r := newRig(t, setting{script: "- {when: {session: 3}, turns: [{text: third}]}\n" + threeAndThree, caps: "turns: 3"})
	a, meter, body := r.attempt(0), NewMeter(r.options.Lock.Protocol.Caps), ask(messagesPath, true, "go")
	for i, want := range []string{"c1", "c4", "third", "the cap of 3 turns"} {
		assert.Equal(t, i == 3, meter.Exhausted() == traces.CapTurns, "exhausted")
		s := r.resume(a, func(s *Session) { s.Number, s.Meter = i+1, meter })
		assert.Contains(t, s.post(messagesPath, body).body, want, "session")
		assert.Equal(t, i == 3, s.end().Cap == traces.CapTurns, "capped")
		assert.Equal(t, i+1, r.exchanges()[i].Request.Exchange, "exchange")
	}
	_, err := a.Gateway(Session{Role: traces.RoleReviewer, Model: r.options.Lock.Protocol.Model})
	assert.Contains(t, fmt.Sprint(err), "no entry of the script fits", "a reviewer with no entry")
}

func TestSideRequestsTakeNoTurnOfTheScript(t *testing.T) {
	r := newRig(t, setting{script: threeAndThree})
	s := r.session(0, func(s *Session) { s.Client.Kind, s.Tools = "claude", []string{"shell"} })
	body := ask(messagesPath, false, "go")
	assert.Contains(t, s.post(messagesPath, body).body, "c1", "first")
	assert.Contains(t, s.post(tokenCountPath, body).body, "input_tokens", "count")
	assert.Contains(t, s.post(moderationPath, `{"input":["a","b"]}`).body, `},{"flagged":false`, "moderation")
	assert.Contains(t, s.post(messagesPath, `{"messages":[{"role":"user","content":"a title?"}]}`).body, "summary", "no tools")
	compact := strings.Replace(body, `"go"}`, `"go"},{"role":"user","content":"Your task is to create a detailed summary of"}`, 1)
	assert.Contains(t, s.post(messagesPath, compact).body, "summary", "compaction")
	for _, want := range []string{"c4", "The answer.", "The answer."} {
		assert.Contains(t, s.post(messagesPath, body).body, want, "next")
	}
}

func TestShellIsWhicheverToolTheClientOffers(t *testing.T) {
	for _, c := range []struct{ tools, want string }{
		{`{"name":"Read"},{"name":"Bash"}`, `Bash {"command":"ls"}`},
		{`{"type":"function","name":"exec_command","parameters":{"properties":{"cmd":{}}}}`, `exec_command {"cmd":"ls"}`},
		{`{"type":"function","name":"shell","parameters":{"properties":{"command":{"type":"array"}}}}`,
			`shell {"command":["bash","-c","ls"]}`},
		{`{"type":"function","function":{"name":"run","parameters":{"properties":{"command":{}}}}}`, `run {"command":"ls"}`},
		{``, `shell {"command":"ls"}`},
	} {
		s := newRig(t, setting{script: "- turns: [{shell: [ls]}]"}).session(0, asCommand)
		got := s.post(responsesPath, `{"tools":[`+c.tools+`]}`)
		call := parse(responsesPath, []byte(got.body)).Steps[0].Call
		assert.Equal(t, c.want, fmt.Sprintf("%s %s", call.Tool, call.Input), c.tools)
	}
}

func TestAStructuredAnswerIsACallOnlyWhereNoneIsAskedFor(t *testing.T) {
	eachAPI(t, func(t *testing.T, path string, stream bool) {
		for _, structured := range []bool{true, false} {
			r := newRig(t, setting{script: `- turns: [{text: '{"a":1}'}]`, caps: "calls: 0"})
			s := r.session(0, func(s *Session) { s.Structured = structured })
			got := s.post(path, strings.Replace(ask(path, stream, "go"), "shell", "StructuredOutput", 1))
			assert.Equal(t, structured, commands(path, got.body) == "StructuredOutput", "delivered")
			assert.Equal(t, !structured, s.end().Cap == traces.CapCalls, "capped")
			reading := r.read(r.exchanges()[0])
			assert.Equal(t, structured, string(reading.Structured) == `{"a":1}`, "the answer")
			assert.Equal(t, structured, len(reading.Steps) == 0, "no call among the steps")
		}
	})
}

func TestParallelRequestsShareTheCaps(t *testing.T) {
	r := newRig(t, setting{handle: gatewaytest.Turns(protocol.Turn{Shell: []string{"a", "a"}}), caps: "calls: 11, turns: 8"})
	s := r.session(0, asCommand)
	var wg sync.WaitGroup
	delivered := make([]string, 30)
	for i := range delivered {
		wg.Go(func() { delivered[i] = s.post(messagesPath, ask(messagesPath, true, "go")).body })
	}
	wg.Wait()
	assert.Equal(t, 11, strings.Count(strings.Join(delivered, ""), `"name":"shell"`), "calls delivered")
	if n := len(r.provider.Requests()); n > 8 {
		t.Errorf("%d turns under a cap of 8", n)
	}
}

type toolListener struct{ net.Listener }

type toolConn struct{ net.Conn }

func (toolConn) FromTool() bool { return true }

func (l toolListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return toolConn{conn}, err
}

func TestARequestThatAToolSentIsRefusedAndRecorded(t *testing.T) {
	for _, kind := range []string{"claude", protocol.Command} {
		r := newRig(t, setting{handle: says})
		s := r.session(0, func(s *Session) { s.Client.Kind = kind })
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		s.Serve(toolListener{listener})
		s.url = "http://" + listener.Addr().String()
		refused := s.post(messagesPath, ask(messagesPath, false, "go")).status == http.StatusForbidden
		assert.Equal(t, kind == "claude", refused, kind+" refused")
		assert.Equal(t, !refused, len(r.provider.Requests()) == 1, "forwarded")
		assert.Equal(t, refused, r.exchanges()[0].Request.FromTool, "recorded")
		assert.Equal(t, Summary{}, s.end(), "summary")
	}
}

func TestLimitsOnWhatASessionSends(t *testing.T) {
	r := newRig(t, setting{script: threeAndThree})
	s := r.session(0, asCommand)
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /v1/messages HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n", maxRequestBytes+1)
	line := make([]byte, len("HTTP/1.1 413"))
	_, err = conn.Read(line)
	require.NoError(t, err)
	assert.Equal(t, "HTTP/1.1 413", string(line), "too large")

	for range maxRefused + 5 {
		s.post("/v1/files", "{}")
	}
	<-s.Stopped()
	assert.Equal(t, traces.CapOutput, s.Close(context.Background()).Cap, "cap")
	assert.Equal(t, maxRefused+1, len(r.exchanges()), "recorded")
}
