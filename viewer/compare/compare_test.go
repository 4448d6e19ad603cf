package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/runtest"
)

func changes(texts []Text) map[string]string {
	found := map[string]string{}
	for _, text := range texts {
		if found[text.Title] = "the same"; text.Diff != nil {
			found[text.Title] = text.Diff.Patch()
		}
	}
	return found
}

func TestWhatWasToldIsWhatWasOnTheWire(t *testing.T) {
	w := runtest.Create(t, "t.a.1", "t.b.1")
	var sides [2]Side
	for i, variant := range [][2]string{{"Be brief.", "high"}, {"Cite the rule.", "low"}} {
		a := runtest.Start(t, w, w.Run().Started.Plan[i].ID, traces.AttemptStarted{})
		a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "command", Prompt: a.Put("Can I renew?")})
		for n, system := range []string{"Classify it.", variant[0]} {
			body := a.Put(fmt.Sprintf(`{"model":"m","instructions":%q,"input":"Can I renew?","reasoning":{"effort":%q},
				"prompt_cache_key":"%d","tools":[{"type":"function","name":"look"}]}`, system, variant[1], i))
			a.Add(traces.Request{Exchange: n + 1, Method: "POST", Path: "/v1/responses", Sent: *body, Forwarded: body})
		}
		a.Exit(0)
		sides[i] = Side{w.Run(), a.End()}
	}
	told, err := WhatWasTold(sides, Sessions(sides)[0].Sessions)
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"System prompt": " Classify it.\n \n-Be brief.\n+Cite the rule.\n", "Prompt": "the same", "Tools": "the same",
	}, changes(told.Texts))
	require.Equal(t, []Setting{{"reasoning.effort", [2]string{"high", "low"}}}, told.Settings)
	require.Equal(t, [2]bool{true, true}, told.OnWire)
}

func traceOf(sessions ...traces.SessionStarted) *traces.Trace {
	trace := &traces.Trace{}
	for i, started := range sessions {
		trace.Sessions = append(trace.Sessions, traces.Session{Number: i + 1, Started: started})
	}
	return trace
}

func addCall(trace *traces.Trace, session int, input, result string) {
	call := &traces.Call{Tool: "tool", Input: spill.JSONOf(input), Result: new(spill.TextOf(result))}
	trace.Steps = append(trace.Steps, traces.Step{Session: session, Kind: traces.StepCall, Call: call})
}

func TestAReviewersCallsAreNotTheSubjects(t *testing.T) {
	subject, evaluator := traces.SessionStarted{Role: traces.RoleSubject}, traces.SessionStarted{Role: traces.RoleEvaluator, Name: "e"}
	plain := traceOf(subject, evaluator)
	reviewed := traceOf(subject, traces.SessionStarted{Role: traces.RoleGate}, traces.SessionStarted{Role: traces.RoleReviewer}, evaluator)
	addCall(plain, 1, `"write"`, "")
	addCall(plain, 1, `"read"`, "")
	addCall(reviewed, 1, `"write"`, "")
	addCall(reviewed, 3, `"read"`, "")
	pairs := Sessions([2]Side{{Trace: plain}, {Trace: reviewed}})
	require.Len(t, pairs, 4)
	require.Equal(t, []CallPair{{Steps: [2]int{0, 0}, Relation: Same}, {Steps: [2]int{1, absent}}}, pairs[0].Calls)
	require.Equal(t, [2]*traces.Session{nil, &reviewed.Sessions[2]}, pairs[2].Sessions)
	require.Equal(t, []CallPair{{Steps: [2]int{absent, 1}}}, pairs[2].Calls)
	require.Equal(t, [2]*traces.Session{&plain.Sessions[1], &reviewed.Sessions[3]}, pairs[3].Sessions)
}

func TestResultsCompareWithoutWhatTheClientMakesAnew(t *testing.T) {
	var sides [2]Side
	for i := range sides {
		trace := traceOf(traces.SessionStarted{Role: traces.RoleSubject, Client: "codex"})
		header := fmt.Sprintf("Chunk ID: c%d\nWall time: 0.%[1]d seconds\n", i)
		addCall(trace, 1, `{"cmd":"serve"}`, fmt.Sprintf("%sProcess running with session ID 70%d\nOutput:\n", header, i))
		addCall(trace, 1, fmt.Sprintf(`{"session_id":70%d}`, i), header+"Output:\nready\n")
		addCall(trace, 1, `{"cmd":"count"}`, fmt.Sprintf("%sOutput:\n%d rows", header, i))
		sides[i].Trace = trace
	}
	calls := Sessions(sides)[0].Calls
	require.Equal(t, []Relation{Same, Same, OtherResult}, []Relation{calls[0].Relation, calls[1].Relation, calls[2].Relation})
	require.Contains(t, calls[2].Results.Patch(), "-0 rows\n+1 rows\n")
}

func TestArms(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"one/guide.md": "Be brief.\n", "two/guide.md": "Be exact.\n", protocol.FileName: `
version: 1
name: arms
client: {kind: claude}
model: {provider: anthropic, name: claude-opus-5-5}
budget: {usd: 1}
tasks: {t: {prompt: {text: x}}}
arms:
  first: {}
  a: {files: one, env: {MODE: fast}}
  b: {files: two, env: {MODE: slow}, model: {effort: low}, instructions: {text: "Test first.\n"}}
`} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	p, err := protocol.Load(dir)
	require.NoError(t, err)
	lock, source, err := p.Resolve(nil)
	require.NoError(t, err)
	setup := Arms(lock, source, "a", "b")
	require.Subset(t, setup.Settings, []Setting{
		{"env.MODE", [2]string{`"fast"`, `"slow"`}}, {"model.effort", [2]string{"", `"low"`}},
	})
	require.Equal(t, map[string]string{"files: guide.md": "-Be brief.\n+Be exact.\n", "instructions": "+Test first.\n"},
		changes(setup.Files))
	require.Empty(t, Arms(lock, source, "b", "b"))
}
