package kernel

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

func follow(t testing.TB, kind, stream string) (map[int]string, Account) {
	trace := &traces.Trace{Steps: []traces.Step{
		{Session: 1, Exchange: 1, Call: &traces.Call{Number: 1, ID: "a", Tool: "Bash", Command: spill.TextOf("sleep 9 | cat")}},
		{Session: 1, Exchange: 1, Call: &traces.Call{Number: 2, ID: "b", Tool: "Bash", Command: spill.TextOf("echo 'b'")}},
		{Session: 1, Exchange: 1, Call: &traces.Call{Number: 3, ID: "c", Tool: "Read", Input: spill.JSONOf(`{"file_path": "link"}`)}},
		{Session: 1, Exchange: 3, Kind: traces.StepMessage},
	}}
	causes := map[int]string{}
	session := &traces.Session{Number: 1, Started: traces.SessionStarted{Client: kind}}
	f, err := lookAhead(strings.NewReader(stream), trace, session, changes{})
	if err != nil {
		t.Fatal(err)
	}
	account, err := walk(strings.NewReader(stream), f, func(_ *Account, act Act) {
		switch {
		case act.Own:
			causes[act.Index] = "own"
		case act.Call != nil:
			causes[act.Index] = fmt.Sprint("call ", act.Call.Number)
		default:
			causes[act.Index] = "subject"
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return causes, account
}

func fixture(t testing.TB) string {
	stream, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(stream)
}

func TestEventsAreTiedToTheirCauses(t *testing.T) {
	causes, account := follow(t, "claude", fixture(t))
	want := map[int]string{
		3: "own", 4: "own", 6: "own", 7: "own",
		8: "own", 10: "own", 12: "own", // What the client starts for no call is its own, whatever that does.
		15: "call 2", 17: "call 1", 18: "own",
		19: "call 3", 20: "call 3", // The client's own Read tool is the subject's.
		23: "call 1",  // An orphan is known by its group,
		25: "subject", // or else is in doubt.
		27: "subject", // A tool's child that the client adopts is no helper.
		29: "subject", // A PID that is used again keeps nothing.
	}
	if diff := cmp.Diff(want, causes); diff != "" || len(account.Gaps) > 0 || account.Aliases["/opt/oracle"] != "/srv/oracle" {
		t.Error(diff, account)
	}
	causes, _ = follow(t, "command", fixture(t))
	for index, cause := range causes {
		if cause == "own" {
			t.Errorf("line %d of a command is not the subject's", index)
		}
	}
}

func TestAnyLossIsAGap(t *testing.T) {
	whole := fixture(t)
	streams := []string{
		whole + `{"op":"end"}`,
		strings.Replace(whole, `"version":1`, `"version":2`, 1),
		strings.Replace(whole, `"op":"list"`, `"op":"peek"`, 1),
		strings.Replace(whole, `{"op":"mark","exchange":3}`, `{"op":"lost","reason":"too fast"}`, 1),
		strings.Replace(whole, `"exchange":3`, `"exchange":`+strings.Repeat("[", 1e6)+strings.Repeat("]", 1e6), 1),
		strings.Replace(whole, `"/srv"`, `"`+strings.Repeat("x", maxLine)+`"`, 1),
	}
	for cut := range len(whole) - 1 {
		streams = append(streams, whole[:cut])
	}
	for i, stream := range streams {
		if _, account := follow(t, "claude", stream); len(account.Gaps) == 0 {
			t.Errorf("stream %d counts as complete", i)
		}
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(fixture(f))
	f.Fuzz(func(t *testing.T, stream string) {
		for kind := range profiles {
			if _, account := follow(t, kind, stream); len(account.Gaps) == 0 && strings.Count(stream, "\n") == 0 {
				t.Error("a stream without both its ends counts as complete")
			}
		}
	})
}
