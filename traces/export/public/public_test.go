package public

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/runtest"
	"github.com/belljar/belljar/traces/verify"
)

var (
	host = Host{
		Paths: []string{"/srv/lab", "/tmp", "/work"}, Names: []string{"labuser7", "root", "max", "mark"},
		Secrets: []string{"plain-secret-value"},
	}
	key = "sk-ant-" + strings.Repeat("dummy0", 5)
)

func redact(text string) string {
	r := newRedactor()
	r.addHost(host)
	return string(replace([]byte(text), r.spans([]byte(text), false), tally{}))
}

func TestRules(t *testing.T) {
	for text, want := range map[string]string{
		"/home/one/a and /Users/two.":                     "<home>/a and <home-2>.",
		`"a\n\/home\/one\/b"`:                             `"a\n<home>\/b"`,
		`"{\"p\":\"\\n/home/one\"}"`:                      `"{\"p\":\"\\n<home>\"}"`,
		`"C:\\Users\\new\\x"`:                             `"<home>\\x"`,
		"-I/home/one file:///home/one":                    "-I<home> file://<home>",
		"/srv/lab/x /srv/label":                           "<host-path>/x /srv/label",
		"labuser7 -home-labuser7-p":                       "<user> -home-<user>-p",
		`"\u006cabuser7"`:                                 `"<user>"`,
		"a.b@example.org":                                 "<email>",
		"key=" + key + ".":                                "key=<credential>.",
		"x plain-secret-value":                            "x <credential>",
		"DB_PASSWORD=dummy-value-1 y":                     "DB_PASSWORD=<credential> y",
		`{"api_key": "dummy-value-1"}`:                    `{"api_key": "<credential>"}`,
		"https://me:dummy@example.org/":                   "https://<credential>/",
		`API_KEY = "dummy-value-1"`:                       `API_KEY = "<credential>"`,
		"X-Api-Key: dummy-value-1":                        "X-Api-Key: <credential>",
		"/v1?a=1&api_key=dummy-value-1&b":                 "/v1?a=1&api_key=<credential>&b",
		"aws_secret_access_key = dummy/value+dummy/value": "aws_secret_access_key = <credential>",
		"projects/-Users-one-app":                         "projects/-Users-<user>-app",
		"Done./home/one":                                  "Done.<home>",
		"/workspace/home/one":                             "/workspace<home>",
		`{"max":"by max_1"}`:                              `{"<user>":"by <user>_1"}`,
		"Bearer dummy.token.value.1":                      "Bearer <credential>",
		"-----BEGIN PRIVATE" + " KEY-----\nZHVtbXk=\n-----END PRIVATE KEY-----\nnext": "<credential>\nnext",
		`{"toolu_01AbCdEfGh12345678":"toolu_01AbCdEfGh12345678"}`: strings.ReplaceAll(`{"ID":"ID"}`, "ID",
			"toolu_"+digest([]byte("toolu_01AbCdEfGh12345678"))[:24]),
	} {
		if got := redact(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		"/home/subject/.claude", "/home/claude/.claude/remote/.oauth_token", "./home/page", "/corpus/internal/home/home.go",
		"internal/home/home.go", "https://example.org/home/page", "/work/x /tmp/y root",
		`{"call_id":"x","MAX_TOKENS":12345678,"API_KEY":null}`, "API_KEY=$OTHER_VALUE", "task-list-of-things-to-do-this-week", "mod@v1.2.3",
		"call_count_limit2 msg_queue", "labuser77", `{"max_output_tokens": 1,"op":"mark"}`, "/usr/bin/belljar-mark",
	} {
		if got := redact(text); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestASecretSplitAnywhereInAnyDialect(t *testing.T) {
	const text = "see /home/someone/x now"
	for _, event := range []string{
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"PIECE"}}`,
		`{"type":"response.output_text.delta","output_index":0,"delta":"PIECE"}`,
		`{"choices":[{"index":0,"delta":{"content":"PIECE"}}]}`,
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":2,"function":{"arguments":"PIECE"}}]}}]}`,
	} {
		before, after, _ := strings.Cut("data: "+event+"\r\n\r\n", "PIECE")
		for cut := range len(text) {
			raw := []byte(before + text[:cut] + after + before + text[cut:] + after)
			got := string(replace(raw, newRedactor().responseSpans(raw, false), tally{}))
			if joined := strings.Replace(got, after+before, "", 1); joined != before+"see <home>/x now"+after {
				t.Fatalf("cut at %d: %s", cut, got)
			}
		}
	}
}

func TestASecretSplitInAClientsPartialMessages(t *testing.T) {
	w := runtest.Create(t, "t.a.1")
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "claude", Imported: true})
	for _, message := range [][]string{{"in"}, {"/home/so", "meone/x"}} {
		a.Print(traces.Stdout, `{"type":"stream_event","event":{"type":"message_start"}}`+"\n")
		for _, piece := range message {
			a.Print(traces.Stdout, `{"type":"stream_event",`+
				`"event":{"type":"content_block_delta","index":0,"delta":{"text":"`+piece+`"}}}`+"\n")
		}
	}
	a.Exit(0)
	a.End()
	dir := filepath.Join(t.TempDir(), "public")
	_, err := Export(runtest.Open(t, runtest.Seal(t, w)), dir, Options{})
	require.NoError(t, err)
	if all := everything(t, dir); strings.Contains(all, "meone") || !strings.Contains(all, `{"text":"<home>"}`) {
		t.Error(all)
	}
}

func TestASecretAcrossTwoBlocks(t *testing.T) {
	padding := strings.Repeat(".", blockSize-10)
	got, err := io.ReadAll(newRedactingReader(strings.NewReader(padding+key+padding), newRedactor().spans, false, tally{}))
	if err != nil || string(got) != padding+"<credential>"+padding {
		t.Errorf("%s, %v", bytes.Trim(got, "."), err)
	}
}

func FuzzJSONStaysJSON(f *testing.F) {
	f.Add("C:\\Users\\x\\ \"/home/one\\\" TOKEN=abcdefgh\\ é@example.org " + key + "\\")
	f.Fuzz(func(t *testing.T, text string) {
		inner, _ := json.Marshal(map[string]string{"a": text})
		outer, _ := json.Marshal([]string{text, string(inner)})
		if got := redact(string(outer)); !json.Valid([]byte(got)) {
			t.Errorf("%s became %s", outer, got)
		}
	})
}

const (
	line     = "A second line, which a listing numbers."
	oracle   = "The oracle says that the answer is blue.\n" + line
	opaqueID = "gen-7Hq2Zk9Lm4Xw8Rt1"
	canary   = "tweet-4711"
)

func study(t *testing.T, answer string) *traces.Run {
	source := protocol.Memory{}
	input := func(name, text string, private bool) traces.Input {
		in := source.Add([]byte(text))
		return traces.Input{Name: name, Ref: traces.Ref{SHA256: in.SHA256, Size: in.Size}, Private: private}
	}
	const prompt = "Look in /srv/lab/data."
	started := traces.RunStarted{Name: "study", Plan: runtest.Plan("t.a.1", "t.a.2", "t.a.3"), Inputs: []traces.Input{
		input("tasks.t.prompt", prompt, false), input("tasks.t.oracle", oracle, true), input("audit.canaries.0", canary, true),
	}}
	lock, _ := json.MarshalIndent(map[string]any{"belljar_lock": 1, "prompt": started.Inputs[0].Ref}, "", "  ")
	w, err := traces.Create(filepath.Join(t.TempDir(), "run"), started, lock, source)
	require.NoError(t, err)
	a := runtest.Start(t, w, "t.a.1", traces.AttemptStarted{})
	a.Agent(traces.RoleSubject, "", prompt)
	a.Turn("Reading /home/someone/notes.", runtest.Call{
		Command: "cat /home/someone/notes", Result: "KEY:\n" + key + "\n" + oracle + "\n" + canary + "\n  2\t" + line + "\n" +
			hex.EncodeToString([]byte(canary)),
	})
	a.Turn(answer)
	a.Finish()
	a.Add(traces.Files{Set: "workspace", Files: []traces.File{a.File("/work/labuser7.txt", "plain-secret-value")}})
	a.End(traces.Finding{Rule: "canary", Detail: "in /home/someone/notes", Verdict: traces.Contaminated})
	a = runtest.Start(t, w, "t.a.2", traces.AttemptStarted{})
	a.Begin(traces.SessionStarted{Role: traces.RoleSubject, Client: "command", HasModel: true})
	a.Add(traces.Response{
		Exchange: a.Request(), Status: 200, Answered: a.Put(`{"content":[],"id":"` + opaqueID + `","by_id":{"` + opaqueID + `":1}}`),
	})
	a.Exit(0)
	a.Begin(traces.SessionStarted{Role: traces.RoleEvaluator, Client: "command", Name: "judge"})
	a.Print(traces.Stdout, "expected azure")
	a.Exit(1)
	a.Add(traces.Files{Set: "artifacts", Files: []traces.File{a.File("/logs/judge.txt", "expected azure!")}})
	a.Add(traces.Outcome{Detail: "expected azure"})
	a.End()
	require.NoError(t, w.Append(traces.Scope{}, traces.Note{Text: "Run at Project Kestrel. " + line, By: "labuser7"}))
	return runtest.Open(t, runtest.Seal(t, w))
}

// everything gives all that someone can get out of a run's folder.
func everything(t *testing.T, dir string) string {
	var all strings.Builder
	run := runtest.Open(t, dir)
	for record, err := range run.Records(traces.Filter{}) {
		require.NoError(t, err)
		for _, ref := range record.Refs() {
			text, _ := run.Bytes(ref)
			all.Write(text)
		}
	}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		all.Write(text)
		return err
	}))
	return all.String()
}

func TestTheCopyVerifiesAndHoldsNoSecret(t *testing.T) {
	run, dir := study(t, "It is blue, says /home/someone/notes."), filepath.Join(t.TempDir(), "public")
	options := Options{
		Host: host, Redact: []string{"Kestrel"},
		Patterns: func(string) []*regexp.Regexp { return []*regexp.Regexp{regexp.MustCompile("blue")} },
	}
	result, err := Export(run, dir, options)
	require.NoError(t, err)
	report, err := verify.Run(dir, verify.Options{Seal: result.Seal})
	require.NoError(t, errors.Join(err, report.Err()))
	if report.Origin != run.Seal() || len(report.Withheld) != 2 {
		t.Errorf("%+v", report)
	}
	before, after := everything(t, run.Dir()), everything(t, dir)
	for _, secret := range []string{
		"someone", key, oracle, line, "azure", canary, hex.EncodeToString([]byte(canary)), opaqueID, "labuser7", "/srv/lab",
		"plain-secret-value", "Kestrel", "toolu_01Test", "3f2b8c1e",
	} {
		if !strings.Contains(before, secret) || strings.Contains(after, secret) {
			t.Errorf("%q: in the original %t, in the copy %t", secret, strings.Contains(before, secret), strings.Contains(after, secret))
		}
	}
	public := runtest.Open(t, dir)
	trace, err := derive.Recorded(public, "t.a.1", 0)
	require.NoError(t, err)
	const retained = "It is blue, says <home>/notes."
	if call := trace.Steps[2].Call; *trace.Answer != retained || !call.Command.Is("cat <home>/notes") || !call.InLog ||
		trace.Verdict != traces.Contaminated {
		t.Errorf("answer %q, call %+v", *trace.Answer, call)
	}
	if lock, _ := public.Bytes(*public.Started.Lock); !bytes.Contains(lock, []byte(digest([]byte("Look in <host-path>/data.")))) {
		t.Errorf("the lock does not name the redacted prompt: %s", lock)
	}
	var p page
	path := filepath.Join(dir, "trials", "t.a.1.json")
	text, _ := os.ReadFile(path)
	require.NoError(t, json.Unmarshal(text, &p))
	if *p.Len != int64(len(retained)) || p.Transformation != transformation || p.OriginalSeal != run.Seal() ||
		p.Redactions[0] != (Redaction{"<home>", kindHome, 1}) {
		t.Errorf("%s", text)
	}
	if _, err := run.At(p.OriginalSHA256); err != nil {
		t.Error(err)
	}
	require.NoError(t, os.WriteFile(path, bytes.Replace(text, []byte("blue"), []byte("grey"), 1), 0o600))
	if report, _ := verify.Run(dir, verify.Options{}); report.OK || report.Problems[0].Piece != "trials/t.a.1.json" {
		t.Errorf("an edited page gave %+v", report.Problems)
	}

	if _, err := Export(public, filepath.Join(t.TempDir(), "again"), options); err == nil {
		t.Error("a public copy was exported")
	}

	options.Private, dir = true, filepath.Join(t.TempDir(), "private")
	if result, err := Export(run, dir, options); err != nil || len(result.Withheld) > 0 ||
		!strings.Contains(everything(t, dir), "expected azure") {
		t.Errorf("with the private inputs: %+v, %v", result, err)
	}
}

func TestARedactionMayNotTouchAGrade(t *testing.T) {
	run := study(t, "It is in /home/someone/notes.")
	for pattern, want := range map[string]string{
		"someone": "matches the text at byte 9", `in /h`: "matches the text", "<ho": "would match the placeholder",
		`\b/notes`: "would change whether",
	} {
		parent := t.TempDir()
		_, err := Export(run, filepath.Join(parent, "public"), Options{
			Patterns: func(string) []*regexp.Regexp { return []*regexp.Regexp{regexp.MustCompile(pattern)} },
		})
		if left, _ := os.ReadDir(parent); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) || len(left) > 0 {
			t.Errorf("%s: %v, and left %v", pattern, err, left)
		}
	}
	options := Options{
		Keep: []string{"in /home/someone/"}, Patterns: func(string) []*regexp.Regexp {
			return []*regexp.Regexp{regexp.MustCompile("someone")}
		},
	}
	dir := filepath.Join(t.TempDir(), "public")
	if _, err := Export(run, dir, options); err != nil || !strings.Contains(everything(t, dir), "cat <home>/notes") {
		t.Errorf("with the text kept, and only that: %v", err)
	}
	options.Check, dir = func(string) error { return errors.New("unsound") }, filepath.Join(t.TempDir(), "public")
	if _, err := Export(run, dir, options); !errors.Is(err, ErrRefused) || traces.Unused(dir) != nil {
		t.Errorf("a copy that fails its check gave %v", err)
	}
	if _, err := Export(run, filepath.Join(t.TempDir(), "public"), Options{Redact: []string{"is_error"}}); !errors.Is(err, ErrRefused) {
		t.Errorf("a redaction that breaks the stream gave %v", err)
	}
}
