package orchestrator_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/sandboxtest"
	"github.com/belljar/belljar/scoring"
	"github.com/belljar/belljar/scoring/tally"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/verify"
)

// ending is one way for a trial to end, with how it must count.
type ending struct {
	name string
	// does is the subject's one call. It is to leave a script that prints ok in /work/answer.sh.
	does string
	// provider, if set, is the fault that every request after the call meets.
	provider string
	// passing lists the faults that a first request meets, in order. The models then have their default retries.
	passing []string
	// trouble, if set, strikes once all subjects have made their call, or with early before any has started.
	trouble func(engine *troubledEngine, stopBelljar func())
	early   bool
	// only names the one kind of task in which the ending can come about, if so.
	only string
	// wall is the subject's cap, timeout the check's in seconds, and setUp the check's first step.
	wall, timeout, setUp string

	statuses []traces.Status
	counts   tally.Counting
	score    float64
	reason   string
	// keepsReward says that a Harbor task's trial scores 1 all the same, as it does under Harbor.
	keepsReward bool
	// repeated says that resume runs the trial again.
	repeated bool
}

const solves = "echo 'echo ok' > /work/answer.sh"

var (
	completed, capped, failed = []traces.Status{traces.Completed}, []traces.Status{traces.Capped}, []traces.Status{traces.Failed}
	errored, interrupted      = []traces.Status{traces.Errored}, []traces.Status{traces.Interrupted}
)

// endings says whose fault each way for a trial to end is, and so how the trial counts.
var endings = []ending{
	{name: "subject is right", does: solves, statuses: completed, counts: tally.AsScored, score: 1},
	{name: "subject is wrong", does: "echo 'echo no' > /work/answer.sh", statuses: completed, counts: tally.AsScored},
	// The cap leaves eight subjects the time to make their call on a busy machine.
	{
		name: "subject hangs", does: solves + "; sleep 600", wall: "25s", statuses: capped, counts: tally.AsZero, reason: "wall",
		keepsReward: true,
	},
	{name: "subject runs out of memory", does: solves + "; tail /dev/zero", statuses: capped, counts: tally.AsZero, reason: "memory"},
	{name: "subject kills its client", does: solves + "; kill -9 -1", statuses: failed, counts: tally.AsZero, keepsReward: true},
	{
		name: "subject overflows its context", does: solves, provider: "overflow", statuses: failed, counts: tally.AsZero,
		reason: "context", keepsReward: true,
	},
	{
		name: "subject kills the supervisor", does: solves + "; kill 1; sleep 5", statuses: failed, counts: tally.AsZero,
		reason: "supervisor",
	},
	{
		name: "subject removes what the tests need", does: solves + "; rm /usr/bin/sh", only: "harbor",
		statuses: failed, counts: tally.AsZero, reason: "removed what the tests need",
	},

	{name: "check exits 7 with no reward", does: "echo 'exit 7' > /work/answer.sh", statuses: completed, counts: tally.AsScored},
	{name: "check dies of a signal", does: "echo 'kill -9 -1 $$' > /work/answer.sh", statuses: completed, counts: tally.AsScored},
	{name: "check hangs", does: "echo 'sleep 600' > /work/answer.sh", timeout: "10", statuses: completed, counts: tally.AsScored},
	{name: "check runs out of memory", does: "echo 'tail /dev/zero' > /work/answer.sh", statuses: completed, counts: tally.AsScored},
	{
		name: "check is killed and so is its control", does: "echo 'tail /dev/zero' > /work/answer.sh",
		setUp:    "head -c 70000000 /dev/zero | tail > /dev/null",
		trouble:  func(engine *troubledEngine, _ func()) { engine.starved.Store(true) },
		statuses: errored, counts: tally.Missing, reason: "solution now fails too",
	},

	{
		name: "provider fails and recovers", does: solves + "; test ! -e /work/cut || rm /work/answer.sh",
		passing:  []string{"529", "cut-after-call", "busy-in-stream"},
		statuses: completed, counts: tally.AsScored, score: 1,
	},
	{name: "provider answers 500", does: solves, provider: "500", statuses: errored, counts: tally.Missing},
	{name: "provider breaks off", does: solves, provider: "cut", statuses: errored, counts: tally.Missing},
	{name: "provider stays silent", does: solves, provider: "silence", statuses: errored, counts: tally.Missing},
	{name: "provider sends only pings", does: solves, provider: "pings", statuses: errored, counts: tally.Missing},

	{
		name: "engine starts no container", does: solves, early: true,
		trouble:  func(engine *troubledEngine, _ func()) { engine.refusing.Store(true) },
		statuses: errored, counts: tally.Missing, reason: "did not start", repeated: true,
	},
	{
		name: "engine loses the container", does: solves, trouble: func(engine *troubledEngine, _ func()) { engine.removeAll() },
		statuses: []traces.Status{traces.Errored, traces.Interrupted}, counts: tally.Missing, reason: "lost",
	},
	{
		name: "host stops belljar", does: solves, trouble: func(_ *troubledEngine, stopBelljar func()) { stopBelljar() },
		statuses: interrupted, counts: tally.Missing,
	},
}

func TestEveryEndingHasOneOwner(t *testing.T) {
	for _, variable := range testenv.Environ(t) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	for _, e := range endings {
		t.Run(e.name, func(t *testing.T) { e.check(t) })
	}
}

const ownersStudy = `
version: 1
name: NAME
x-model: &model {price: {input: 1, output: 2, cache_read: 1}, max_output_tokens: 1000, timeout: SILENCE, RETRIES}
arms:
  claude: {client: {kind: claude}, model: {<<: *model, provider: anthropic, name: claude-opus-5-5, base_url: "PROVIDER"}}
  codex: {client: {kind: codex}, model: {<<: *model, provider: openai, name: gpt-5-nano, base_url: "PROVIDER/v1"}}
  shell: {client: {kind: shell}, model: {<<: *model, provider: openai, name: m, base_url: "PROVIDER/v1"}}
  command:
    command: [sh, -c, "exec /.belljar/supervisor agent --gateway=$ANTHROPIC_BASE_URL --model=m --max-tokens=100 --stream"]
    model: {<<: *model, provider: anthropic, name: m, base_url: "PROVIDER"}
tasks:
  plain: {prompt: {text: Go.}, solution: solution, grade: {reward: {check: tests}}}
  harbor: {harbor: harbor, image: {debian: []}}
checks: {tests: {command: [sh, tests.sh], files: checks, timeout: TIMEOUTs, score: exit}}
caps: {wall: WALL}
resources: {memory: 512MiB, root: true}
budget: {usd: 100}
`

// judgeScript runs the subject's script in the shell of the check. Its first step stands for what a real test suite does beforehand.
const judgeScript = "SETUP || exit; . /work/answer.sh > /tmp/said; grep -qx ok /tmp/said"

var ownersFiles = map[string]string{
	"checks/tests.sh":          judgeScript,
	"solution/answer.sh":       "echo ok",
	"harbor/task.toml":         "verifier.timeout_sec = TIMEOUT",
	"harbor/instruction.md":    "Go.",
	"harbor/solution/solve.sh": solves,
	"harbor/tests/test.sh":     "#!/bin/sh\n" + judgeScript + "; echo $((! $?)) > /logs/verifier/reward.txt",
}

func (e ending) check(t *testing.T) {
	engine := &troubledEngine{Runtime: sandboxtest.Engine(t)}
	ctx, stopBelljar := context.WithCancel(t.Context())
	defer stopBelljar()
	options := batch.Options{Out: filepath.Join(t.TempDir(), "run"), Engine: engine, Parallel: 8}
	trials := 8
	if e.only != "" {
		options.Only, trials = []string{e.only}, 4
	}
	strike := func() { e.trouble(engine, stopBelljar) }
	if e.early {
		options.Observe = func(event batch.Event) {
			if event.Total > 0 {
				strike()
			}
		}
	}
	provider := gatewaytest.Start(e.answers(trials, strike))
	defer provider.Close()
	frozen := e.freeze(t, provider.URL)
	_, err := batch.Run(ctx, frozen.Lock, frozen.Source, options)
	require.NoError(t, err)

	results := evaluate(t, options.Out)
	require.Len(t, results.Trials, 8)
	for _, trial := range results.Trials {
		if e.only != "" && trial.Task != e.only {
			continue
		}
		e := e
		if e.keepsReward && trial.Task == "harbor" {
			e.counts, e.score = tally.AsScored, 1
		}
		about := fmt.Sprintf("%s: %s", trial.ID, trial.Reason)
		assert.Contains(t, e.statuses, trial.Status, about)
		assert.Contains(t, trial.Reason, e.reason, about)
		assert.Equal(t, e.counts, trial.Counts, about)
		if counted := trial.Counted["reward"]; e.counts == tally.Missing {
			assert.Nil(t, counted, about)
		} else if assert.NotNil(t, counted, about) {
			assert.Equal(t, e.score, *counted, about)
		}
	}

	options.Engine, options.Observe, options.Parallel = engine.Runtime, nil, 2
	_, err = batch.Resume(t.Context(), options)
	require.NoError(t, err)
	for _, trial := range evaluate(t, options.Out).Trials {
		assert.Equal(t, e.repeated, trial.Attempt > 1, "whether resume repeated %s", trial.ID)
	}
	verified, err := verify.Run(options.Out, verify.Options{})
	require.NoError(t, errors.Join(err, verified.Err()))
}

// answers plays the model: one call, and then the last word or the provider's fault.
func (e ending) answers(trials int, strike func()) gatewaytest.Handler {
	var called atomic.Int64
	struck := make(chan struct{})
	var sends sync.Map // how often each body has come
	return func(w http.ResponseWriter, r gatewaytest.Request) {
		if !strings.Contains(string(r.Body), "/work/answer.sh") {
			count, _ := sends.LoadOrStore(string(r.Body), new(atomic.Int64))
			if n := int(count.(*atomic.Int64).Add(1)); n <= len(e.passing) {
				gatewaytest.Fault(e.passing[n-1])(w, r)
				return
			}
			r.Say(w, protocol.Turn{Shell: []string{e.does}})
			return
		}
		if e.trouble != nil && !e.early {
			if called.Add(1) == int64(trials) {
				strike()
				close(struck)
			}
			<-struck
		}
		if e.provider != "" {
			gatewaytest.Fault(e.provider)(w, r)
			return
		}
		if e.wall != "" { // Codex hands a long command back after 10 s.
			r.Say(w, protocol.Turn{Shell: []string{"sleep 600"}})
			return
		}
		r.Say(w, protocol.Turn{Text: "Done."})
	}
}

func (e ending) freeze(t *testing.T, provider string) *freeze.Frozen {
	dir, silence := t.TempDir(), "600s"
	if e.provider != "" {
		silence = "3s"
	}
	retries := ", retries: 0"
	if e.passing != nil {
		retries = ""
	}
	fill := strings.NewReplacer(", RETRIES", retries,
		"NAME", strings.ReplaceAll(e.name, " ", "-"), "PROVIDER", provider, "SILENCE", silence,
		"WALL", cmp.Or(e.wall, "1h"), "TIMEOUT", cmp.Or(e.timeout, "300"), "SETUP", cmp.Or(e.setUp, "true"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, protocol.FileName), []byte(fill.Replace(ownersStudy)), 0o644))
	for name, text := range ownersFiles {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(fill.Replace(text)+"\n"), 0o644))
	}
	frozen, err := freeze.Freeze(t.Context(), dir, freeze.Options{})
	require.NoError(t, err)
	return frozen
}

func evaluate(t *testing.T, dir string) *scoring.Results {
	run, err := traces.Open(dir)
	require.NoError(t, err)
	defer run.Close()
	results, err := scoring.Evaluate(run)
	require.NoError(t, err)
	return results
}

// troubledEngine is a real engine that can be made to fail.
type troubledEngine struct {
	sandbox.Runtime
	// refusing starts no container, and starved gives each new one too little memory.
	refusing, starved atomic.Bool

	mu      sync.Mutex
	started []sandbox.Container
}

func (e *troubledEngine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	if e.refusing.Load() {
		return nil, io.ErrUnexpectedEOF
	}
	if e.starved.Load() {
		spec.Limits.Memory = 16 << 20
	}
	container, err := e.Runtime.Start(ctx, spec)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil && !strings.Contains(spec.Name, ".control") {
		e.started = append(e.started, container)
	}
	return container, err
}

func (e *troubledEngine) removeAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, container := range e.started {
		_ = container.Remove(context.Background()) // The trials' statuses show whether it worked.
	}
}
