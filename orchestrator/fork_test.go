package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/gateway/ledger"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/modelapi"
	"github.com/belljar/belljar/modelapi/apis"
	"github.com/belljar/belljar/orchestrator/batch"
	"github.com/belljar/belljar/orchestrator/fork"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/catalog"
	"github.com/belljar/belljar/sandbox/memory"
	"github.com/belljar/belljar/scoring/report"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/export/public"
	"github.com/belljar/belljar/viewer"
)

// forkStudy has one trial of a small agent. Its paid model makes four calls in three responses, and then answers "wrong",
// unless it is told "hint" before the last call.
type forkStudy struct {
	*drawStudy
	model string                      // that the agent asks for
	tool  func(command string) string // gives a call's result
}

// newForkStudy runs the trial.
func newForkStudy(t *testing.T, model string) *forkStudy {
	s := prepareForkStudy(t, model, "", "")
	require.Equal(t, traces.Completed, s.dispatch().Status)
	s.requirePaid(4)
	return s
}

func prepareForkStudy(t *testing.T, model, task, rest string) *forkStudy {
	s := &forkStudy{drawStudy: &drawStudy{}, model: "m", tool: func(command string) string { return "ran " + command }}
	s.provider = gatewaytest.Start(func(w http.ResponseWriter, r gatewaytest.Request) {
		turn := protocol.Turn{Text: "wrong", Usage: &protocol.Usage{Input: 10, Output: 50}}
		next := map[int][]string{0: {"one"}, 1: {"two", "three"}, 2: {"other"}, 3: {"four"}}
		turn.Shell = next[len(apis.Match(r.Path).ParseRequest(r.Body).Results)]
		if before, _, _ := strings.Cut(string(r.Body), "ran four"); strings.Contains(before, "hint") && turn.Shell == nil {
			turn.Text = "right"
		}
		r.Say(w, turn)
	})
	t.Cleanup(s.provider.Close)
	t.Setenv("ANTHROPIC_API_KEY", "a-key-for-this-test")
	s.study = newStudy(t, fmt.Sprintf(`
client: {kind: command, command: [app]}
model: {provider: anthropic, name: m, base_url: %q, max_output_tokens: 100, price: {input: 0, output: 20, cache_read: 0}, %s}
tasks: {t: {prompt: {text: Go.}, controls: false, %s}}
arms: {a: {}}
grade: {solved: {match: right}}
budget: {id: draws, usd: 10}
%s`, s.provider.URL, model, task, rest))
	s.define("app", s.agent)
	return s
}

func (s *forkStudy) agent(ctx context.Context, p *memory.Process) int {
	type object = modelapi.Object
	messages := []object{{"role": "user", "content": p.Stdin}}
	for {
		body := modelapi.Encode(object{"model": s.model, "max_tokens": 100, "messages": messages, "tools": []object{{"name": "shell"}}})
		address := p.Getenv("ANTHROPIC_BASE_URL") + "/v1/messages"
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(string(body)))
		response, err := (&http.Transport{DialContext: p.Dial, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return 1
		}
		answer, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			return 1
		}
		var results []object
		for _, use := range gjson.GetBytes(answer, `content.#(type=="tool_use")#`).Array() {
			result := s.tool(use.Get("input.command").Str)
			if ctx.Err() != nil || result == "cut" {
				return hang(ctx, p)
			}
			results = append(results, object{"type": "tool_result", "tool_use_id": use.Get("id").Str, "content": result})
		}
		if results == nil {
			fmt.Fprint(p.Stdout, gjson.GetBytes(answer, "content.0.text").Str)
			return 0
		}
		messages = append(messages,
			object{"role": "assistant", "content": gjson.GetBytes(answer, "content").Value()}, object{"role": "user", "content": results})
	}
}

// fork forks a trial of the study's latest run, which the fork then is.
func (s *forkStudy) fork(trial string, options fork.Options) *batch.Result {
	s.Helper()
	options.Repetitions = max(options.Repetitions, 1)
	plan, err := fork.New(s.open(), trial, options)
	require.NoError(s, err)
	s.options.Out = filepath.Join(s.TempDir(), "fork")
	batchOptions := s.options
	batchOptions.Fork = plan
	var ctx context.Context
	ctx, s.cut = context.WithCancel(s.Context())
	defer s.cut()
	return s.verified(batch.Run(ctx, plan.NewLock, plan.Parent, batchOptions))
}

func TestAPublicCopyOfAForkWithholdsTheOraclesOfOtherTasks(t *testing.T) {
	const oracle = "The oracle of the other task"
	s := prepareForkStudy(t, "", "}, other: {prompt: {text: Go.}, oracle: {text: "+oracle+"}", "")
	s.tool = func(command string) string { return "ran " + command + " and saw " + oracle }
	s.run()
	s.fork("t.a.1", fork.Options{Calls: []int{1}})
	all := s.published()
	require.Contains(t, all, "and saw <private")
	require.False(t, strings.Contains(all, oracle))
}

// requireSpent requires the numbers of requests that the latest run has paid for, and that the provider and the ledger have had in all.
func (s *forkStudy) requireSpent(latest, all int) {
	s.Helper()
	spent, _, err := ledger.SpentBy(s.open())
	require.NoError(s, err)
	book := s.openLedger()
	defer book.Close()
	status, err := book.Status()
	require.NoError(s, err)
	require.Equal(s, fmt.Sprint(latest, all, all), fmt.Sprint(spent.Requests, status.Used.Requests, len(s.provider.Requests())))
}

func (s *forkStudy) steps(trial string) string {
	trace, err := derive.Trace(s.open(), trial, 0)
	require.NoError(s, err)
	var steps []string
	for _, step := range trace.Steps {
		if step.Call != nil {
			steps = append(steps, step.Call.Input.Get("command").Str)
		} else if step.Kind == traces.StepPrompt {
			steps = append(steps, strings.TrimSpace(step.Text.String()))
		}
	}
	return strings.Join(steps, " ")
}

func TestAForkPaysOnlyForWhatFollowsItsCallAndShowsWhenAHintStillHelps(t *testing.T) {
	s := newForkStudy(t, "")
	parent := s.open()
	result := s.fork("t.a.1", fork.Options{Calls: []int{4, 1, 2}, Repetitions: 2, Say: "hint"})
	require.Equal(t, "1 1 0 1 1 0", scores(result, "solved"))
	s.requireSpent(2*(3+3+1), 4+14)
	require.Equal(t, "Go. one hint two three four", s.steps("t.a.1"))
	require.Equal(t, "Go. one two hint other four", s.steps("t.a.3"), "the call that followed in the same response is not made")
	require.Equal(t, "Go. one two three four hint", s.steps("t.a.5"))
	last := result.Trials[2]
	require.Equal(t, []money.USD{4 * drawCost, 3 * drawCost}, []money.USD{*last.USD, last.Forked.InheritedUSD})
	for _, request := range s.provider.Requests()[4:] {
		require.Equal(t, 1, strings.Count(string(request.Body), `{"content":"hint","role":"user"}`))
	}

	text, err := report.Render(s.open(), report.JSON)
	require.NoError(t, err)
	require.Equal(t, parent.Seal(), gjson.GetBytes(text, "fork.seal").Str)
	require.Equal(t, "[[1,2,1,0.006],[2,2,1,0.006],[4,2,0,0.002]]", gjson.GetBytes(text, "by_call.#.[call,trials,mean,usd]|@ugly").Raw)
	require.Equal(t, "[]", gjson.GetBytes(text, "deviations").Raw)
	for _, format := range []report.Format{report.Brief, report.Markdown, report.HTML} {
		text, err := report.Render(s.open(), format)
		require.NoError(t, err)
		require.Contains(t, string(text), "solved by call")
		require.Contains(t, string(text), "0.014")
	}

	page := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/run-2/parent/t.a.3.html", nil)
	viewer.New(parent, s.open()).ServeHTTP(page, request)
	require.Contains(t, page.Body.String(), "t.a.3 (fork at call 2)")
	require.Equal(t, 3, strings.Count(page.Body.String(), `class="same"`))

	// A fork of a fork keeps the messages up to its call.
	require.Equal(t, "1", scores(s.fork("t.a.3", fork.Options{Calls: []int{3}}), "solved"))
	s.requireSpent(2, 20)
	require.Equal(t, "Go. one two hint other four", s.steps("t.a.1"))
}

func TestAForkRepeatsTheRepliesAndDownloadsBeforeItsCall(t *testing.T) {
	var downloads atomic.Int64
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { downloads.Add(1) }))
	defer host.Close()
	s := prepareForkStudy(t, "", "replies: [{text: Again.}]", "network: {allow: news.example, mirrors: {news.example: '"+host.URL+"'}}")
	s.define("app", func(ctx context.Context, p *memory.Process) int {
		s.tool = func(command string) string { return fmt.Sprint(download(ctx, p, "http://news.example/"+command)) }
		return s.agent(ctx, p)
	})
	require.Equal(t, 8, *s.dispatch().Calls)
	trial := s.fork("t.a.1", fork.Options{Calls: []int{5}, Say: "hint"}).Trials[0]
	require.Equal(t, "Go. one two three four Go.\n\nAgain. one hint two three four", s.steps("t.a.1"))
	require.Equal(t, []any{traces.Completed, 8, int64(8 + 3)}, []any{trial.Status, trial.Network.Live["news.example"], downloads.Load()})
	s.requireSpent(3, 11)
}

func TestAForkThatIsCutResumesWithoutItsParent(t *testing.T) {
	s := newForkStudy(t, "")
	whole := s.tool
	s.tool = func(command string) string {
		if command == "four" {
			s.cut()
			return "cut"
		}
		return whole(command)
	}
	require.Equal(t, "interrupted interrupted", statuses(s.fork("t.a.1", fork.Options{Calls: []int{1}, Repetitions: 2, Say: "hint"})))
	s.requireSpent(2, 6)
	s.tool = whole
	require.Equal(t, "1 1", scores(s.resume(), "solved"))
	s.requireSpent(6, 10)
}

func TestAForkWhoseReplayDiffersPaysNothing(t *testing.T) {
	s := newForkStudy(t, "retries: 0")
	s.tool = func(command string) string { return "ran " + strings.ReplaceAll(command, "two", "another way") }
	result := s.fork("t.a.1", fork.Options{Calls: []int{0, 1, 2, 4}})
	require.Equal(t, "completed completed errored errored", statuses(result))
	require.Equal(t, "it cannot be forked at call 2, as its replay differs from t.a.1 in the result of call 2", result.Trials[2].Reason)
	s.requireSpent(4+3, 11)
	s.resume()
	s.requireSpent(4+3, 11)
}

func TestAForkGoesOnWithAnotherModelAtItsOwnPrice(t *testing.T) {
	s := newForkStudy(t, "")
	s.model = "dear"
	price := &catalog.Price{Output: 200 * money.Dollar, Uncached: true}
	result := s.fork("t.a.1", fork.Options{Calls: []int{3}, Model: "dear", Price: price})
	require.Equal(t, "completed", statuses(result))
	require.Equal(t, 2*drawCost+2*10*drawCost, *result.Trials[0].USD)
	s.requireSpent(2, 6)
	require.Equal(t, "dear", gjson.GetBytes(s.provider.Requests()[5].Body, "model").Str)

	published := t.TempDir()
	_, err := public.Export(s.open(), published, public.Options{})
	require.NoError(t, err)
	verified, err := judge.Verify(published, "")
	require.NoError(t, err)
	require.NoError(t, verified.Err())
}

func TestAForkThatClaimsAnotherCallDoesNotVerify(t *testing.T) {
	s := newForkStudy(t, "")
	s.fork("t.a.1", fork.Options{Calls: []int{3}})
	run, dir := s.open(), t.TempDir()
	lock, err := protocol.LockOf(run)
	require.NoError(t, err)
	run.Started.Fork.Points[0].Call = 1
	writer, err := traces.Create(dir, run.Started, lock.Bytes(), run)
	require.NoError(t, err)
	require.NoError(t, writer.MergeToJudge(run))
	for attempt := range 2 {
		_, err := judge.EndAttempt(lock, writer, traces.Scope{Trial: "t.a.1", Attempt: attempt + 1})
		require.NoError(t, err)
	}
	_, err = writer.Seal()
	require.NoError(t, errors.Join(err, writer.Close()))
	verified, err := judge.Verify(dir, "")
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(verified.Problems), "is said to go on from call 1, and its copy of the parent ends at call 3")
}

func TestAForkThatCannotMeanAnythingIsRefused(t *testing.T) {
	s := newForkStudy(t, "")
	for want, options := range map[string]fork.Options{
		"has no call 5: give a number from 0, its start, to 4": {Calls: []int{1, 5}},
		"has no call -1":        {Calls: []int{-1}},
		"call 0 is the start":   {Calls: []int{0}, Say: "hint"},
		"the trial's own model": {Calls: []int{1}, Model: "m"},
		"give its price":        {Calls: []int{1}, Model: "unknown"},
		"has no cache_read":     {Calls: []int{1}, Model: "unknown", Price: &catalog.Price{Input: 1}},
	} {
		_, err := fork.New(s.open(), "t.a.1", options)
		require.ErrorContains(t, err, want)
	}
}

// withoutInput is a source that lacks one input, as a bundle lacks a private one.
type withoutInput struct {
	protocol.Source
	sha256 string
}

func (w withoutInput) Open(sha256 string) (io.ReadCloser, error) {
	if sha256 == w.sha256 {
		return nil, fs.ErrNotExist
	}
	return w.Source.Open(sha256)
}

func TestARunWithoutItsPrivateInputsIsNotForked(t *testing.T) {
	s := prepareForkStudy(t, "", "oracle: {text: the private answer}", "")
	s.options.Engine = s.engine
	_, err := batch.Run(t.Context(), s.Lock, withoutInput{s.Source, s.Lock.Setup("t", "a").Oracle.SHA256}, s.options)
	require.NoError(t, err)
	_, err = fork.New(s.open(), "t.a.1", fork.Options{Calls: []int{1}, Repetitions: 1})
	require.ErrorContains(t, err, "lacks private inputs")
}
