package stream

import (
	"bytes"
	"io"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/atif"
)

// A file's format is told from its first detectLines lines. No more are read once detectBytes have passed and one fits a format.
const (
	detectLines = 200
	detectBytes = 8 << 20
)

// Detect returns a file's format, told by its content, or "" if it has none that is known.
func Detect(file io.ReaderAt) (string, error) {
	fromStart := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	if atif.Is(decoded(fromStart())) {
		return atif.Format, nil
	}
	var events []string
	var candidates []Format
	lines, size := 0, 0
	err := eachSavedEvent(fromStart(), func(line []byte, _, _ bool) bool {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			return true
		}
		lines, size = lines+1, size+len(line)
		if size > detectBytes && candidates != nil {
			return false
		}
		if line[0] == '{' {
			event := string(line)
			candidates = addCandidates(candidates, gjson.Parse(event))
			if size <= detectBytes && gjson.Valid(event) {
				events = append(events, event)
			}
		}
		return lines < detectLines
	})
	if err != nil {
		return "", err
	}
	for _, format := range candidates {
		if !onlyLooksLike(format, events) {
			return format.Name, nil
		}
	}
	start, err := io.ReadAll(io.LimitReader(decoded(fromStart()), detectBytes))
	for _, format := range Formats() {
		if format.Document && format.Detect(gjson.ParseBytes(start)) {
			return format.Name, err
		}
	}
	return "", err
}

func addCandidates(candidates []Format, event gjson.Result) []Format {
	for _, format := range Formats() {
		listed := slices.ContainsFunc(candidates, func(f Format) bool { return f.Name == format.Name })
		if !listed && !format.Document && format.Detect(event) {
			candidates = append(candidates, format)
		}
	}
	return candidates
}

// onlyLooksLike says whether a format would miss what some events hold: it reads no call though unknown events hold some,
// or it reads nothing that was said or done though some events are unknown. Other agents borrow the outline of a format.
func onlyLooksLike(format Format, events []string) bool {
	r := newReader(traces.SessionStarted{Client: format.Name, Imported: true}, nil)
	r.Surveying = true
	parser := format.NewParser(r)
	for _, event := range events {
		r.Line++
		r.readEvent(parser, event)
	}
	return len(r.seen) == 0 && (r.hasUnknownCall || r.Log.Unknown > 0 && !r.hasText && !r.Log.Terminal && r.lastCopied == 0)
}

// Links checks an ATIF file and returns the other files that it names. rejection says why it is not valid.
func Links(in io.Reader) (links atif.Links, rejection string, err error) {
	log, links, err := atif.Read(traces.SessionStarted{Client: atif.Format}, decoded(in), nil)
	if err != nil {
		return links, "", err
	}
	return links, log.Rejection, nil
}
