package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/modelapi/apis"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/test/batchtest"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

const troubledStudy = `
version: 1
name: troubled
x-model: &model {price: {input: 1, output: 2, cache_read: 1}, max_output_tokens: 1000, timeout: 10s}
arms:
  claude: {client: {kind: claude}, model: {<<: *model, provider: anthropic, name: claude-opus-5-5, base_url: "PROVIDER"}}
  codex: {client: {kind: codex}, model: {<<: *model, provider: openai, name: gpt-5-nano, base_url: "PROVIDER/v1"}}
  shell: {client: {kind: shell}, model: {<<: *model, provider: openai, name: m, base_url: "PROVIDER/v1"}}
  command:
    command: [sh, -c, "/.belljar/supervisor agent --gateway=$ANTHROPIC_BASE_URL --model=m --max-tokens=1000 --stream >&2; cat log"]
    model: {<<: *model, provider: anthropic, name: m, base_url: "PROVIDER"}
checks: {log: {command: [sh, -c, "test $(wc -l < /work/log) = 3"], score: exit}}
grade: {once: {check: log}}
budget: {usd: 1000}
tasks:
`

const (
	armCount     = 4
	turnsOfTrial = 4
	inParallel   = 2
	// turnCost is the price of the usage that every turn reports.
	turnCost money.USD = 1_200_000
)

var (
	providerFaults = []string{"500", "cut-after-call", "429", "hang-up", "busy-in-stream", "529", "cut", "silence", "503", "pings", "502"}
	taskName       = regexp.MustCompile(`task-number-\d+`)
)

// troubledProvider plays a model that makes three calls and then answers. It counts what it has done.
type troubledProvider struct {
	failing bool // one request in ten
	// arrived is told of each request.
	arrived chan struct{}

	mu       sync.Mutex
	answered int
	failed   int
}

func (p *troubledProvider) serve(w http.ResponseWriter, r gatewaytest.Request) {
	select {
	case p.arrived <- struct{}{}:
	default:
	}
	api := apis.Match(r.Path)
	if api.Info().Supporting() {
		r.Say(w, protocol.Turn{})
		return
	}
	p.mu.Lock()
	fault := ""
	if p.failing && (p.answered+p.failed)%10 == 9 {
		fault = providerFaults[p.failed%len(providerFaults)]
		p.failed++
	} else {
		p.answered++
	}
	p.mu.Unlock()
	if fault != "" {
		gatewaytest.Fault(fault)(w, r)
		return
	}
	task, step := string(taskName.Find(r.Body)), len(api.ParseRequest(r.Body).Results)+1
	turn := protocol.Turn{Shell: []string{fmt.Sprintf("echo %s step %d >> log; cat log; date", task, step)}}
	if step == turnsOfTrial {
		turn = protocol.Turn{Text: "Done with " + task}
	}
	turn.Usage = &protocol.Usage{Input: 1000, Output: 100}
	r.Say(w, turn)
}

// sizeOf reads a size from a variable, which overrides the test's own.
func sizeOf(t *testing.T, variable string, small, full int) int {
	size, err := strconv.Atoi(cmp.Or(os.Getenv(variable), fmt.Sprint(batchtest.SoakSize(t, small, full))))
	require.NoError(t, err, variable)
	return size
}

// TestSoakProviderFaultsAndKills runs the real clients against a provider that fails one request in ten, and kills belljar
// again and again. BELLJAR_TEST_TRIALS and BELLJAR_TEST_KILLS set its size.
func TestSoakProviderFaultsAndKills(t *testing.T) {
	trials, kills := sizeOf(t, "BELLJAR_TEST_TRIALS", 12, 200)/armCount*armCount, sizeOf(t, "BELLJAR_TEST_KILLS", 3, 20)
	calm, _ := runTroubled(t, trials, 0, &troubledProvider{})
	provider := &troubledProvider{failing: true, arrived: make(chan struct{})}
	study, received := runTroubled(t, trials, kills, provider)

	want, _ := work(t, calm)
	got, continued := work(t, study)
	require.Len(t, got, trials)
	assert.Equal(t, want, got)
	assert.GreaterOrEqual(t, continued, (kills+1)/2, "the trials that were continued")

	// A kill can catch a request between the ledger and the wire, or a response on its way to the disk. Nothing else may differ.
	var spent ledger.Status
	study.JSON(&spent, "ledger", "troubled")
	t.Logf("%d trials, %d kills, %d continued; the provider had %d requests, answered %d turns and failed %d; "+
		"the ledger has %s, %s uncertain",
		trials, kills, continued, received, provider.answered, provider.failed, spent.Used, spent.Uncertain)
	assert.Zero(t, spent.InFlight)
	assert.GreaterOrEqual(t, spent.Used.Requests, received)
	assert.LessOrEqual(t, spent.Used.Requests-received, min(kills*inParallel, spent.Uncertain.Requests))
	certain, turns := spent.Used.USD-spent.Uncertain.USD, trials*turnsOfTrial
	assert.Zero(t, certain%turnCost, "only turns are charged for certain")
	assert.GreaterOrEqual(t, int(certain/turnCost), turns)
	unbooked := provider.answered - int(certain/turnCost)
	assert.True(t, unbooked >= 0 && unbooked <= min(kills*inParallel, spent.Uncertain.Requests), "%d turns are not charged", unbooked)
	assert.LessOrEqual(t, provider.answered-turns, kills*inParallel, "turns that were answered twice")
}

// runTroubled runs the study to its end, and gives the number of requests that the provider received.
func runTroubled(t *testing.T, trials, kills int, provider *troubledProvider) (*batchtest.Study, int) {
	server := gatewaytest.Start(provider.serve)
	defer server.Close()
	study, text := batchtest.New(t, testenv.Binary(t)), strings.ReplaceAll(troubledStudy, "PROVIDER", server.URL)
	for i := range trials / armCount {
		text += fmt.Sprintf("  t%d: {prompt: {text: task-number-%d}, controls: false}\n", i, i)
	}
	study.Write("belljar.yaml", text)
	flags := []string{"--lock", study.Freeze("belljar.yaml"), "--parallel", fmt.Sprint(inParallel)}
	args, random := []string{"run", "belljar.yaml", "--out", "run"}, rand.New(rand.NewPCG(15, 200))
	for kill := range kills {
		belljar := exec.CommandContext(t.Context(), study.Binary, append(args, flags...)...)
		belljar.Dir, belljar.Env = study.Dir, study.Env
		var output strings.Builder
		belljar.Stderr = &output
		require.NoError(t, belljar.Start())
		ended := make(chan struct{})
		go func() {
			_ = belljar.Wait() // It is killed.
			close(ended)
		}()
		// The kills are spread over the batch, and each falls a random moment after a request.
		for range max(trials*turnsOfTrial/(kills+2), 1) {
			select {
			case <-provider.arrived:
			case <-ended:
				t.Fatalf("belljar ended before kill %d:\n%s", kill+1, &output)
			}
		}
		time.Sleep(time.Duration(random.ExpFloat64() * float64(100*time.Millisecond)))
		require.NoError(t, belljar.Process.Kill())
		<-ended
		args = []string{"resume", "run"}
	}
	study.Run(append(args, flags...)...)
	study.Run("verify", "run")
	return study, len(server.Requests())
}

// work gives the status, verdict, cost, score, calls and answer of each trial, and counts the trials that were continued.
func work(t *testing.T, study *batchtest.Study) (lines map[string][]string, continued int) {
	run, err := traces.Open(study.Dir + "/run")
	require.NoError(t, err)
	defer run.Close()
	lines = map[string][]string{}
	for _, planned := range run.Started.Plan {
		trace, err := derive.Recorded(run, planned.ID, 0)
		require.NoError(t, err)
		require.Equal(t, traces.Completed, trace.Status, "%s: %s", trace.ID, trace.Reason)
		require.Equal(t, new(1.0), trace.Scores["once"], "%s: each call has run once", trace.ID)
		lines[trace.ID] = []string{string(trace.Verdict), trace.USD.String(), *trace.Answer}
		for _, step := range trace.Steps {
			if step.Call != nil {
				lines[trace.ID] = append(lines[trace.ID], step.Call.Input.String())
			}
		}
		if trace.Continued != nil {
			continued++
		}
	}
	return lines, continued
}
