package public

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// blobKey names a blob, and whether it is redacted as that of a trial with a leak.
type blobKey struct {
	ref    traces.Ref
	leaked bool
}

type streamKey struct {
	scope  traces.Scope
	stream traces.Stream
}

// blobEntry declares a blob that differs from its original.
type blobEntry struct {
	SHA256         string      `json:"sha256"`
	Len            int64       `json:"len"`
	OriginalSHA256 string      `json:"original_sha256"`
	Transformation string      `json:"transformation"`
	Redactions     []Redaction `json:"redactions"`
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (e *exporter) redact(raw []byte, leaked bool, count tally) []byte {
	return replace(raw, e.spans(raw, leaked), count)
}

func (e *exporter) recordChange(original string, ref traces.Ref, count tally) {
	if original == ref.SHA256 {
		return
	}
	e.changed = append(e.changed, blobEntry{ref.SHA256, ref.Size, original, transformation, count.list()})
	for redaction, n := range count {
		e.total[redaction] += n
	}
}

var (
	reference  = regexp.MustCompile(`("sha256": ?")([0-9a-f]{64})(",\s*"size": ?)(\d+)`)
	answerHash = regexp.MustCompile(`"answer_sha256":"[0-9a-f]{64}`)
)

// rewriteRefs points the references in JSON at what the copy holds.
func rewriteRefs(text []byte, blob func(traces.Ref) (traces.Ref, error)) (_ []byte, err error) {
	return reference.ReplaceAllFunc(text, func(match []byte) []byte {
		parts := reference.FindSubmatch(match)
		ref := traces.Ref{SHA256: string(parts[2])}
		ref.Size, _ = strconv.ParseInt(string(parts[4]), 10, 64)
		if err == nil {
			ref, err = blob(ref)
		}
		return fmt.Appendf(nil, "%s%s%s%d", parts[1], ref.SHA256, parts[3], ref.Size)
	}), err
}

// rewrite redacts a record's data. A hash that binds it to an answer moves with the answer.
func (e *exporter) rewrite(data []byte, leaked bool, count tally, blob func(traces.Ref) (traces.Ref, error)) ([]byte, error) {
	data, err := rewriteRefs(e.redact(data, leaked, count), blob)
	data = answerHash.ReplaceAllFunc(data, func(match []byte) []byte {
		at := len(match) - 2*sha256.Size
		if moved, ok := e.newAnswerHashes[string(match[at:])]; ok {
			return append(match[:at:at], moved...)
		}
		return match
	})
	if err == nil && !json.Valid(data) {
		err = fmt.Errorf("%w: a text to redact is part of the journal's own format; give --redact a longer one", ErrRefused)
	}
	return data, err
}

// copyInput redacts a locked input. The lock and the manifests of folders then name the redacted files.
func (e *exporter) copyInput(ref traces.Ref) (traces.Ref, error) {
	if done, ok := e.done[blobKey{ref: ref}]; ok {
		return done, nil
	}
	if !e.inputs[ref.SHA256] {
		return ref, nil
	}
	raw, err := e.from.Bytes(ref)
	if err != nil {
		return ref, err
	}
	count := tally{}
	if e.secrets.hashes[ref.SHA256] || e.secrets.short[string(trimmed(raw))] {
		raw, count = []byte(withheldText), tally{{Placeholder: withheldText, Kind: kindPrivate}: 1}
	}
	text := e.redact(raw, false, count)
	if bytes.Contains(raw[:min(len(raw), 32)], []byte(`"belljar_`)) {
		if text, err = rewriteRefs(text, e.copyInput); err != nil {
			return ref, err
		}
	}
	kept := traces.Ref{SHA256: digest(text), Size: int64(len(text))}
	if kept != ref {
		e.texts[kept.SHA256] = e.store.Keep(spill.TextOf(string(text)))
	}
	e.done[blobKey{ref: ref}] = kept
	e.recordChange(ref.SHA256, kept, count)
	return kept, nil
}

func (e *exporter) copyBlob(record traces.Record, ref traces.Ref, leaked bool) (kept traces.Ref, err error) {
	// A short answer that equals its oracle is the subject's own, and its score rests on it. A long one is found as text.
	if ref.SHA256 != e.answers[traces.Scope{Trial: record.Trial, Attempt: record.Attempt}] && !e.from.Withheld(ref.SHA256) {
		if secret, err := e.isSecret(ref); err != nil {
			return ref, err
		} else if secret {
			return e.withhold(ref.SHA256)
		}
	}
	if done, ok := e.done[blobKey{ref, leaked}]; ok {
		return done, nil
	}
	request := record.Type == traces.Request{}.RecordType()
	response := record.Type == traces.Response{}.RecordType() || record.Type == traces.SendFailed{}.RecordType()
	count := tally{}
	if request || response {
		var raw []byte
		if raw, err = e.from.Bytes(ref); err == nil && request {
			kept, err = e.to.PutRequest(record.Scope, replace(raw, e.requestSpans(raw, leaked), count))
		} else if err == nil {
			kept, err = e.to.Put(replace(raw, e.responseSpans(raw, leaked), count))
		}
	} else {
		kept, err = e.to.PutReader(newRedactingReader(e.from.Join([]traces.Ref{ref}), e.spans, leaked, count))
	}
	if errors.Is(err, traces.ErrWithheld) {
		return ref, nil
	}
	e.done[blobKey{ref, leaked}] = kept
	e.recordChange(ref.SHA256, kept, count)
	return kept, err
}

// copyOutput writes a whole stream at its first piece, since a secret can lie across two.
func (e *exporter) copyOutput(original, record traces.Record, leaked bool) error {
	var output traces.Output
	if err := record.Decode(&output); err != nil {
		return err
	}
	key := streamKey{original.Scope, output.Stream}
	if e.streamed[key] {
		return nil
	}
	e.streamed[key] = true
	pieces, err := traces.All[traces.Output](e.from, original.Scope)
	if err != nil {
		return err
	}
	var refs []traces.Ref
	for _, piece := range pieces {
		if piece.Scope == original.Scope && piece.Payload.Stream == output.Stream {
			refs = append(refs, piece.Payload.Data)
		}
	}
	count, whole := tally{}, sha256.New()
	if !e.outputWithheld[original.Scope] {
		find := e.spans
		if e.logs[key] {
			find = e.responseSpans
		}
		output.Data, err = e.to.PutReader(newRedactingReader(io.TeeReader(e.from.Join(refs), whole), find, leaked, count))
		e.recordChange(hex.EncodeToString(whole.Sum(nil)), output.Data, count)
	} else if _, err = io.Copy(whole, e.from.Join(refs)); err == nil {
		output.Data, err = e.withhold(hex.EncodeToString(whole.Sum(nil)))
	}
	if err != nil {
		return err
	}
	if record.Data, err = json.Marshal(output); err != nil {
		return err
	}
	return e.to.AppendRecord(record)
}

// A stream is redacted in blocks. Each is searched together with the start of the next,
// so nothing shorter than the overlap can hide at a boundary.
const (
	blockSize = 4 << 20
	overlap   = 1 << 20
)

func newRedactingReader(r io.Reader, find func(raw []byte, leaked bool) []span, leaked bool, count tally) io.Reader {
	return &redactingReader{in: r, spans: func(raw []byte) []span { return find(raw, leaked) }, count: count}
}

type redactingReader struct {
	in    io.Reader
	spans func([]byte) []span
	count tally
	held  bytes.Buffer
	out   []byte
	ended bool
}

func (r *redactingReader) Read(p []byte) (int, error) {
	for len(r.out) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if _, err := r.held.ReadFrom(io.LimitReader(r.in, int64(blockSize+overlap-r.held.Len()))); err != nil {
			return 0, err
		}
		raw := r.held.Bytes()
		spans, end := r.spans(raw), len(raw)
		r.ended = end < blockSize+overlap
		if !r.ended {
			end = blockSize + max(0, bytes.IndexAny(raw[blockSize:blockSize+overlap/2], " \n")+1)
			for i, s := range spans {
				if s.start >= end {
					spans = spans[:i]
					break
				}
				end = max(end, s.end)
			}
		}
		r.out = replace(r.held.Next(end), spans, r.count)
	}
	n := copy(p, r.out)
	r.out = r.out[n:]
	return n, nil
}
