package public

import (
	"bytes"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belljar/belljar/traces"
)

const (
	// How long a private text, a code of letters and digits, and a line of a private text must be to be recognised elsewhere.
	shortestText = 16
	shortestCode = 8
	shortestLine = 24
	// longestText is the most that is searched for at once. A longer oracle is searched for in pieces.
	longestText = overlap / 4
	// longestFile is the largest file of a private folder that is searched for. A larger one is known by its hash.
	longestFile = 1 << 20
	// longestRecorded is the same for a recorded response, of which a run can have thousands.
	longestRecorded = 16 << 10
	// smallFile is the largest file that could hold only a short text and white space.
	smallFile = 64
)

var (
	canaryName   = regexp.MustCompile(`^(audit|arms\.[^/]+)\.canaries\.\d+$`)
	privateText  = regexp.MustCompile(`^tasks\.[^/]+\.(oracle|rubric|solution\.answer|cells\..+)$`)
	solutionFile = regexp.MustCompile(`^tasks\.[^/]+\.(solution\.files|harbor\.solution)/`)
	checkFile    = regexp.MustCompile(`^checks\.[^/]+\.files/`)
)

// secrets is what the exporter knows of the private inputs that are withheld.
type secrets struct {
	hashes     map[string]bool
	short      map[string]bool     // the texts that are too short to be searched for
	lastLineOf map[string][]string // for the first long line of each text, its last
}

// learnPrivate decides which inputs are withheld, and learns their texts.
func (e *exporter) learnPrivate() error {
	inputs := e.from.Started.Inputs
	given := map[string]bool{} // the public inputs except the files of checks, which no subject sees
	for _, input := range inputs {
		kept := !input.Withheld && (!input.Private || e.Private)
		e.inputs[input.SHA256] = e.inputs[input.SHA256] || kept
		given[input.SHA256] = given[input.SHA256] || kept && !checkFile.MatchString(input.Name)
	}
	for _, input := range inputs {
		// A private folder often repeats a public file, as a solution does the files that it leaves alone.
		repeats := e.inputs[input.SHA256]
		if solutionFile.MatchString(input.Name) {
			repeats = given[input.SHA256]
		}
		isText := privateText.MatchString(input.Name) || canaryName.MatchString(input.Name)
		if !input.Withheld && (!input.Private || e.Private) || repeats && !isText {
			continue
		}
		e.withheldInputs[input.Name] = true
		if err := e.learnSecret(input, isText); err != nil {
			return err
		}
	}
	return e.withholdCopies()
}

func (e *exporter) learnSecret(input traces.Input, isText bool) error {
	if input.Withheld || !isText && input.Size > longestFile || isRecorded(input) && input.Size > longestRecorded {
		e.secrets.hashes[input.SHA256] = input.Size > 0
		return nil
	}
	raw, err := e.from.Bytes(input.Ref)
	raw = trimmed(raw)
	if err != nil || len(raw) == 0 {
		return err
	}
	e.secrets.hashes[input.SHA256] = true
	if canaryName.MatchString(input.Name) {
		for _, form := range append(encodings(raw), string(raw)) {
			e.add(kindPrivate, form)
		}
		return nil
	}
	if len(raw) < shortestText {
		e.secrets.short[string(raw)] = true
		if isCode(raw) {
			e.everywhere.add(kindPrivate, raw)
		}
		return nil
	}
	unix := strings.ReplaceAll(string(raw), "\r\n", "\n")
	windows, inGrader := strings.ReplaceAll(unix, "\n", "\r\n"), regexp.QuoteMeta(unix)
	for _, text := range slices.Concat(unescapedForms(string(raw)), unescapedForms(unix), unescapedForms(windows),
		unescapedForms(inGrader)) {
		for piece := range slices.Chunk(text, longestText) {
			if len(piece) >= shortestText || len(piece) == len(text) {
				e.everywhere.add(kindPrivate, piece)
			}
		}
	}
	var long [][]byte
	for line := range bytes.Lines(unescape(raw).text) {
		line = bytes.TrimSpace(line)
		if len(line) >= shortestLine {
			e.lines.add(kindPrivate, line)
			long = append(long, line)
		}
	}
	if len(long) > 0 {
		e.secrets.lastLineOf[string(long[0])] = append(e.secrets.lastLineOf[string(long[0])], string(long[len(long)-1]))
	}
	return nil
}

func isRecorded(input traces.Input) bool {
	return strings.HasPrefix(input.Name, traces.RecordingInputs+"/")
}

func trimmed(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

// isCode tells a text such as XK-4711-b from a word, a number or a phrase.
func isCode(text []byte) bool {
	return len(text) >= shortestCode && bytes.ContainsFunc(text, unicode.IsDigit) && bytes.ContainsFunc(text, unicode.IsLetter) &&
		!bytes.ContainsFunc(text, unicode.IsSpace)
}

// withholdCopies withholds each file of a public folder that is a private input under another name.
func (e *exporter) withholdCopies() error {
	needed := map[string]bool{} // prompts and the like, which the copy is read with, and which are redacted instead
	for _, input := range e.from.Started.Inputs {
		needed[input.SHA256] = needed[input.SHA256] || !input.Private && !strings.Contains(input.Name, "/")
	}
	for _, input := range e.from.Started.Inputs {
		folder, file, isFile := strings.Cut(input.Name, "/")
		if input.Withheld || input.Private || !isFile {
			continue
		}
		secret, err := e.isSecret(input.Ref)
		if err != nil {
			return err
		}
		if !secret {
			continue
		}
		e.inputs[input.SHA256], e.withheldInputs[folder] = needed[input.SHA256], true
		if input.Size <= smallFile {
			raw, err := e.from.Bytes(input.Ref)
			if err != nil {
				return err
			}
			e.sources[path.Base(file)] = append(e.sources[path.Base(file)], literal{kindPrivate, trimmed(raw)})
		}
	}
	return nil
}

// withoutPrivateNames drops the files of private folders from the copy's inputs. Their names can give a task away, as those of
// a solution tell where the fault lies. The hash of the folder still covers them.
func (e *exporter) withoutPrivateNames(inputs []traces.Input) (listed []traces.Input, hidden bool) {
	for i, input := range inputs {
		folder, _, isFile := strings.Cut(input.Name, "/")
		switch original := e.from.Started.Inputs[i]; {
		case !input.Private || !isFile || isRecorded(original) || e.Private:
		case original.Withheld: // Records can refer to it, so the copy must say why it lacks it.
			input.Name, hidden = folder+"/"+input.SHA256, true
		default:
			hidden = true
			continue
		}
		listed = append(listed, input)
	}
	return listed, hidden
}

// withoutNamesOfCheckFiles drops from a control or an experiment what it tells of the files of a check and of a solution.
func withoutNamesOfCheckFiles(record traces.Record) (json.RawMessage, error) {
	if kind := traces.ExperimentKind(gjson.GetBytes(record.Data, "kind").Str); kind == traces.Decoy || kind == traces.Failing {
		return sjson.DeleteBytes(record.Data, "paths")
	}
	return sjson.DeleteBytes(record.Data, "runner")
}

// isSecret says whether a blob is a private input and nothing else.
func (e *exporter) isSecret(ref traces.Ref) (bool, error) {
	if e.secrets.hashes[ref.SHA256] || len(e.secrets.short) == 0 || ref.Size > smallFile {
		return e.secrets.hashes[ref.SHA256], nil
	}
	raw, err := e.from.Bytes(ref)
	return e.secrets.short[string(trimmed(raw))], err
}

// privateTextReached says whether private text may have come into a trial: it was contaminated, or a call returned
// a private input from its first long line to its last, if only as a listing with numbered lines.
func (e *exporter) privateTextReached(recorded traces.Trial, trace *traces.Trace) bool {
	reached := slices.ContainsFunc(recorded.Findings, func(f traces.Finding) bool { return f.Verdict == traces.Contaminated })
	for _, step := range trace.Steps {
		if reached || step.Call == nil || step.Call.Result == nil {
			continue
		}
		text, lines := unescape([]byte(step.Call.Result.String())).text, map[string]bool{}
		e.lines.find(text, func(start, end int, _ string) { lines[string(text[start:end])] = true })
		for line := range lines {
			reached = reached || slices.ContainsFunc(e.secrets.lastLineOf[line], func(last string) bool { return lines[last] })
		}
	}
	return reached
}

// sawPrivate says whether a session is a check that was given a withheld input. Its output could quote any part
// of that. A gate's output is kept, because the subject was shown it.
func (e *exporter) sawPrivate(task string, s traces.SessionStarted) bool {
	if s.Role == traces.RoleSidecar { // Its log could quote what any check sent to it.
		for name := range e.withheldInputs {
			if strings.HasPrefix(name, "checks.") || strings.HasPrefix(name, "tasks."+task+".checks.") || name == "tasks."+task+".oracle" {
				return true
			}
		}
	}
	own := "tasks." + task + ".checks." + s.Name
	files := e.withheldInputs["checks."+s.Name+".files"] || e.withheldInputs[own+".files"] || e.withheldInputs[own+".patch.files"]
	files = files || e.withheldInputs[traces.RecordingInputs+"."+task+".checks."+s.Name]
	return s.Role == traces.RoleContract && files ||
		s.Role == traces.RoleEvaluator && (files || e.withheldInputs["tasks."+task+".oracle"])
}

const withheldText = "<" + kindPrivate + ">"

// withhold stores the placeholder in the place of all that a check printed or wrote.
func (e *exporter) withhold(original string) (traces.Ref, error) {
	ref, err := e.to.Put([]byte(withheldText))
	e.recordChange(original, ref, tally{Redaction{Placeholder: withheldText, Kind: kindPrivate}: 1})
	return ref, err
}

// onlyInImage gives the hashes of the files that a record has from an image, for the audit's sake, and that the subject did not leave
// in some form. The image is not a part of the run, and may be private.
func onlyInImage(record traces.Record) (map[string]bool, error) {
	var files traces.Files
	if err := record.Decode(&files); err != nil || len(files.Context) == 0 {
		return nil, err
	}
	unseen := map[string]bool{}
	for _, file := range files.Context {
		if file.Data != nil {
			unseen[file.Data.SHA256] = true
		}
	}
	for _, file := range files.Files {
		if file.Before != nil {
			unseen[file.Before.SHA256] = file.Data == nil
		}
	}
	for _, file := range files.Files {
		if file.Data != nil {
			delete(unseen, file.Data.SHA256)
		}
	}
	return unseen, nil
}

// withoutDetail drops what an outcome quotes of a check's output and report.
func withoutDetail(record traces.Record) (json.RawMessage, error) {
	var outcome traces.Outcome
	if err := record.Decode(&outcome); err != nil {
		return nil, err
	}
	return json.Marshal(outcome.WithoutText())
}

// hostOnly keeps of a check's request through the proxy only the host, since the rest could quote what the check was given.
func hostOnly(record traces.Record) (json.RawMessage, error) {
	var fetch traces.Fetch
	if err := record.Decode(&fetch); err != nil {
		return nil, err
	}
	return json.Marshal(traces.Fetch{Method: fetch.Method, URL: "//" + fetch.Host(), Refused: fetch.Refused})
}
