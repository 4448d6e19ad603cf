package memory

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/scoring/scoringtest"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/importer"
	"github.com/belljar/belljar/traces/runtest"
)

// A shape writes a run whose one trial has about this many bytes of evidence, and gives its folder.
type shape func(t *testing.T, size int) string

var shapes = map[string]shape{
	"imported-small-calls":   imported(0, 100),
	"imported-large-results": imported(0, 100<<10),
	"imported-large-inputs":  imported(50<<10, 100),
	"small-calls":            recorded(conversation(0, 100, 4)),
	"large-results":          recorded(conversation(0, 100<<10, 4)),
	"large-inputs":           recorded(conversation(20<<10, 100, 4)),
	"long-conversation":      recorded(conversation(0, 2<<10, 0)),
	"kernel-stream":          recorded(kernelStream),
	"large-files":            recorded(largeFiles),
}

var random = rand.New(rand.NewPCG(1, 2))

// sourceCode gives a text of about this size. No two are alike, so the run stores each.
func sourceCode(size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "\tif err := store.Put(\"row %d\", value); err != nil {\n", random.IntN(1e6))
	}
	return text.String()
}

func writeCommand(size int) string {
	return fmt.Sprintf("cat > f%d.go <<'END'\n%sEND", random.IntN(1e6), sourceCode(size))
}

// imported is a log of Claude Code. In each turn the model says and writes texts of one size, and gets a result of another.
func imported(written, result int) shape {
	return func(t *testing.T, size int) string {
		type object = map[string]any
		dir := t.TempDir()
		file, err := os.Create(filepath.Join(dir, "session.jsonl"))
		require.NoError(t, err)
		out := bufio.NewWriter(file)
		event := func(role string, message object) {
			message["role"] = role
			line, err := json.Marshal(object{"type": role, "session_id": "s", "message": message})
			require.NoError(t, err)
			size -= len(line)
			fmt.Fprintf(out, "%s\n", line)
		}
		for i := 0; size > 0; i++ {
			id := fmt.Sprintf("toolu_01Test%08d", i)
			event("assistant", object{"id": fmt.Sprint("m", i), "usage": object{"input_tokens": 4, "output_tokens": 9}, "content": []object{
				{"type": "text", "text": sourceCode(written)},
				{"type": "tool_use", "id": id, "name": "Bash", "input": object{"command": writeCommand(written)}},
			}})
			event("user", object{"content": []object{{"type": "tool_result", "tool_use_id": id, "content": sourceCode(result)}}})
		}
		require.NoError(t, errors.Join(out.Flush(), file.Close()))
		_, err = importer.Import([]string{file.Name()}, importer.Options{Out: filepath.Join(dir, "run")})
		require.NoError(t, errors.Join(err, os.Remove(file.Name())))
		return filepath.Join(dir, "run")
	}
}

const study = `
version: 1
name: memory
client: {kind: shell}
model: {provider: scripted, script: {text: "- turns: [{text: Done.}]"}}
tasks: {work: {prompt: {text: Work.}, oracle: {text: The oracle has this sentence alone.}}}
audit: {forbid: [network, git, install], canaries: [only-the-oracle-holds-this]}
`

// recorded is a run with a lock, so that `verify` audits it.
func recorded(work func(a *runtest.Attempt, size int)) shape {
	return func(t *testing.T, size int) string {
		p, err := scoringtest.Load(t, study)
		require.NoError(t, err)
		lock, source, err := p.Resolve(nil)
		require.NoError(t, err)
		started, err := judge.RunStarted(lock, source, lock.Plan)
		require.NoError(t, err)
		w, err := traces.Create(filepath.Join(t.TempDir(), "run"), started, lock.Bytes(), source)
		require.NoError(t, err)
		setup := lock.Setup(lock.Plan[0].Task, lock.Plan[0].Arm)
		prompt, err := setup.Prompt(source)
		require.NoError(t, err)
		a := runtest.Start(t, w, lock.Plan[0].ID,
			traces.AttemptStarted{Context: judge.RecordedContext(prompt), Caps: judge.RecordedCaps(setup.Caps)})
		a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "shell", HasModel: true, Prompt: a.Put(prompt.User)})
		a.Print(traces.Stdout, `{"type":"started","version":1,"model":"m","session_id":"s"}`+"\n")
		work(a, size)
		a.Turn("Done.")
		a.Finish()
		_, err = judge.EndAttempt(lock, w, traces.Scope{Trial: a.Trial, Attempt: a.Attempt})
		require.NoError(t, err)
		return runtest.Seal(t, w)
	}
}

// conversation makes calls. Each request repeats the latest turns, as after a client has compacted its history, or with 0 all turns.
func conversation(written, result, repeated int) func(*runtest.Attempt, int) {
	return func(a *runtest.Attempt, size int) {
		const perTurn = 4000 // the records and the events of a response
		for size > 0 {
			a.Turn("Next.\n"+sourceCode(written), runtest.Call{Command: writeCommand(written), Result: sourceCode(result)})
			if repeated > 0 {
				a.KeepTurns(repeated)
			}
			size -= perTurn + 4*written + 2*result
			if repeated == 0 {
				size -= len(a.Requests[len(a.Requests)-1])
			}
		}
	}
}

// kernelStream makes calls that each start 20 programs and read 400 files.
func kernelStream(a *runtest.Attempt, size int) {
	var stream strings.Builder
	stream.WriteString(`{"op":"begin","version":1,"pid":1}` + "\n")
	for call, pid := 1, 1; size > 0; call++ {
		command := fmt.Sprint("make part", call)
		a.Turn("Next.", runtest.Call{Command: command, Result: "ok"})
		a.KeepTurns(1)
		pid++
		shell := pid
		fmt.Fprintf(&stream, `{"op":"mark","exchange":%d}`+"\n"+`{"op":"fork","pid":%d,"parent":1}`+"\n"+
			`{"op":"exec","pid":%[2]d,"path":"/usr/bin/bash","argv":["bash","-c",%q]}`+"\n", call, shell, command)
		for i := range 400 {
			name := fmt.Sprintf("/work/src/part%d/internal/store/file%d.c", call, random.IntN(1e6))
			if i%20 == 0 {
				pid++
				fmt.Fprintf(&stream, `{"op":"fork","pid":%d,"parent":%d}`+"\n"+
					`{"op":"exec","pid":%[1]d,"path":"/usr/bin/cc","argv":["cc","-c",%[3]q]}`+"\n", pid, shell, name)
			}
			fmt.Fprintf(&stream, `{"op":"read","pid":%d,"path":%q}`+"\n", pid, name)
		}
		a.Print(traces.Kernel, stream.String())
		size -= stream.Len()
		stream.Reset()
	}
	a.Print(traces.Kernel, `{"op":"end"}`+"\n")
}

// largeFiles leaves one file of half the size, and files of 2 MiB for the rest.
func largeFiles(a *runtest.Attempt, size int) {
	files := traces.Files{Set: "workspace"}
	for next := size / 2; size > 0; size, next = size-cmp.Or(next, 2<<20), 0 {
		files.Files = append(files.Files, a.File(fmt.Sprintf("/work/f%d.go", len(files.Files)), sourceCode(cmp.Or(next, 2<<20))))
	}
	a.Add(files)
}
