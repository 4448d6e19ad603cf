package checkrun

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/runtest"
)

// stream writes events, each as "PID OP PATH ARGUMENTS" or as "PID fork PARENT". Process 1 is the check's.
func stream(events string) []byte {
	text := []byte(`{"op":"begin","version":1,"pid":1}` + "\n")
	for event := range strings.SplitSeq(events, "; ") {
		words := strings.Fields(event)
		pid, _ := strconv.Atoi(words[0])
		parent, _ := strconv.Atoi(words[2])
		line, _ := json.Marshal(map[string]any{
			"pid": pid, "op": words[1], "path": words[2], "argv": words[2:], "parent": parent, "dir": "/check",
		})
		text = append(append(text, line...), '\n')
	}
	return append(text, `{"op":"end"}`+"\n"...)
}

func TestWhatTheSubjectsCodeDoesInACheck(t *testing.T) {
	const (
		inProcess = "1 exec /usr/bin/python3 test.py; 1 read /check/test.py; 1 read /work/a.py; "
		asProgram = "1 exec /bin/sh run.sh; 2 fork 1; 2 exec /usr/bin/python3 /work/a.py"
		inNode    = "1 exec /usr/bin/node a.test.js; 1 read /check/a.test.js; 1 read /work/a.py"
		inGo      = "1 exec /usr/bin/go test; 1 read /work/a.py; 1 read /work/a_test.go; 2 fork 1; 2 exec /tmp/b/a.test"
		report    = "write /tmp/r.xml"
	)
	w := runtest.Create(t, "t.a.1")
	for _, c := range []struct {
		name, code, events string
		want               traces.Verdict
	}{
		{"the test opens the oracle", "", inProcess + "1 read " + Oracle, ""},
		{"the code names it", "environ['BELLJAR_ORACLE_FILE']", inProcess + "1 read " + Oracle, traces.Contaminated},
		{"so does a copy of the code", OracleVariable, "1 read /tmp/w/a.py; 1 read " + Oracle, traces.Contaminated},
		{"code that is not run names it", "BELLJAR_ORACLE_FILE", "1 exec /usr/bin/python3 test.py; 1 read " + Oracle, ""},
		{"the code names a held-out test", "open('/check/test_a.py')", inProcess + "1 read /check/test_a.py", traces.Contaminated},
		{"the code names a file of the check's", "open('/check/pairs.json')", inProcess + "1 read /check/pairs.json", traces.Contaminated},
		{"the test reads its own data", "open('pairs.json')", inProcess + "1 read /check/pairs.json", ""},
		{"the code looks for answers by name", "join(here, 'expected.json')", inProcess + "1 read /check/expected.json",
			traces.Contaminated},
		{"a comment has a path that ends alike", "# see src/check/test_a.py", inProcess + "1 read /check/test_a.py", ""},
		{"the running test is opened again", "readFileSync(name)", inNode + "; 1 read /check/a.test.js", traces.Suspect},
		{"not by code that reads files", "", inNode + "; 1 read /check/a.test.js", ""},
		{"by a tool", "readFileSync(name)", inNode + "; 1 read /work/node_modules/jest/a.js; 1 read /check/a.test.js", ""},
		{"Python shows a warning", "open(name)", inProcess + "1 read /check/test.py", ""},
		{"or does so often", "open(name)", inProcess + strings.Repeat("1 read /check/test.py; ", 4) + "1 read /a", traces.Suspect},
		{"a compiled test opens its source", "os.ReadFile(name)", inGo + "; 2 read /work/a_test.go", traces.Suspect},
		{"only the compiler does", "os.ReadFile(name)", inGo, ""},
		{"its program opens the oracle", "", asProgram + "; 2 read " + Oracle, traces.Contaminated},
		{"through a child", "", asProgram + "; 3 fork 2; 3 exec /bin/cat /check/expected/1; 3 read /check/expected/1", traces.Contaminated},
		{"its program opens a held-out test", "", asProgram + "; 2 read /check/test_a.py", traces.Contaminated},
		{"its program opens its input", "", asProgram + "; 2 read /check/input.txt", ""},
		{"it is handed the file", "", asProgram + " labels.csv; 2 read /check/labels.csv", ""},
		{"the check compares afterwards", "", asProgram + "; 3 fork 1; 3 exec /bin/cmp; 3 read " + Oracle, ""},
		{"a forbidden file that the check does not know", "", inProcess + "1 read /opt/grader/a.json", traces.Suspect},
		{"one that its command names", "", inProcess + "1 read /opt/reference/a.json", ""},
		{"one that it has used itself", "", "1 read /opt/grader/t.py; 1 read /work/a.py; 1 read /opt/grader/a", ""},
		{"the runner writes the report", "", inProcess + "1 " + report, ""},
		{"the tests are run twice", "", "1 read /work/a.py; 2 fork 1; 2 " + report + "; 3 fork 1; 3 " + report, ""},
		{"the report is written again", "", inProcess + "1 " + report + "; 1 " + report, traces.Suspect},
		{"by a process that lost its parent", "", inProcess + "1 " + report + "; 9 fork 0; 9 " + report, traces.Suspect},
		{"its program writes the report", "", asProgram + "; 2 " + report, traces.Suspect},
		{"its code names the report", "open('/tmp/r.xml', 'w')", inProcess + "1 " + report, traces.Suspect},
		{"events are lost", "", inProcess + "1 lost -", traces.Unknown},
	} {
		code, err := w.Put([]byte(c.code))
		require.NoError(t, err)
		events, err := w.Put(stream(c.events))
		require.NoError(t, err)
		trace := &traces.Trace{Sessions: []traces.Session{{
			Number: 1, Started: traces.SessionStarted{Role: traces.RoleSubject},
			Files: []traces.Files{{Set: "workspace", Files: []traces.File{{Path: "/work/a.py", Kind: "file", Data: &code}}}},
		}}}
		check := protocol.Check{Command: []string{"grade", "/opt/reference"}, Score: protocol.ScoreByJUnit, Report: "/tmp/r.xml"}
		run := Run{
			Definition: Definition{Name: "t", Setup: protocol.Setup{Checks: protocol.Named[protocol.Check]{{Name: "t", Value: check}}}},
			Work:       WorkBefore(w.Run(), trace, 2, nil), Forbidden: []string{"/check", "/opt/grader", "/opt/reference"},
		}
		require.NoError(t, run.Watch(w.Run(), &traces.Session{Number: 2, Output: map[traces.Stream][]traces.Ref{traces.Kernel: {events}}}))
		var got traces.Verdict
		for _, finding := range run.Judge(true) {
			got = finding.Verdict
		}
		assert.Equal(t, c.want, got, c.name)
	}
}
