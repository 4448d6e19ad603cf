package public

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/jsonstream"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// manifestFormat is the version of the files that people read.
const manifestFormat = 1

// declaration opens each file that a person can read.
type declaration struct {
	Format         int    `json:"format"`
	Transformation string `json:"transformation"`
	OriginalSeal   string `json:"original_seal"`
	// OriginalSHA256 is the hash of the original's last record, which covers all that the file tells.
	OriginalSHA256 string      `json:"original_sha256"`
	Redactions     []Redaction `json:"redactions"`
}

type manifest struct {
	declaration
	Steps    []string `json:"steps"`
	Withheld []string `json:"withheld"`
	// Blobs lists those that differ from their originals. The name of any other is its original's digest.
	Blobs []blobEntry `json:"blobs"`
}

// page is one trial, for whoever browses the published folder. Its redactions are those of the answer.
type page struct {
	declaration
	Trial                traces.Trial  `json:"trial"`
	Answer               *string       `json:"answer"`
	Len                  *int64        `json:"len"`
	OriginalAnswerSHA256 *string       `json:"original_answer_sha256"`
	Steps                []traces.Step `json:"steps"`
}

var steps = []string{
	"Host paths, user names, mail addresses, credentials and variables' values were replaced by the placeholders under redactions.",
	"Opaque ids were replaced by the start of their SHA-256, also where they are keys.",
	"The pieces of each output stream were joined, and references to blobs follow the redacted bytes.",
	"Withheld inputs were left out, with the output of the checks that had them.",
	"Words, bytes and len are those of the retained text. Verdicts, findings and prompt hashes are the original's.",
}

var unsafeInName = regexp.MustCompile(`^\.|[^A-Za-z0-9._-]`)

func (e *exporter) finish(dir string) (*Result, error) {
	projected := traces.Projected{Seal: e.seal, Head: e.from.Head(), Transformation: transformation, Files: map[string]string{}}
	projected.Unproved = slices.AppendSeq([]string{}, maps.Keys(e.unproved))
	slices.Sort(projected.Unproved)
	if lock := e.from.Started.Lock; lock != nil {
		projected.Lock = lock.SHA256
	}
	write := func(name string, value any) (err error) {
		projected.Files[name], err = writeJSON(filepath.Join(dir, name), value)
		return err
	}
	taken := map[string]bool{} // in lower case, for the file systems that ignore it
	for i, planned := range e.to.Run().Started.Plan {
		if e.to.Run().Attempts(planned.ID) == 0 {
			continue
		}
		name := unsafeInName.ReplaceAllString(planned.ID[:min(len(planned.ID), 200)], "_")
		for taken[strings.ToLower(name)] {
			name = fmt.Sprintf("%s-%d", name, i+1)
		}
		taken[strings.ToLower(name)] = true
		page, err := e.page(e.from.Started.Plan[i].ID, planned.ID)
		if err == nil {
			err = write("trials/"+name+".json", page)
		}
		if err != nil {
			return nil, err
		}
	}
	result := &Result{Origin: projected.Seal, Redactions: e.total.list(), Withheld: []string{}, Unproved: projected.Unproved}
	for _, input := range e.to.Run().Started.Inputs {
		if input.Withheld {
			result.Withheld = append(result.Withheld, input.Name)
		}
	}
	header := declaration{manifestFormat, transformation, projected.Seal, projected.Head, result.Redactions}
	err := write("public.json", manifest{header, steps, result.Withheld, append([]blobEntry{}, e.changed...)})
	if err == nil {
		err = e.to.Append(traces.Scope{}, projected)
	}
	if err == nil {
		result.Seal, err = e.to.Seal()
	}
	return result, err
}

// writeJSON writes a new file, and gives its hash.
func writeJSON(name string, value any) (string, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return "", err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	err = errors.Join(jsonstream.Write(io.MultiWriter(file, hash), value, " "), file.Close())
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (e *exporter) page(originalID, id string) (*page, error) {
	was, err := derive.Trace(e.from, originalID, 0)
	if err != nil {
		return nil, err
	}
	original, err := wholeAnswer(e.from, was)
	if err != nil {
		return nil, err
	}
	is, err := derive.Recorded(e.to.Run().Until(e.to.Run().Len()), id, 0)
	if err != nil {
		return nil, err
	}
	p := &page{Trial: is.Trial, Answer: is.Answer, Steps: is.Steps}
	count := tally{}
	if is.Answer != nil {
		e.redact(original, e.leakedTrials[originalID], count)
		p.Len, p.OriginalAnswerSHA256 = is.Bytes, new(digest(original))
	}
	p.declaration = declaration{Format: manifestFormat, Transformation: transformation, OriginalSeal: e.seal, Redactions: count.list()}
	for record, err := range e.from.Records(traces.Filter{Scope: traces.Scope{Trial: originalID}}) {
		if err != nil {
			return nil, err
		}
		p.OriginalSHA256 = record.Hash
	}
	for _, step := range p.Steps {
		if step.Call != nil {
			step.Call.Kernel, step.Call.Logged = nil, nil
		}
	}
	return p, nil
}
