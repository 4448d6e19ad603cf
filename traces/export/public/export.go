package public

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// transformation names what Export does.
var transformation = fmt.Sprint(traces.PublicPrefix, traces.PublicVersion)

// ErrRefused says that a faithful copy cannot be made. Nothing was written.
var ErrRefused = errors.New("the run cannot be published")

const remedy = "give --keep the text if it is no secret, or publish the report instead"

// Options say what to replace and what to keep.
type Options struct {
	Host    Host
	Redact  []string // further texts to replace
	Keep    []string // texts within which nothing is replaced
	Private bool     // keep the private inputs
	// Env holds the values to withhold, by the name of their variable.
	Env map[string][]string
	// Graders gives the graders of a task, as JSON.
	Graders func(task string) []byte
	// Check, if set, is given the finished copy before that gets its name. Its error is a refusal.
	Check func(dir string) error
	// Patterns gives the grading patterns of a task. No redaction may touch what they match.
	Patterns func(task string) []*regexp.Regexp
}

// Result describes a public copy.
type Result struct {
	Seal       string      `json:"seal"`
	Origin     string      `json:"origin"`
	Redactions []Redaction `json:"redactions"`
	Withheld   []string    `json:"withheld"`
	// Unproved lists the trials whose scores rest on text that is withheld, and so cannot be derived from the copy.
	Unproved []string `json:"unproved"`
}

type exporter struct {
	Options
	*redactor
	from *traces.Run
	to   *traces.Writer
	seal string // of the original

	secrets         secrets
	answers         map[traces.Scope]string // the hash of each attempt's answer
	unproved        map[string]bool
	store           spill.Store
	texts           map[string]spill.Text // the inputs that were redacted, by their new hash
	done            map[blobKey]traces.Ref
	newAnswerHashes map[string]string     // the new hash of each answer that has changed
	leakedTrials    map[string]bool       // the trials into which private text may have leaked
	withheldInputs  map[string]bool       // the names of the inputs that are withheld
	outputWithheld  map[traces.Scope]bool // the sessions whose output is withheld with them
	logs            map[streamKey]bool    // the streams that are a client's own account
	streamed        map[streamKey]bool
	hidesNames      bool // the names of some private files are left out
	total           tally
	changed         []blobEntry
}

// Export writes the public copy of a sealed run to a new folder. The caller verifies the run first.
func Export(run *traces.Run, dir string, options Options) (*Result, error) {
	if run.Seal() == "" {
		return nil, fmt.Errorf("%s is not sealed: finish it with `belljar resume`", run.Dir())
	}
	if run.Public() {
		return nil, fmt.Errorf("%s is a public copy already: export the original", run.Dir())
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s is in use: name a new folder", dir)
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(dir), 0o755)
	}
	if err != nil {
		return nil, err
	}
	// The copy gets its name only when it is whole, so that a refusal leaves nothing to publish by mistake.
	scratch, err := os.MkdirTemp(filepath.Dir(dir), ".belljar-export-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	e := &exporter{
		Options: options, redactor: newRedactor(), from: run.Pinned(), seal: run.Seal(), total: tally{},
		secrets: secrets{hashes: map[string]bool{}, short: map[string]bool{}, lastLineOf: map[string][]string{}},
		answers: map[traces.Scope]string{}, unproved: map[string]bool{},
		texts: map[string]spill.Text{}, done: map[blobKey]traces.Ref{}, newAnswerHashes: map[string]string{},
		leakedTrials: map[string]bool{}, withheldInputs: map[string]bool{}, outputWithheld: map[traces.Scope]bool{},
		logs: map[streamKey]bool{}, streamed: map[streamKey]bool{},
	}
	result, err := e.export(filepath.Join(scratch, "run"))
	if err != nil {
		return nil, err
	}
	if options.Check != nil {
		if err := options.Check(filepath.Join(scratch, "run")); err != nil {
			return nil, fmt.Errorf("%w: once it is redacted, %w\n%s", ErrRefused, err, remedy)
		}
	}
	_ = os.Remove(dir) // if it is there it is empty, and if this fails so does the next line
	return result, os.Rename(filepath.Join(scratch, "run"), dir)
}

func (e *exporter) export(dir string) (_ *Result, err error) {
	if err := e.learn(); err != nil {
		return nil, err
	}
	if err := e.start(dir); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.to.Close()) }()
	for record, err := range e.from.Records(traces.Filter{After: 1}) {
		if err == nil {
			err = e.copyRecord(record)
		}
		if err != nil {
			return nil, err
		}
	}
	return e.finish(dir)
}

// start writes the first record, with the lock and the inputs that are kept.
func (e *exporter) start(dir string) error {
	first, err := e.from.Record(1)
	if err != nil {
		return err
	}
	if lock := e.from.Started.Lock; lock != nil {
		e.inputs[lock.SHA256] = true
	}
	if first.Data, err = e.rewrite(first.Data, false, e.total, e.copyInput); err != nil {
		return err
	}
	var started traces.RunStarted
	if err := first.Decode(&started); err != nil {
		return err
	}
	for i, input := range e.from.Started.Inputs {
		started.Inputs[i].Withheld = !e.inputs[input.SHA256] || input.Private && e.withheldInputs[input.Name]
	}
	started.Inputs, e.hidesNames = e.withoutPrivateNames(started.Inputs)
	var lock []byte
	if started.Lock != nil {
		if redacted, ok := e.texts[started.Lock.SHA256]; ok {
			lock = []byte(redacted.String())
		} else if lock, err = e.from.Bytes(*started.Lock); err != nil {
			return err
		}
	}
	e.to, err = traces.Create(dir, started, lock, e)
	return err
}

// Open gives the inputs of the copy.
func (e *exporter) Open(sha256 string) (io.ReadCloser, error) {
	if text, ok := e.texts[sha256]; ok {
		return io.NopCloser(text.Reader()), nil
	}
	return e.from.Open(sha256)
}

// handWritten lists the records in which people or models write, who may have seen the oracle.
var handWritten = []string{traces.Note{}.RecordType(), traces.Overridden{}.RecordType(), "marks", "unblind", "scan"}

// citingText matches what a scorer or a scan has quoted or said.
var citingText = regexp.MustCompile(`"(excerpt|reason)":"(?:[^"\\]|\\.)+"`)

// withoutCitingText withholds the excerpts and reasons of a record that asks for it. They can quote a private check's output,
// or a piece of a secret that is too short to be recognised.
func (e *exporter) withoutCitingText(data []byte) []byte {
	if !gjson.GetBytes(data, "withhold_text").Bool() {
		return data
	}
	if count := len(citingText.FindAllIndex(data, -1)); count > 0 {
		e.total[Redaction{Placeholder: withheldText, Kind: kindPrivate}] += count
	}
	return citingText.ReplaceAll(data, []byte(`"$1":"`+withheldText+`"`))
}

func (e *exporter) copyRecord(record traces.Record) (err error) {
	leaked, outputWithheld := e.leakedTrials[record.Trial] || slices.Contains(handWritten, record.Type), e.outputWithheld[record.Scope]
	original := record
	record.Trial = string(e.redact([]byte(record.Trial), false, tally{}))
	blob := func(ref traces.Ref) (traces.Ref, error) { return e.copyBlob(original, ref, leaked) }
	switch {
	case record.Type == traces.PackClosed{}.RecordType(), record.Type == traces.RunSealed{}.RecordType():
		return nil
	case record.Type == traces.Output{}.RecordType():
		return e.copyOutput(original, record, leaked)
	case slices.Contains(handWritten, record.Type):
		record.Data = e.withoutCitingText(record.Data)
	case record.Type == traces.Files{}.RecordType() && outputWithheld:
		blob = func(ref traces.Ref) (traces.Ref, error) { return e.withhold(ref.SHA256) }
	case record.Type == traces.Files{}.RecordType():
		unseen, err := onlyInImage(record)
		if err != nil {
			return err
		}
		blob = func(ref traces.Ref) (traces.Ref, error) {
			if unseen[ref.SHA256] {
				return e.withhold(ref.SHA256)
			}
			return e.copyBlob(original, ref, leaked)
		}
	case record.Type == traces.Fetch{}.RecordType() && outputWithheld:
		if record.Data, err = hostOnly(record); err != nil {
			return err
		}
	case record.Type == traces.Control{}.RecordType() && e.hidesNames, record.Type == traces.Experiment{}.RecordType() && outputWithheld:
		if record.Data, err = withoutNamesOfCheckFiles(record); err != nil {
			return err
		}
	case record.Type == traces.Outcome{}.RecordType() && outputWithheld:
		if record.Data, err = withoutDetail(record); err != nil {
			return err
		}
	}
	record.Data, err = e.rewrite(record.Data, leaked, e.total, blob)
	if err == nil && record.Type == (traces.AttemptEnded{}).RecordType() {
		record.Data, err = e.attemptEnd(original, record, leaked)
	}
	if err != nil {
		return err
	}
	return e.to.AppendRecord(record)
}
