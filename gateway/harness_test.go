package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/modelapi"
	"github.com/belljar/belljar/modelapi/apis"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
)

const testKey = "sk-test/0123456789+abcdef"

func TestMain(m *testing.M) {
	firstBackOff, keepAliveInterval = time.Millisecond, 50*time.Millisecond
	if dir := os.Getenv("GATEWAY_TEST_VICTIM"); dir != "" {
		sendUntilKilled(dir)
	}
	os.Exit(m.Run())
}

const (
	messagesPath   = "/v1/messages"
	tokenCountPath = "/v1/messages/count_tokens"
	responsesPath  = "/v1/responses"
	chatPath       = "/v1/chat/completions"
	moderationPath = "/v1/moderations"
)

var turnPaths = []string{messagesPath, responsesPath, chatPath}

func parse(path string, body []byte) exchange.Response {
	return modelapi.ParseResponse(apis.Match(path), body)
}

// eachAPI runs a test for each API that takes turns, streamed and not.
func eachAPI(t *testing.T, test func(t *testing.T, path string, stream bool)) {
	for _, path := range turnPaths {
		for _, stream := range []bool{false, true} {
			t.Run(fmt.Sprint(filepath.Base(path), "/stream=", stream), func(t *testing.T) { test(t, path, stream) })
		}
	}
}

// ask is a small valid request with one shell tool.
func ask(path string, stream bool, prompt string) string {
	_, body := apis.Match(path).Info().Examples.Request(stream, prompt)
	return body
}

// strict is the setting of a model under which nothing is sent twice.
const strict = ", retries: 0"

// setting is the part of a protocol that a test cares about, as YAML.
type setting struct {
	path   string
	handle gatewaytest.Handler
	script string // for the scripted model, instead of handle
	name   string // of a known model, which gets no price and no output limit
	model  string // further keys of the model, each after a comma
	caps   string
	budget string
	trials int
	state  string
}

// rig is a batch with a real run, a real ledger and a provider on loopback.
type rig struct {
	testing.TB
	dir      string
	options  Options
	provider *gatewaytest.Provider
	batch    *Batch
	writer   *traces.Writer
	ledger   *ledger.Ledger // a second hold on the batch's, if it is paid

	mu  sync.Mutex
	log []string
}

func writeProtocol(t testing.TB, dir string, s setting, url string) {
	model := fmt.Sprintf("{provider: scripted, script: {text: %q}}", s.script)
	if s.script != "" && s.name != "" {
		model = fmt.Sprintf("{provider: scripted, name: %s, script: {text: %q}%s}", s.name, s.script, s.model)
	} else if s.script == "" {
		provider := "provider: openai, base_url: " + url + "/v1"
		if s.path == "" || s.path == messagesPath {
			provider = "provider: anthropic, base_url: " + url
		}
		price := ", price: {input: 1, output: 10, cache_read: 1}"
		if strings.Contains(s.model, "price") || strings.Contains(s.model, "bearer") {
			price = ""
		}
		model = fmt.Sprintf("{%s, name: m, max_output_tokens: 1000%s%s}", provider, price, s.model)
		if s.name != "" {
			model = fmt.Sprintf("{%s, name: %s%s}", provider, s.name, s.model)
		}
	}
	text := fmt.Sprintf("version: 1\nname: t\nclient: {kind: shell}\nmodel: %s\ntasks: {t: {prompt: {text: go}}}\n"+
		"repetitions: %d\ncaps: {%s}\nbudget: {%s}\n",
		model, max(s.trials, 1), s.caps, cmp.Or(s.budget, "usd: 100"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, protocol.FileName), []byte(text), 0o644))
}

func loadOptions(dir, state string) (Options, error) {
	p, err := protocol.Load(dir)
	if err != nil {
		return Options{}, err
	}
	lock, source, err := p.Resolve(nil)
	getenv := func(string) string { return testKey }
	return Options{Lock: lock, Source: source, State: state, Run: filepath.Join(dir, "run"), Getenv: getenv}, err
}

func createRun(options Options) (*traces.Writer, error) {
	started := traces.RunStarted{Name: "t"}
	for _, trial := range options.Lock.Plan {
		started.Plan = append(started.Plan, traces.Planned(trial))
	}
	return traces.Create(options.Run, started, nil, nil)
}

func prepare(t testing.TB, s setting, provider *gatewaytest.Provider) *rig {
	t.Helper()
	r := &rig{TB: t, dir: t.TempDir(), provider: provider}
	writeProtocol(t, r.dir, s, provider.URL)
	var err error
	r.options, err = loadOptions(r.dir, cmp.Or(s.state, r.dir))
	require.NoError(t, err)
	r.options.Log = func(line string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.log = append(r.log, line)
	}
	return r
}

func (r *rig) open() *rig {
	r.Helper()
	var err error
	r.batch, err = Open(r.options)
	require.NoError(r, err)
	r.writer, err = createRun(r.options)
	require.NoError(r, err)
	if r.options.Lock.Paid() {
		r.ledger, err = ledger.Open(r.options.State, *r.options.Lock.Protocol.Budget)
		require.NoError(r, err)
		r.Cleanup(func() { require.NoError(r, r.ledger.Close()) })
	}
	r.Cleanup(func() {
		require.NoError(r, r.batch.Close())
		require.NoError(r, r.writer.Close())
	})
	return r
}

func newRig(t testing.TB, s setting) *rig {
	t.Helper()
	provider := gatewaytest.Start(s.handle)
	t.Cleanup(provider.Close)
	return prepare(t, s, provider).open()
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.log, "\n")
}

func (r *rig) status() ledger.Status {
	r.Helper()
	status, err := r.ledger.Status()
	require.NoError(r, err)
	return status
}

// exchanges lists what the run has recorded, in order.
func (r *rig) exchanges() (all []traces.Exchange) {
	r.Helper()
	requests, err := traces.All[traces.Request](r.writer.Run(), traces.Scope{})
	require.NoError(r, err)
	responses, err := traces.All[traces.Response](r.writer.Run(), traces.Scope{})
	require.NoError(r, err)
	for _, request := range requests {
		x := traces.Exchange{Request: request.Payload}
		for i := range responses {
			if responses[i].Scope == request.Scope && responses[i].Payload.Exchange == x.Request.Exchange {
				x.Response = &responses[i].Payload
			}
		}
		all = append(all, x)
	}
	return all
}

func (r *rig) read(x traces.Exchange) exchange.Reading {
	r.Helper()
	reading, err := new(exchange.Reader).Read(x, r.writer.Run().Bytes, false)
	require.NoError(r, err)
	return reading
}

// subject is one session, with a client of its own.
type subject struct {
	*Gateway
	t      testing.TB
	url    string
	client *http.Client
}

func (r *rig) attempt(trial int) *Attempt {
	return r.batch.Attempt(r.writer, traces.Planned(r.options.Lock.Plan[trial]), 1)
}

// session starts the first session of a trial.
func (r *rig) session(trial int, changes ...func(*Session)) *subject {
	r.Helper()
	return r.resume(r.attempt(trial), changes...)
}

func (r *rig) resume(a *Attempt, changes ...func(*Session)) *subject {
	r.Helper()
	p := &r.options.Lock.Protocol
	session := Session{Number: 1, Role: traces.RoleSubject, Model: p.Model, Client: p.Client, Meter: NewMeter(p.Caps)}
	for _, change := range changes {
		change(&session)
	}
	s, err := serve(a, session)
	require.NoError(r, err)
	s.t = r.TB
	r.Cleanup(func() { s.end() })
	return s
}

func serve(a *Attempt, session Session) (*subject, error) {
	g, err := a.Gateway(session)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g.Serve(listener)
	return &subject{Gateway: g, url: "http://" + listener.Addr().String(), client: &http.Client{Transport: &http.Transport{}}}, nil
}

func asCommand(s *Session) { s.Client.Kind = protocol.Command }

func (s *subject) end() Summary {
	s.client.CloseIdleConnections()
	return s.Close(context.Background())
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (s *subject) start(ctx context.Context, path string, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"X-Api-Key": {"dummy"}, "Authorization": {"Bearer dummy"}, "Idempotency-Key": {"1"}, "Anthropic-Beta": {"some-beta"},
	}
	request.GetBody = nil
	return s.client.Do(request)
}

func (s *subject) try(path string, body string) (reply, error) {
	response, err := s.start(context.Background(), path, body)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(data)}, err
}

// post can be called from any goroutine.
func (s *subject) post(path string, body string) reply {
	s.t.Helper()
	got, err := s.try(path, body)
	if err != nil {
		s.t.Error(err)
	}
	return got
}

func (s *subject) isStopped() bool {
	select {
	case <-s.Stopped():
		return true
	default:
		return false
	}
}

func usd(t testing.TB, text string) money.USD {
	amount, err := money.Parse(text)
	require.NoError(t, err)
	return amount
}

// says answers every request with a text, at a cost of 0.0002 USD under the rig's usual price.
func says(w http.ResponseWriter, r gatewaytest.Request) {
	r.Say(w, protocol.Turn{Text: "ok", Usage: &protocol.Usage{Input: 100, Output: 10}})
}

// commands lists the shell calls in a response.
func commands(path string, body string) string {
	var all []string
	for _, step := range parse(path, []byte(body)).Steps {
		if step.Call != nil {
			all = append(all, cmp.Or(step.Call.Command.String(), step.Call.Tool))
		}
	}
	return strings.Join(all, " ")
}
