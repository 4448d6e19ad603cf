package derive_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/traces/runtest"
)

type (
	attempt = *runtest.Attempt
	call    = runtest.Call
)

func agent(a attempt, answer string) {
	a.Agent(traces.RoleSubject, "", "Go.")
	a.Turn("Looking.", call{Command: "ls", Result: "x"}, call{Command: "pwd", Result: "/work"})
	a.Turn(answer)
	a.Finish()
}

func inFile(file func(attempt) []traces.File) func(attempt) {
	return func(a attempt) {
		agent(a, "Written.")
		a.Add(traces.Files{Set: "workspace", Files: file(a)})
	}
}

func structured(output string) func(attempt) {
	return func(a attempt) {
		a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "command", Schema: a.Put(`{"type":"object","required":["n"]}`)})
		a.Print(traces.Stdout, output)
		a.Exit(0)
	}
}

func TestOutcomes(t *testing.T) {
	subject := traces.SessionStarted{Role: traces.RoleSubject, Client: "command"}
	garbled := func(ended traces.SessionEnded) func(attempt) {
		return func(a attempt) {
			a.Agent(traces.RoleSubject, "", "Go.")
			a.Print(traces.Stdout, `{"type":"surprise"}`+"\n")
			a.Add(ended)
		}
	}
	for _, c := range []struct {
		name, file string
		record     func(attempt)
		want       string // status, calls, turns, words, usd
	}{
		{"850 words", "", func(a attempt) { agent(a, strings.Repeat("w\r\n", 850)) }, "completed 2 2 850 0.0200"},
		{"851 words", "", func(a attempt) { agent(a, strings.Repeat("w\u00a0", 851)) }, "capped (words) 2 2 851 0.0200"},
		{"851 characters of Chinese", "", func(a attempt) { agent(a, strings.Repeat("字，", 851)) }, "capped (words) 2 2 851 0.0200"},
		{"a command", "", func(a attempt) { a.Command("\ufeff one \xff") }, "completed 0 0 2 0"},
		{"an exit code", "", func(a attempt) { a.Begin(subject); a.Exit(3) }, "failed 0 0 0 0"},
		{"a signal", "", func(a attempt) { a.Begin(subject); a.Add(traces.SessionEnded{Signal: "SIGSEGV"}) }, "failed 0 0 0 0"},
		{"a withheld call is no call, and its turn no answer", "", func(a attempt) {
			a.Agent(traces.RoleSubject, "", "Go.")
			a.Turn("Two more.", call{Command: "ls"}, call{Command: "rm x", Withheld: true})
			a.Finish()
		}, "capped (calls) 1 1 0 0.0100"},
		{
			"rejected, and no failure, before the model has had a say", "", garbled(traces.SessionEnded{ExitCode: new(1)}),
			"rejected 0 0 0 0",
		},
		{"rejected on exit 0", "", garbled(traces.SessionEnded{ExitCode: new(0)}), "rejected 0 0 0 0"},
		{"capped before rejected", "", garbled(traces.SessionEnded{Cut: true, Cap: traces.CapWall}), "capped (wall) 0 0 0 0"},
		{"errored before capped", "", garbled(traces.SessionEnded{Cap: traces.CapWall, Status: traces.Errored}), "errored 0 0 0 0"},
		{"interrupted before errored", "", func(a attempt) {
			garbled(traces.SessionEnded{Status: traces.Errored})(a)
			a.Add(traces.Fault{Status: traces.Interrupted})
		}, "interrupted 0 0 0 0"},
		{"a client that lingers", "", func(a attempt) {
			a.Agent(traces.RoleSubject, "", "Go.")
			a.Turn("Done now.")
			a.Print(traces.Stdout, `{"type":"ended","answer":"a forged, longer answer"}`+"\n")
			a.Add(traces.SessionEnded{Cut: true})
		}, "completed 0 1 2 0.0100"},
		{"a crash keeps the reservation", "", func(a attempt) {
			a.Agent(traces.RoleSubject, "", "Go.")
			a.Turn("Looking.", call{Command: "ls"})
			a.Request()
		}, "interrupted 1 1 0 1.0100"},
		{"no container", "", func(a attempt) { a.Add(traces.Fault{Status: traces.Errored}) }, "errored - - - -"},
		{"nothing at all", "", func(attempt) {}, "interrupted - - - -"},
		{"resumes add up, and a reviewer adds only its cost", "", func(a attempt) {
			agent(a, "First.")
			a.Agent(traces.RoleReviewer, "", "Review.")
			a.Turn("Reading.", call{Command: "ls"}, call{Command: "ls", Withheld: true})
			a.Exit(1)
			agent(a, "The second answer.")
		}, "completed 4 4 3 0.0500"},
		{
			"an answer file", "answer.md", inFile(func(a attempt) []traces.File {
				return []traces.File{a.File("/work/answer.md", "a b c d")}
			}), "completed 2 2 4 0.0200",
		},
		{"no answer file", "answer.md", inFile(func(attempt) []traces.File { return nil }), "failed 2 2 0 0.0200"},
		{"an answer that is a link", "answer.md", inFile(func(attempt) []traces.File {
			return []traces.File{{Path: "/work/answer.md", Kind: "link", Target: "/etc/passwd"}}
		}), "failed 2 2 0 0.0200"},
		{"an answer too large to keep", "answer.md", inFile(func(attempt) []traces.File {
			return []traces.File{{Path: "/work/answer.md", Kind: "file", Size: 1 << 40, Omitted: "too large"}}
		}), "capped (output) 2 2 - 0.0200"},
		{"the schema is met", "", structured(`{"n": 1}`), "completed 0 0 2 0"},
		{"the schema is missed", "", structured(`{"m": 1}`), "failed 0 0 2 0"},
		{"no JSON", "", structured(`done`), "failed 0 0 1 0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			a := runtest.Start(t, runtest.Create(t, "t.a.1"), "t.a.1", traces.AttemptStarted{
				AnswerFile: c.file, Caps: traces.Caps{Words: new(850)},
			})
			c.record(a)
			trial := a.End().Trial
			got := strings.Join([]string{
				format.Status(trial), format.Count(trial.Calls), format.Count(trial.Turns), format.Count(trial.Words),
				format.USD(trial.USD),
			}, " ")
			if got != c.want {
				t.Errorf("got %s (%s), want %s", got, trial.Reason, c.want)
			}
		})
	}
}

func TestWitnessesAreMergedByCall(t *testing.T) {
	w := runtest.Create(t, "t.a.1")
	first := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	first.Add(traces.Fault{Status: traces.Errored})
	first.End()
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Agent(traces.RoleSubject, "Be brief.", "Go.")
	for i := range 3 {
		a.Turn("", call{Command: fmt.Sprint("cat ", i), Result: fmt.Sprint(`"text" ]} `, i)})
	}
	a.Print(traces.Stdout, `{"type":"call","id":"x","tool":"shell","input":{"command":"forged"}}`+"\n"+
		`{"type":"result","id":"x","output":"","is_error":true}`+"\n")
	a.Turn("Done.")
	a.Finish()
	trace := a.End()
	var got []string
	for _, step := range trace.Steps {
		if c := step.Call; c != nil {
			// The wire gives no is_error here and the log does, which shows where the result came from.
			got = append(got, fmt.Sprintf("%d %s %s wire=%t log=%t flag=%t", c.Number, c.Command, c.Result, c.OnWire, c.InLog,
				c.IsError != nil))
		} else if !step.Text.IsZero() {
			got = append(got, fmt.Sprint(step.Kind, " ", step.Turn, " ", step.Text))
		}
	}
	want := `system 0 Be brief.
prompt 0 Go.
1 cat 0 "text" ]} 0 wire=true log=true flag=false
2 cat 1 "text" ]} 1 wire=true log=true flag=false
3 cat 2 "text" ]} 2 wire=true log=true flag=false
0 forged  wire=false log=true flag=true
message 4 Done.`
	if strings.Join(got, "\n") != want || *trace.Calls != 3 || *trace.FirstTurnInputTokens != 100 || trace.Tokens.Input != 1000 ||
		trace.Attempt != 2 {
		t.Errorf("got %+v with\n%s", trace.Trial, strings.Join(got, "\n"))
	}
	if earlier, err := derive.Recorded(w.Run(), "t.a.1", 1); err != nil || earlier.Status != traces.Errored {
		t.Errorf("the first attempt: %+v, %v", earlier, err)
	}
}

func TestAnAnswerTooLongToGradeIsCapped(t *testing.T) {
	for size, want := range map[int]string{8 << 20: "completed", 8<<20 + 1: "capped (output)"} {
		a := runtest.Start(t, runtest.Create(t, "t.a.1"), "t.a.1", traces.AttemptStarted{AnswerGraded: true})
		a.Command(strings.Repeat("x", size))
		if got := format.Status(a.End().Trial); got != want {
			t.Errorf("%d bytes: %s, want %s", size, got, want)
		}
	}
}

func TestALargeAnswerIsCountedInBoundedMemory(t *testing.T) {
	testenv.Slow(t)
	a := runtest.Start(t, runtest.Create(t, "t.a.1"), "t.a.1", traces.AttemptStarted{})
	a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "command"})
	piece := *a.Put(strings.Repeat("seven.. ", 1<<16))
	for range 128 {
		a.Add(traces.Output{Stream: traces.Stdout, Data: piece})
	}
	a.Exit(0)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	trace := a.End()
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); held > 16<<20 || *trace.Words != 128<<16 || *trace.Bytes != 64<<20 ||
		!trace.AnswerCut {
		t.Errorf("holds %d bytes for %d words in %d bytes", held, *trace.Words, *trace.Bytes)
	}
}

func TestAWithheldCallComesBeforeTheClientsComplaint(t *testing.T) {
	a := runtest.Start(t, runtest.Create(t, "t.a.1"), "t.a.1", traces.AttemptStarted{})
	a.Agent(traces.RoleSubject, "", "Go.")
	a.Turn("", call{Command: "ls"})
	a.Turn("", call{Command: "rm", Withheld: true})
	a.Print(traces.Stdout, `{"type":"complaint"}`+"\n")
	var got []string
	for _, step := range a.End().Steps {
		if step.Call != nil || step.Kind == traces.StepNotice {
			got = append(got, format.StepTitle(step))
		}
	}
	if order := strings.Join(got, ", "); order != "Call 1, Withheld call, Notice" {
		t.Error(order)
	}
}
