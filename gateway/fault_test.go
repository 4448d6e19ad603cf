package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

func refuses(status int, kind, message string) gatewaytest.Handler {
	return func(w http.ResponseWriter, r gatewaytest.Request) { r.Refuse(w, status, kind, message) }
}

func writes(body string) gatewaytest.Handler {
	return func(w http.ResponseWriter, _ gatewaytest.Request) { _, _ = io.WriteString(w, body) }
}

func hangsUp(http.ResponseWriter, gatewaytest.Request) { panic(http.ErrAbortHandler) }

// half writes a response up to the middle of its call.
func half(w http.ResponseWriter, r gatewaytest.Request) {
	body, _ := r.Reply(protocol.Turn{Text: "first", Shell: []string{"CALL1"}})
	body = body[:bytes.Index(body, []byte("CALL1"))]
	if at := bytes.LastIndex(body, []byte("\n\n")); at > 0 {
		body = body[:at+2]
	}
	_, _ = w.Write(body)
	w.(http.Flusher).Flush()
}

func TestWhatAFailureCostsUnderTheStrictRules(t *testing.T) {
	testenv.Slow(t)
	const quota = "You exceeded your current quota"
	for name, c := range map[string]struct {
		handle    gatewaytest.Handler
		uncertain bool
		halts     string // the remedy, if the batch stops
	}{
		"rate limit":     {handle: refuses(429, "rate_limit_error", "slow down")},
		"overloaded":     {handle: refuses(529, "overloaded_error", "busy")},
		"unavailable":    {handle: refuses(503, "server_error", "busy")},
		"bad request":    {handle: refuses(400, "invalid_request_error", "no")},
		"bad key":        {handle: refuses(401, "authentication_error", "no"), halts: fixKey},
		"quota":          {handle: refuses(429, "insufficient_quota", quota), halts: fixQuota},
		"no credit":      {handle: refuses(400, "invalid_request_error", "Your credit balance is too low"), halts: fixQuota},
		"bad key as 400": {handle: refuses(400, "API_KEY_INVALID", "API key not valid."), halts: fixKey},
		"unknown model":  {handle: refuses(404, "not_found_error", "model: m"), halts: fixURL},
		"no such model":  {handle: refuses(400, "model_not_found", "It does not exist."), halts: fixURL},
		"no such path": {handle: func(w http.ResponseWriter, _ gatewaytest.Request) {
			http.NotFound(w, nil)
		}, halts: "404 page not found: " + fixURL},
		"a subscription's limit": {handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			w.Header().Set("Anthropic-Ratelimit-Unified-Status", "rejected")
			r.Refuse(w, 429, "rate_limit_error", "This request would exceed your account's rate limit.")
		}, halts: fixQuota},
		"a pause of hours": {handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			w.Header().Set("Retry-After", "7200")
			r.Refuse(w, 429, "rate_limit_error", "slow down")
		}, halts: fixQuota},
		"server error": {handle: refuses(500, "api_error", "oops"), uncertain: true},
		"time-out":     {handle: refuses(408, "timeout", "late"), uncertain: true},
		"proxy's page": {handle: func(w http.ResponseWriter, _ gatewaytest.Request) {
			http.Error(w, "<html>", http.StatusServiceUnavailable)
		}, uncertain: true},
		"not JSON":   {handle: writes("<html>"), uncertain: true},
		"other JSON": {handle: writes("{}"), uncertain: true},
		"empty":      {handle: func(http.ResponseWriter, gatewaytest.Request) {}, uncertain: true},
		"hangs up":   {handle: hangsUp, uncertain: true},
		"ends early": {handle: half, uncertain: true},
		"breaks": {handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			half(w, r)
			panic(http.ErrAbortHandler)
		}, uncertain: true},
		"error in mid-stream": {uncertain: true, handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			half(w, r)
			_, _ = io.WriteString(w, "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n")
		}},
	} {
		for _, path := range turnPaths {
			t.Run(name+path, func(t *testing.T) {
				r := newRig(t, setting{path: path, handle: c.handle, model: strict})
				s := r.session(0)
				for i := range 5 {
					// A client changes a request that it sends again.
					got := s.post(path, ask(path, i%2 == 0, fmt.Sprint("go", i)))
					assert.True(t, got.status >= 400 || parse(path, []byte(got.body)).Failure != "", "an error for the client")
					assert.Equal(t, "", commands(path, got.body), "a call")
				}
				<-s.Stopped()
				assert.Contains(t, s.end().Fault, "the provider", "fault")
				assert.Len(t, r.provider.Requests(), 1, "requests")
				x, status, want := r.exchanges()[0], r.status(), ledger.Amount{Requests: 1}
				if c.uncertain {
					want.USD = x.Request.Reserved
				}
				assert.Equal(t, want, status.Used, "used")
				assert.Equal(t, ledger.Amount{}, status.InFlight, "in flight")
				assert.Equal(t, c.uncertain, len(status.Unreviewed) == 1, "to review")
				assert.Equal(t, c.uncertain, x.Response.Uncertain, "recorded as uncertain")
				spent, _, err := ledger.SpentBy(r.writer.Run())
				require.NoError(t, err)
				assert.Equal(t, want, spent, "spent by the evidence")
				assert.Equal(t, c.halts != "", r.batch.Err() != nil, "the batch stops")
				assert.Contains(t, fmt.Sprint(r.batch.Err()), c.halts, "why")
			})
		}
	}
}

func TestUnderTheStrictRulesAClientMayNotSendAgain(t *testing.T) {
	s, body := newRig(t, setting{model: strict, handle: gatewaytest.Fault("429:7")}).session(0), ask(messagesPath, true, "go")
	first := s.post(messagesPath, body)
	assert.Equal(t, "429 7 false", fmt.Sprint(first.status, " ", first.header.Get("Retry-After"), " ", first.header.Get("X-Should-Retry")))
	assert.Equal(t, http.StatusForbidden, s.post(messagesPath, body).status, "resend")
	assert.NotEmpty(t, s.end().Fault, "fault")
}

func TestACommandsOtherConversationsAreNoResends(t *testing.T) {
	r := newRig(t, setting{model: strict, handle: func(w http.ResponseWriter, r gatewaytest.Request) {
		if r.Number == 1 {
			half(w, r)
		} else {
			says(w, r)
		}
	}})
	s := r.session(0, asCommand)
	s.post(messagesPath, ask(messagesPath, true, "one"))
	assert.Equal(t, http.StatusOK, s.post(messagesPath, ask(messagesPath, true, "two")).status, "another")
	assert.Nil(t, s.lastFault, "the fault that it recovered from")
	assert.Contains(t, s.post(messagesPath, ask(messagesPath, false, "one")).body, "may have been charged", "the same, not streamed")
}

func TestACommandsInvalidRequestIsItsOwnDoing(t *testing.T) {
	s := newRig(t, setting{handle: refuses(400, "invalid_request_error", "no")}).session(0, asCommand)
	s.post(messagesPath, ask(messagesPath, true, "go"))
	assert.Equal(t, Summary{Refusal: "the provider answered 400: no (invalid_request_error)"}, s.end(), "summary")
}

func TestACommandMayTryAnEndpointThatTheServerLacks(t *testing.T) {
	r := newRig(t, setting{path: chatPath, handle: func(w http.ResponseWriter, r gatewaytest.Request) {
		if r.Path == chatPath {
			says(w, r)
		} else {
			http.NotFound(w, nil)
		}
	}})
	s := r.session(0, asCommand)
	assert.Equal(t, http.StatusNotFound, s.post(responsesPath, ask(responsesPath, false, "go")).status, "the first")
	assert.Equal(t, http.StatusOK, s.post(chatPath, ask(chatPath, false, "go")).status, "the second")
	assert.Equal(t, Summary{}, s.end(), "summary")
	require.NoError(t, r.batch.Err())
}

func TestAFaultThatEveryTrialMeetsStopsDispatch(t *testing.T) {
	r := newRig(t, setting{model: strict, trials: 2 * maxFaults, handle: func(w http.ResponseWriter, r gatewaytest.Request) {
		if r.Number == maxFaults {
			says(w, r)
		} else {
			r.Refuse(w, 500, "api_error", "oops")
		}
	}})
	for trial := range 2 * maxFaults {
		require.NoError(t, r.batch.Err())
		s := r.session(trial)
		s.post(messagesPath, ask(messagesPath, true, "go"))
		s.end()
	}
	assert.Contains(t, fmt.Sprint(r.batch.Err()), "10 sessions in a row, and the last was this: the provider answered 500", "batch")
}

func TestUsageOfZerosIsNoUsage(t *testing.T) {
	r := newRig(t, setting{handle: gatewaytest.Turns(protocol.Turn{Text: "ok", Usage: &protocol.Usage{}})})
	r.session(0).post(messagesPath, ask(messagesPath, true, "go"))
	assert.Equal(t, ledger.Amount{USD: r.exchanges()[0].Request.Reserved, Requests: 1}, r.status().Uncertain, "uncertain")
}

func TestAKeySpeltOverSeveralEventsIsCutOff(t *testing.T) {
	r := newRig(t, setting{path: chatPath, model: strict, handle: func(w http.ResponseWriter, _ gatewaytest.Request) {
		for _, c := range testKey {
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":\"%c\"}}]}\n\n", c)
		}
	}})
	got := r.session(0).post(chatPath, ask(chatPath, true, "go")).body
	assert.Contains(t, fmt.Sprint(got), "spell out the key", "error")
	assert.Equal(t, testKey[:23], parse(chatPath, []byte(got)).Steps[0].Text.String(), "delivered")
	assert.Equal(t, testKey[:23], steps(r.read(r.exchanges()[0])), "recorded")
}

func TestMissingUsageKeepsTheReservationAndTheSessionGoesOn(t *testing.T) {
	r := newRig(t, setting{path: chatPath, handle: says})
	s, body := r.session(0), strings.Replace(ask(chatPath, true, "go"), `"include_usage":true`, "", 1)
	for range 2 {
		assert.Equal(t, http.StatusOK, s.post(chatPath, body).status, "status")
	}
	assert.Equal(t, Summary{}, s.end(), "summary")
	assert.Equal(t, ledger.Amount{USD: 2 * r.exchanges()[0].Request.Reserved, Requests: 2}, r.status().Uncertain, "uncertain")
	assert.Contains(t, r.logged(), "include_usage", "log")
}

func TestAStalledProviderTimesOut(t *testing.T) {
	for _, begun := range []bool{false, true} {
		release := make(chan struct{})
		r := newRig(t, setting{model: strict + ", timeout: 500ms", handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			if begun {
				half(w, r)
			}
			<-release
		}})
		s := r.session(0)
		assert.Contains(t, s.post(messagesPath, ask(messagesPath, true, "go")).body, "model.timeout", "error")
		close(release)
		assert.Contains(t, s.end().Fault, "model.timeout", "fault")
	}
}

func TestTextStreamsThroughAndAResponseIsDrainedAfterItsClientHasGone(t *testing.T) {
	for _, path := range turnPaths {
		release := make(chan struct{})
		r := newRig(t, setting{path: path, model: strict, handle: func(w http.ResponseWriter, r gatewaytest.Request) {
			body, _ := r.Reply(protocol.Turn{Text: "first", Shell: []string{"CALL1"}, Usage: &protocol.Usage{Input: 100, Output: 10}})
			at := bytes.Index(body, []byte("CALL1"))
			_, _ = w.Write(body[:at])
			w.(http.Flusher).Flush()
			<-release
			_, _ = w.Write(body[at:])
		}})
		s := r.session(0)
		response, err := s.start(context.Background(), path, ask(path, true, "go"))
		require.NoError(t, err)
		for lines := bufio.NewScanner(response.Body); lines.Scan() && !strings.Contains(lines.Text(), "first"); {
		}
		assert.True(t, s.Busy(), "busy")
		response.Body.Close()
		for abandoned := false; !abandoned; time.Sleep(time.Millisecond) {
			s.mu.Lock()
			abandoned = len(s.failures) > 0
			s.mu.Unlock()
		}
		assert.Contains(t, s.post(path, ask(path, true, "go")).body, "may have been charged", "the same request again")
		close(release)
		s.end()
		assert.Equal(t, "0.0002 USD and 1 request", r.status().Used.String(), "settled from usage")
		assert.Equal(t, "first withheld:CALL1", steps(r.read(r.exchanges()[0])), "steps")
	}
}

func TestAnInterruptCutsARequestInFlightAndKeepsItsReservation(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	r := newRig(t, setting{model: strict, handle: func(w http.ResponseWriter, r gatewaytest.Request) { half(w, r); <-release }})
	s := r.session(0)
	response, err := s.start(context.Background(), messagesPath, ask(messagesPath, true, "go"))
	require.NoError(t, err)
	defer response.Body.Close()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	assert.Equal(t, Summary{}, s.Close(ctx), "summary")
	assert.Equal(t, r.exchanges()[0].Request.Reserved, r.status().Uncertain.USD, "uncertain")
}

func TestAProviderThatCannotBeReachedCostsNothingAndStopsDispatch(t *testing.T) {
	// It does not trust this server's certificate, so the connection fails before any request.
	provider := gatewaytest.Unstarted(says)
	provider.Config.ErrorLog = log.New(io.Discard, "", 0)
	provider.EnableHTTP2 = true
	provider.StartTLS()
	defer provider.Close()
	r := prepare(t, setting{}, provider).open()
	s := r.session(0)
	assert.Equal(t, http.StatusBadGateway, s.post(messagesPath, ask(messagesPath, false, "go")).status, "status")
	assert.Contains(t, s.end().Fault, "certificate", "fault")
	assert.Contains(t, fmt.Sprint(r.batch.Err()), "cannot be reached", "batch")
	assert.Equal(t, ledger.Amount{}, r.status().Used, "used")
	assert.True(t, r.exchanges()[0].Response.Unsent, "recorded")

	authority := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw})
	require.NoError(t, os.WriteFile(authority, certificate, 0o644))
	s = prepare(t, setting{model: ", ca_file: " + authority}, provider).open().session(0)
	assert.Equal(t, http.StatusOK, s.post(messagesPath, ask(messagesPath, true, "go")).status, "with a private authority")
}

func TestTheKeyGoesToTheProviderInItsHeaderAlone(t *testing.T) {
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth":{"chatgpt_account_id":"acct"}}`)) + ".sig"
	for _, c := range []struct {
		path             string
		model, key, want string
	}{
		{messagesPath, "", testKey, testKey + "||some-beta||"},
		{messagesPath, ", auth: bearer", testKey, "|Bearer " + testKey + "|some-beta,oauth-2025-04-20||"},
		{chatPath, "", testKey + "\r\n", "|Bearer " + testKey + "|some-beta||"},
		{responsesPath, ", auth: bearer", token, "|Bearer " + token + "|some-beta|acct|"},
	} {
		provider := gatewaytest.Start(says)
		defer provider.Close()
		r := prepare(t, setting{path: c.path, model: c.model, budget: "requests: 1"}, provider)
		r.options.Getenv = func(string) string { return c.key }
		s := r.open().session(0)
		s.post(c.path, ask(c.path, true, "go"))
		var got []string
		for _, name := range []string{"X-Api-Key", "Authorization", "Anthropic-Beta", "Chatgpt-Account-Id", "Idempotency-Key"} {
			got = append(got, provider.Requests()[0].Header.Get(name))
		}
		assert.Equal(t, c.want, strings.Join(got, "|"), "headers")
		assert.Equal(t, c.model != "", r.exchanges()[0].Response.Charged == nil, "a charge with no price is unknown")
		s.post(c.path, ask(c.path, true, "go"))
		assert.Equal(t, traces.CapBudget, s.end().Cap, "under a budget of one request")

		for key, want := range map[string]string{"": "_API_KEY is not set", "two words": "set it to the key alone"} {
			r.options.Getenv = func(string) string { return key }
			_, err := Open(r.options)
			assert.Contains(t, fmt.Sprint(err), want, "a faulty key")
		}
	}
}

func TestAnEchoOfTheKeyIsHiddenEverywhere(t *testing.T) {
	elsewhere := gatewaytest.Start(says)
	defer elsewhere.Close()
	echo := strings.Join([]string{
		testKey, url.QueryEscape(testKey), base64.StdEncoding.EncodeToString([]byte(testKey)),
		strings.NewReplacer("/", `\/`, "+", `\u002B`).Replace(testKey),
	}, " ")
	for name, handle := range map[string]gatewaytest.Handler{
		"an error": func(w http.ResponseWriter, _ gatewaytest.Request) {
			w.Header().Set("Request-Id", testKey)
			w.Header().Set("X-Echo", testKey)
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"bad key %s"}}`, echo)
		},
		"an answer, byte by byte": func(w http.ResponseWriter, r gatewaytest.Request) {
			body, _ := r.Reply(protocol.Turn{Text: echo, Shell: []string{"echo " + testKey}})
			for i := range body {
				_, _ = w.Write(body[i : i+1])
				w.(http.Flusher).Flush()
			}
		},
		"a stream cut within it": func(w http.ResponseWriter, _ gatewaytest.Request) {
			_, _ = io.WriteString(w, `data: {"text":"`+testKey[:20])
		},
		"a line that is no event, cut within it": func(w http.ResponseWriter, _ gatewaytest.Request) {
			_, _ = io.WriteString(w, "error: "+testKey[:20])
		},
		"a broken status line": func(w http.ResponseWriter, _ gatewaytest.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			_, _ = io.WriteString(conn, testKey+"\r\n\r\n")
			conn.Close()
		},
		"a redirect": func(w http.ResponseWriter, _ gatewaytest.Request) {
			w.Header().Set("Location", elsewhere.URL+"/v1/messages?key="+testKey)
			w.WriteHeader(http.StatusTemporaryRedirect)
		},
	} {
		r := newRig(t, setting{handle: handle})
		s := r.session(0)
		seen := fmt.Sprintf("%v %v %v %v %+v",
			s.post(messagesPath, ask(messagesPath, true, "go")), s.end(), r.batch.Err(), r.logged(), s.upstreams.model.Terms().Key)
		for record, err := range r.writer.Run().Records(traces.Filter{}) {
			require.NoError(t, err)
			seen += string(record.Data)
			for _, ref := range record.Refs() {
				data, err := r.writer.Run().Bytes(ref)
				require.NoError(t, err)
				seen += string(data)
			}
		}
		book, err := os.ReadFile(r.status().Path)
		require.NoError(t, err)
		seen += string(book)
		if strings.Contains(seen, "0123456789") || strings.Contains(seen, base64.StdEncoding.EncodeToString([]byte(testKey))[:20]) {
			t.Errorf("%s: the key shows:\n%s", name, seen)
		}
	}
	assert.Equal(t, 0, len(elsewhere.Requests()), "redirects followed")
}

// fullDisk fails one of a recorder's steps.
type fullDisk struct {
	Recorder
	step string
}

func (f fullDisk) PutRequest(scope traces.Scope, data []byte) (traces.Ref, error) {
	if f.step == "put" {
		return traces.Ref{}, traces.ErrDiskFull
	}
	return f.Recorder.PutRequest(scope, data)
}

func (f fullDisk) Append(scope traces.Scope, payload traces.Payload) error {
	if f.step == "append" {
		return traces.ErrDiskFull
	}
	return f.Recorder.Append(scope, payload)
}

func (f fullDisk) Sync() error {
	if f.step == "sync" {
		return traces.ErrDiskFull
	}
	return f.Recorder.Sync()
}

func TestAFullDiskStopsTheBatchBeforeARequestThatCannotBeRecorded(t *testing.T) {
	for _, step := range []string{"put", "append", "sync"} {
		r := newRig(t, setting{handle: says, trials: 2})
		a, other := r.attempt(0), r.session(1)
		a.recorder = fullDisk{r.writer, step}
		for _, s := range []*subject{r.resume(a), other} {
			assert.Equal(t, http.StatusForbidden, s.post(messagesPath, ask(messagesPath, true, "go")).status, step)
			assert.Contains(t, s.end().Fault, "could not be recorded", "fault")
		}
		assert.Contains(t, fmt.Sprint(r.batch.Err()), traces.ErrDiskFull.Error(), "batch")
		assert.Equal(t, 0, len(r.provider.Requests()), "forwarded")
		assert.Equal(t, ledger.Amount{}, r.status().Used.Plus(r.status().InFlight), "used")
	}
}
