package atif

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

func example(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/trajectory.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func read(t *testing.T, text string) (*traces.Log, []string) {
	t.Helper()
	log, _, err := Read(traces.SessionStarted{Client: Format}, strings.NewReader(text), &spill.Store{})
	if err != nil {
		t.Fatal(err)
	}
	var steps []string
	for _, s := range log.Steps {
		if c := s.Call; c != nil {
			s.Text = spill.TextOf(fmt.Sprintf("%s %s withheld=%t", c.Tool, c.Input.Parse().Get("@ugly").Raw, c.Withheld))
			if c.Result != nil {
				s.Text = spill.TextOf(s.Text.String() + " -> " + c.Result.String())
			}
		}
		steps = append(steps, fmt.Sprintf("%s/%s: %s", s.Agent, s.Kind, s.Text))
	}
	return log, steps
}

func TestReadAndWrite(t *testing.T) {
	want := []string{
		"/prompt: What does the chart show?", "/prompt: [image: chart.png]", "/thinking: Look first.",
		`/call: bash {"command":"ls"} withheld=false -> chart.png`, "/call: delegate {} withheld=false -> It rises.",
		`/call: patch "text" withheld=true`,
		"helper/message: It rises.", `helper/call: look {"at":"chart.png"} withheld=false`, "/message: A rise.", "/notice: Are you sure?",
	}
	log, steps := read(t, example(t))
	if diff := cmp.Diff(want, steps); diff != "" {
		t.Fatal(log.Rejection, diff)
	}
	if log.Calls != 3 || *log.Turns != 3 || *log.Final != "A rise." || *log.USD != 250_000_000 || !log.Steps[3].Call.Command.Is("ls") ||
		*log.Tokens != (traces.Tokens{Input: 60, CacheRead: 40, Output: 9}) {
		t.Fatalf("%+v", log)
	}
	var out bytes.Buffer
	trace := &traces.Trace{Steps: log.Steps, Sessions: []traces.Session{{Started: traces.SessionStarted{Client: Format}}}}
	trace.Status, trace.Tokens = traces.Capped, log.Tokens
	if err := Write(&out, trace, ""); err != nil {
		t.Fatal(err)
	}
	again, steps := read(t, out.String())
	if diff := cmp.Diff(want, steps); diff != "" || again.Failure == "" {
		t.Fatal(again.Rejection, diff)
	}
	const query = `[steps.#.step_id,steps.1.message,steps.1.tool_calls.1.arguments,final_metrics.total_prompt_tokens]|@ugly`
	got := gjson.Get(out.String(), query).Raw
	if got != `[[1,2,3],"",{},100]` {
		t.Fatal(got)
	}
}

func TestVersions(t *testing.T) {
	for minor := range 10 {
		log, _ := read(t, strings.ReplaceAll(example(t), "v1.7", fmt.Sprint("v1.", minor)))
		if (log.Rejection == "") != (minor <= 8) {
			t.Errorf("v1.%d: %q", minor, log.Rejection)
		}
	}
}

func TestInvalidFiles(t *testing.T) {
	for _, c := range [][3]string{
		{"v1.7", "v2.0", "schema_version"},
		{`"agent": {"name": "example", "version": "1"},`, "", "agent"},
		{`"step_id": 3`, `"step_id": 4`, "step 3: its step_id is 4"},
		{`{"trajectory_id": "helper"}`, `{"trajectory_id": "other"}`, `"other" is not among`},
		{`{"trajectory_id": "helper"}`, `{"session_id": "helper"}`, "neither trajectory_id nor"},
		{`"source_call_id": "b"`, `"source_call_id": "z"`, "names no call of this step"},
		{`"message": "", `, "", "step 2: its message"},
		{`"arguments": {}`, `"arguments": "{}"`, "object of arguments"},
		{`"image/png"`, `"audio/wav"`, "step 1: its message"},
		{`"source": "user"`, `"source": "tool"`, "its source"},
		{`"step_id": 1,`, `"step_id": 1, "step_id": 1,`, "duplicate"},
		{"  }]\n}", "", "EOF"},
	} {
		if log, _ := read(t, strings.Replace(example(t), c[0], c[1], 1)); !strings.Contains(log.Rejection, c[2]) {
			t.Errorf("with %q: %q, want %q", c[1], log.Rejection, c[2])
		}
	}
}

func TestAnExportOfALaterVersionIsRejected(t *testing.T) {
	const text = `{"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": [],
		"extra": {"belljar": {"version": 2}}}`
	if log, _ := read(t, text); !strings.Contains(log.Rejection, "use a later belljar") {
		t.Errorf("the rejection is %q", log.Rejection)
	}
}
