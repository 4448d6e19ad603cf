package public

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// learn finds what to replace beyond the patterns. It comes first, so that a text is replaced wherever it stands.
func (e *exporter) learn() error {
	for _, text := range e.Redact {
		e.add(kindAsked, text)
	}
	for _, text := range e.Keep {
		e.kept = append(e.kept, literal{text: unescape([]byte(text)).text})
	}
	e.addHost(e.Host)
	if ref := e.from.Started.Lock; ref != nil {
		lock, err := e.from.Bytes(*ref)
		if err != nil {
			return err
		}
		e.learnEnv(e.Env, lock)
	}
	if err := e.learnPrivate(); err != nil {
		return err
	}
	for started, err := range e.from.Records(traces.Filter{Type: traces.AttemptStarted{}.RecordType()}) {
		if err == nil {
			err = e.learnFrom(started.Scope)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) learnFrom(attempt traces.Scope) error {
	trace, err := derive.Recorded(e.from, attempt.Trial, attempt.Attempt)
	if err != nil {
		return err
	}
	ended, err := traces.All[traces.AttemptEnded](e.from, attempt)
	if err != nil {
		return err
	}
	// A later audit with fewer rules does not undo a leak.
	e.leakedTrials[attempt.Trial] = e.leakedTrials[attempt.Trial] || e.privateTextReached(trace.Trial, trace) ||
		len(ended) > 0 && e.privateTextReached(ended[0].Payload.Trial, trace)
	answer, err := wholeAnswer(e.from, trace)
	if err != nil {
		return err
	}
	e.answers[attempt] = digest(answer)
	for _, step := range trace.Steps {
		e.learnID(step.Agent)
		if step.Call != nil && e.learnFromCall(step.Call) {
			e.leakedTrials[attempt.Trial] = true
		}
	}
	faults, err := traces.All[traces.Fault](e.from, attempt)
	if err != nil {
		return err
	}
	for _, s := range trace.Sessions {
		scope := traces.Scope{Trial: attempt.Trial, Attempt: attempt.Attempt, Session: s.Number}
		if e.sawPrivate(trace.Task, s.Started) {
			e.outputWithheld[scope] = true
			if s.Ended != nil && s.Ended.Status == traces.Errored && len(s.Ended.Reason) >= shortestText {
				e.add(kindPrivate, s.Ended.Reason) // It quotes the end of the check's output.
			}
			for _, fault := range faults { // One that names the check can quote what it asked the network for.
				_, why, _ := strings.Cut(fault.Payload.Reason, string(s.Started.Role)+" "+s.Started.Name+": ")
				if len(s.Fetches) > 0 && len(why) >= shortestText {
					e.add(kindPrivate, why)
				}
			}
		}
		var logs []traces.Ref
		if s.Log != nil {
			e.learnID(s.Log.SessionID)
			e.logs[streamKey{scope, traces.Stdout}] = true
			logs = append(logs, s.Output[traces.Stdout]...)
		} else if err := e.learnFromProcess(attempt.Trial, s); err != nil {
			return err
		}
		for _, x := range s.Exchanges {
			for _, send := range x.Failed {
				if send.Answered != nil {
					logs = append(logs, *send.Answered)
				}
			}
			if x.Response != nil && x.Response.Answered != nil {
				logs = append(logs, *x.Response.Answered)
			}
		}
		if err := e.learnFromLog(e.from.Join(logs), s.Started.Imported); err != nil {
			return err
		}
	}
	return nil
}

// learnFromCall reports whether the call printed a value that is withheld.
func (r *redactor) learnFromCall(call *traces.Call) bool {
	r.learnID(call.ID)
	input := unescape(call.Input.Bytes()).text
	r.learnCredentials(input)
	if call.Result == nil {
		return false
	}
	result := unescape([]byte(call.Result.String())).text
	r.learnCredentials(result)
	return r.learnPrinted(string(input), result)
}

// learnFromProcess is learnFromCall for a session that is a plain command. It reads the start of what that printed.
func (e *exporter) learnFromProcess(trial string, s traces.Session) error {
	for _, stream := range []traces.Stream{traces.Stdout, traces.Stderr} {
		output, err := io.ReadAll(io.LimitReader(e.from.Join(s.Output[stream]), longestFile))
		if err != nil {
			return err
		}
		output = unescape(output).text
		e.learnCredentials(output)
		if e.learnPrinted(strings.Join(s.Started.Argv, " "), output) {
			e.leakedTrials[trial] = true
		}
	}
	return nil
}

// ownHash matches what could be the name of a blob.
var ownHash = regexp.MustCompile(`^[0-9a-f]{64}$`)

// learnCredentials learns the credentials of a text, since a subject can repeat one where nothing shows what it is.
func (r *redactor) learnCredentials(text []byte) {
	r.scanner.find(text, func(start, end int) {
		if secret := text[start:end]; isCode(secret) && !ownHash.Match(secret) && !uuid.Match(secret) && prefixOf(secret) == "" {
			r.everywhere.add(kindCredential, secret)
		}
	})
}

func (r *redactor) learnID(id string) {
	if strings.ContainsAny(id, "0123456789") {
		r.ids[id] = true
	}
}

var (
	idField     = regexp.MustCompile(`(?:"id|_id|Id|ID|[uU]uid)": ?"([\w-]{12,})"`)
	workingHome = regexp.MustCompile(`"cwd": *"(?:/home/|/Users/|[A-Za-z]:\\\\Users\\\\)([\w.-]+)`)
)

// learnFromLog takes each value that a client or provider calls an id and that looks random. JSON that
// is quoted within a string is the subject's own text, and is skipped.
func (r *redactor) learnFromLog(log io.Reader, imported bool) error {
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadBytes('\n')
		for at := 0; ; at += 2 {
			i := bytes.Index(line[at:], []byte(`":`))
			if i < 0 {
				break
			}
			at += i
			if at < 4 || line[at-1]|0x20 != 'd' {
				continue
			}
			if m := idField.FindSubmatch(line[at-4 : min(len(line), at+256)]); m != nil && isOpaqueID(m[1]) {
				r.ids[string(m[1])] = true
			}
		}
		// A trace from elsewhere names its user where it names its folder.
		if imported {
			for _, m := range workingHome.FindAllSubmatch(line, -1) {
				r.add(kindUser, string(m[1]))
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// isOpaqueID tells an id that a machine generated from a name such as fix-the-parser-2024: one of its parts is long and random.
func isOpaqueID(id []byte) bool {
	for part := range bytes.FieldsFuncSeq(id, func(r rune) bool { return r == '-' || r == '_' }) {
		if looksRandom(part) {
			return true
		}
	}
	return false
}
