package runtest

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/money"
	_ "github.com/belljar/belljar/modelapi/apis" // registers the APIs of the exchanges that are recorded here
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// Plan reads trial ids of the form TASK.ARM.N.
func Plan(ids ...string) (plan []traces.Planned) {
	for _, id := range ids {
		parts := strings.Split(id, ".")
		repetition, _ := strconv.Atoi(parts[2])
		plan = append(plan, traces.Planned{ID: id, Task: parts[0], Arm: parts[1], Repetition: repetition})
	}
	return plan
}

// Create starts a scripted run of these trials in a new folder.
func Create(t testing.TB, ids ...string) *traces.Writer {
	t.Helper()
	started := traces.RunStarted{Name: "test", Plan: Plan(ids...), Scripted: true}
	w, err := traces.Create(filepath.Join(t.TempDir(), "run"), started, nil, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

// Seal seals and closes a run, and gives its folder.
func Seal(t testing.TB, w *traces.Writer) string {
	t.Helper()
	_, err := w.Seal()
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return w.Run().Dir()
}

// Open opens a run until the test ends.
func Open(t testing.TB, dir string) *traces.Run {
	t.Helper()
	run, err := traces.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = run.Close() })
	return run
}

// Attempt records one attempt.
type Attempt struct {
	traces.Scope
	// Requests holds the bytes of each request so far.
	Requests [][]byte

	t        testing.TB
	w        *traces.Writer
	messages []json.RawMessage
	turn     int
	final    string
}

// Start begins a trial's next attempt.
func Start(t testing.TB, w *traces.Writer, id string, started traces.AttemptStarted) *Attempt {
	a := &Attempt{t: t, w: w, Scope: traces.Scope{Trial: id, Attempt: w.Run().Attempts(id) + 1}}
	started.Scripted = w.Run().Started.Scripted
	a.Add(started)
	return a
}

// Add appends a record to the current session.
func (a *Attempt) Add(payload traces.Payload) { require.NoError(a.t, a.w.Append(a.Scope, payload)) }

// Put stores a text.
func (a *Attempt) Put(text string) *traces.Ref {
	ref, err := a.w.Put([]byte(text))
	require.NoError(a.t, err)
	return &ref
}

// File is a regular file with this text.
func (a *Attempt) File(path, text string) traces.File {
	return traces.File{Path: path, Kind: "file", Size: int64(len(text)), Data: a.Put(text)}
}

// Print adds to a stream.
func (a *Attempt) Print(name traces.Stream, text string) {
	stream := a.w.Stream(a.Scope, name)
	_, err := io.WriteString(stream, text)
	require.NoError(a.t, err)
	require.NoError(a.t, stream.Close())
}

// Begin starts the next session.
func (a *Attempt) Begin(started traces.SessionStarted) {
	a.Session++
	a.Add(started)
}

// Exit ends the session with an exit code.
func (a *Attempt) Exit(code int) { a.Add(traces.SessionEnded{ExitCode: &code, ElapsedMS: 100}) }

// Command is a whole session of a command that prints a text.
func (a *Attempt) Command(output string) {
	a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "command", Argv: []string{"cat"}})
	a.Print(traces.Stdout, output)
	a.Exit(0)
}

type object = map[string]any

func encode(value any) []byte {
	text, _ := json.Marshal(value) // only maps, lists and strings come here
	return text
}

// Agent starts a session of the built-in agent.
func (a *Attempt) Agent(role traces.Role, system, prompt string) {
	a.Begin(traces.SessionStarted{Role: role, Client: "shell", HasModel: true, System: a.Put(system), Prompt: a.Put(prompt)})
	a.messages, a.turn = []json.RawMessage{encode(object{"role": "user", "content": prompt})}, 0
	a.Print(traces.Stdout, `{"type":"started","version":1,"model":"m","session_id":"3f2b8c1e-7a4d-4e0b-9c55-0d6e1f2a3b4c"}`+"\n")
}

// Call is a use of the shell tool.
type Call struct {
	Command, Result string
	Withheld        bool
}

// Request records the next request, of which no response is recorded yet.
func (a *Attempt) Request() int {
	body := slices.Concat([]byte(`{"model":"m","messages":`), encode(a.messages),
		fmt.Appendf(nil, `,"metadata":{"n":%d}}`, len(a.Requests)))
	a.Requests = append(a.Requests, body)
	sent, err := a.w.PutRequest(a.Scope, body)
	require.NoError(a.t, err)
	a.Add(traces.Request{
		Exchange: len(a.Requests), Method: "POST", Path: "/v1/messages", Sent: sent, Forwarded: &sent,
		Reserved: money.Dollar, Reservation: 1,
	})
	return len(a.Requests)
}

// Turn records an exchange that costs a cent, and the agent's account of it. The text streams in
// pieces of a few characters.
func (a *Attempt) Turn(text string, calls ...Call) {
	n := a.Request()
	a.turn, a.final = a.turn+1, text
	var answered, delivered, log strings.Builder
	sent := io.MultiWriter(&answered, &delivered)
	event := func(to io.Writer, kind string, fields object) {
		fields["type"] = kind
		fmt.Fprintf(to, "event: %s\ndata: %s\n\n", kind, encode(fields))
	}
	block := func(to io.Writer, index int, start object, kind, field, text string) {
		event(to, "content_block_start", object{"index": index, "content_block": start})
		for piece := range slices.Chunk([]rune(text), max(7, len(text)/20)) {
			event(to, "content_block_delta", object{"index": index, "delta": object{"type": kind, field: string(piece)}})
		}
		event(to, "content_block_stop", object{"index": index})
	}
	event(sent, "message_start", object{
		"message": object{"role": "assistant", "usage": object{"input_tokens": 100 * n, "output_tokens": 1}},
	})
	block(sent, 0, object{"type": "text", "text": ""}, "text_delta", "text", text)
	fmt.Fprintf(&log, "%s\n", encode(object{"type": "turn", "turn": a.turn, "text": text}))
	response := traces.Response{Exchange: n, Status: 200, Charged: new(money.Dollar / 100)}
	uses, results := []object{{"type": "text", "text": text}}, []object{}
	for i, call := range calls {
		id, input, to := fmt.Sprintf("toolu_01Test%08dx%d", n, i), object{"command": call.Command}, sent
		if call.Withheld {
			to, response.Cap = &answered, traces.CapCalls
		} else {
			uses = append(uses, object{"type": "tool_use", "id": id, "name": "shell", "input": input})
			results = append(results, object{"type": "tool_result", "tool_use_id": id, "content": call.Result})
			fmt.Fprintf(&log, "%s\n%s\n", encode(object{"type": "call", "id": id, "tool": "shell", "input": input}),
				encode(object{"type": "result", "id": id, "output": call.Result, "is_error": false}))
		}
		block(to, i+1, object{"type": "tool_use", "id": id, "name": "shell", "input": object{}}, "input_json_delta", "partial_json",
			string(encode(input)))
	}
	event(sent, "message_delta", object{"delta": object{"stop_reason": "end_turn"}, "usage": object{"output_tokens": 10}})
	event(sent, "message_stop", object{})
	response.Answered, response.Delivered = a.Put(answered.String()), a.Put(delivered.String())
	a.Add(response)
	a.Print(traces.Stdout, log.String())
	a.messages = append(a.messages, encode(object{"role": "assistant", "content": uses}),
		encode(object{"role": "user", "content": results}))
}

// KeepTurns makes the next request repeat only the latest turns.
func (a *Attempt) KeepTurns(turns int) { a.messages = a.messages[max(0, len(a.messages)-2*turns):] }

// Finish ends the agent's session in good order.
func (a *Attempt) Finish() {
	a.Print(traces.Stdout, string(encode(object{"type": "ended", "answer": a.final}))+"\n")
	a.Exit(0)
}

// End derives the attempt and records its end, under the verdict of these findings.
func (a *Attempt) End(findings ...traces.Finding) *traces.Trace {
	trace, err := derive.Trace(a.w.Run(), a.Trial, a.Attempt)
	require.NoError(a.t, err)
	trace.Verdict = traces.Clean
	for _, finding := range findings {
		trace.Verdict, trace.Findings = finding.Verdict, append(trace.Findings, finding)
	}
	a.Session = 0
	a.Add(traces.AttemptEnded{Trial: trace.Trial})
	return trace
}

// Many gives the folder of a sealed run of n trials, in two arms, each with one call in two turns.
func Many(t testing.TB, n int) string {
	var ids []string
	for i := range n {
		ids = append(ids, fmt.Sprintf("task-%d.%s.%d", i/10, []string{"baseline", "candidate"}[i%2], i%10/2+1))
	}
	w := Create(t, ids...)
	for i, id := range ids {
		hash := fmt.Sprintf("%064x", i)
		a := Start(t, w, id, traces.AttemptStarted{Context: traces.Context{
			Inputs: map[string]string{"prompt": hash, "preamble": hash}, ProtocolHash: hash, EffectiveContextHash: hash,
		}})
		a.Agent(traces.RoleSubject, "", id)
		a.Turn("Looking.", Call{Command: "ls", Result: id})
		a.Turn(strings.Repeat("word ", i%20+1))
		a.Finish()
		a.End()
	}
	return Seal(t, w)
}
