package gateway

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// prose is source code as it stands in a JSON string, of about a size.
func prose(random *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "func name%d(value int) error {\\n\\treturn check(value, \\\"%d\\\")\\n}\\n", random.IntN(5000),
			random.IntN(100))
	}
	return text.String()
}

// conversation is a request that grows by a message of 2 KB a turn.
func conversation(messages []string) string {
	const open, end = `{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"`, `"}]}`
	return `{"model":"m","max_tokens":100,"stream":true,"messages":[` + open + strings.Join(messages, end+","+open) + end + `]}`
}

// discardingProvider is a provider that keeps no request, so that memory is the gateway's.
func discardingProvider(t testing.TB, arrived func()) *gatewaytest.Provider {
	body, _ := gatewaytest.Request{Path: messagesPath, Body: []byte(`{"stream":true}`)}.
		Reply(protocol.Turn{Text: "ok", Shell: []string{"ls"}, Usage: &protocol.Usage{Input: 100, Output: 10}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		arrived()
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return &gatewaytest.Provider{Server: server}
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The provider answers nobody until every session has a request in flight, so all are simultaneous.
// The figures include the test's own clients and provider, which are in this process.
func TestSoakOfSimultaneousSessions(t *testing.T) {
	testenv.Slow(t)
	sessions, turns := 50, 4
	if testenv.Soaking() {
		sessions, turns = 1000, 17
	}
	before := goleak.IgnoreCurrent()
	// The clock starts one goroutine at its first use, for the life of the process.
	theClock := goleak.IgnoreTopFunction("github.com/belljar/belljar/internal/clock.init.func1.1")
	t.Cleanup(func() { goleak.VerifyNone(t, before, theClock) })
	var received atomic.Int64
	var peak runtime.MemStats
	all, release := context.WithCancel(context.Background())
	defer release()
	r := prepare(t, setting{trials: sessions, budget: "usd: 10000"}, discardingProvider(t, func() {
		if received.Add(1) == int64(sessions) {
			runtime.GC()
			runtime.ReadMemStats(&peak)
			release()
		}
		<-all.Done()
	})).open()
	system := prose(rand.New(rand.NewPCG(0, 0)), 30_000)
	var wg sync.WaitGroup
	waits := make([][]time.Duration, sessions) // for each exchange but the first, which waits for the other sessions
	start, cpu := time.Now(), cpuTime(t)
	for trial := range sessions {
		s, random := r.session(trial), rand.New(rand.NewPCG(uint64(trial), 1))
		wg.Go(func() {
			defer release() // one that fails must not leave the others waiting
			for messages := []string{system}; len(messages) <= turns; {
				messages = append(messages, prose(random, 2000))
				body, sent := conversation(messages), time.Now()
				assert.Equal(t, http.StatusOK, s.post(messagesPath, body).status, "status")
				if len(messages) > 2 {
					waits[trial] = append(waits[trial], time.Since(sent).Round(time.Millisecond))
				}
			}
			assert.Equal(t, Summary{}, s.end(), "summary")
		})
	}
	wg.Wait()
	took, total := time.Since(start), sessions*turns
	t.Logf("%d simultaneous sessions, %d exchanges in %s: %.0f a second, %s of CPU each, %d KiB held for each session in flight",
		sessions, total,
		took.Round(time.Millisecond), float64(total)/took.Seconds(), (cpuTime(t)-cpu)/time.Duration(total),
		(peak.HeapAlloc+peak.StackInuse)/uint64(sessions)>>10)
	sorted := slices.Sorted(slices.Values(slices.Concat(waits...)))
	t.Logf("an exchange took %s at the median, %s at the 99th percentile and %s at most",
		sorted[len(sorted)/2], sorted[len(sorted)*99/100], sorted[len(sorted)-1])

	want := ledger.Amount{USD: usd(t, fmt.Sprintf("%de-4", 2*total)), Requests: total}
	spent, uncertain, err := ledger.SpentBy(r.writer.Run())
	require.NoError(t, err)
	assert.Equal(t, total, int(received.Load()), "at the provider")
	assert.Equal(t, want, r.status().Used, "in the ledger")
	assert.Equal(t, want, spent, "in the evidence")
	assert.Equal(t, ledger.Amount{}, uncertain, "uncertain")

	// A resume reads both files again, through their chains, and finds each request of the run in the ledger.
	require.NoError(t, r.writer.Sync())
	run, err := traces.Open(r.options.Run)
	require.NoError(t, err)
	defer run.Close()
	r.options.Resumed, start = run, time.Now()
	resumed, err := Open(r.options)
	require.NoError(t, err)
	t.Logf("a resume confirmed the ledger in %s", time.Since(start).Round(time.Millisecond))
	assert.Equal(t, total, run.Count(traces.Filter{Type: traces.Response{}.RecordType()}), "responses on disk")
	require.NoError(t, resumed.Close())
}

// BenchmarkFirstByte sends a request of 100 KB to a provider directly and through the gateway, in turn.
// The gateway's time includes admission, the ledger, the evidence and both syncs.
func BenchmarkFirstByte(b *testing.B) {
	for name, changed := range map[string]int{"extended": 1, "new": 50} {
		b.Run(name, func(b *testing.B) {
			provider := discardingProvider(b, func() {})
			through := prepare(b, setting{budget: "usd: 1000000"}, provider).open().session(0)
			direct := &subject{url: provider.URL, client: provider.Client()}
			random, messages := rand.New(rand.NewPCG(1, 1)), make([]string, 50)
			for i := range messages {
				messages[i] = prose(random, 2000)
			}
			times := map[*subject][]float64{}
			for b.Loop() {
				for i := range changed {
					messages[len(messages)-1-i] = prose(random, 2000)
				}
				body := conversation(messages)
				for _, s := range []*subject{direct, through} {
					start := time.Now()
					response, err := s.start(context.Background(), messagesPath, body)
					require.NoError(b, err)
					_, err = response.Body.Read(make([]byte, 1))
					times[s] = append(times[s], time.Since(start).Seconds()*1000)
					require.NoError(b, err)
					assert.Equal(b, http.StatusOK, response.StatusCode, "status")
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
			}
			median := func(s *subject) float64 { return slices.Sorted(slices.Values(times[s]))[len(times[s])/2] }
			b.ReportMetric(median(direct), "direct-ms")
			b.ReportMetric(median(through)-median(direct), "added-ms")
			b.ReportMetric(median(through)/median(direct), "x-direct")
		})
	}
}
