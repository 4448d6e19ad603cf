package stream

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/atif"
)

// maxLine is the longest line that is read as an event.
const maxLine = 256 << 20

// Read returns a session's stream in normal form, or nil for a client that gives none.
// cut says that belljar ended the client, so that the stream is checked only as far as it goes.
// The texts of the steps go to store. A stream that is not recognised is no error: see Log.Rejection.
func Read(started traces.SessionStarted, in io.Reader, cut bool, store *spill.Store) (*traces.Log, error) {
	return read(newReader(started, store), in, cut)
}

// Summarize is Read for an imported file, less the steps, which it does not hold in memory.
func Summarize(started traces.SessionStarted, in io.Reader) (*traces.Log, error) {
	return read(newReader(started, nil), in, false)
}

func read(r *Reader, in io.Reader, cut bool) (*traces.Log, error) {
	switch r.Started.Client {
	case "", commandKind:
		return nil, nil
	case atif.Format, atif.SubagentFormat:
		log, _, err := atif.Read(r.Started, decoded(in), r.store)
		return log, err
	}
	format := formatNamed(r.Started.Client)
	if format == nil {
		return nil, fmt.Errorf("the log format %.80q is not known: use the version of belljar that made this run", r.Started.Client)
	}
	r.answerTool = format.AnswerTool
	parser := format.NewParser(r)
	visit := func(line []byte, whole, tooLong bool) bool {
		if tooLong {
			r.Line++
			r.unrecognised(fmt.Sprintf("the line is longer than %d MiB", maxLine>>20), string(line[:maxExcerpt]))
		} else {
			r.readLine(parser, line, whole, cut)
		}
		return true
	}
	var err error
	switch {
	case format.Document:
		err = r.readDocument(parser, in)
	case r.Live:
		err = eachLine(in, visit)
	default:
		err = eachSavedEvent(in, visit)
	}
	if err != nil {
		return nil, err
	}
	r.Copied = false
	parser.Finish()
	r.finishCopies()
	if r.tokensUnknown {
		r.Log.Tokens = nil
	}
	if r.Line == 0 && !cut {
		r.Reject("the client printed no event: its standard error may say why")
	} else if !r.Log.Terminal && !cut {
		r.Reject("the stream ends without its terminal event")
	}
	return r.Log, nil
}

func (r *Reader) readLine(parser Parser, line []byte, whole, cut bool) {
	r.Line++
	line = bytes.Trim(line, " \t\r\n")
	if len(line) == 0 {
		return
	}
	switch why, start := r.invalid(line), line[:min(len(line), maxExcerpt)]; {
	case why == "":
		r.readEvent(parser, string(line))
	case !whole && cut:
	case !whole && line[0] == '{' && !json.Valid(line):
		r.unrecognised("the last line is cut", string(start))
	default:
		r.unrecognised(why, string(start))
	}
}

// invalid says why a line is not one JSON object with a single meaning.
func (r *Reader) invalid(line []byte) string {
	if line[0] != '{' {
		return "the line is not a JSON object"
	}
	// Clients escape half a surrogate pair where they cut a text, so UTF-8 is checked apart.
	if r.Live && !utf8.Valid(line) {
		return "the line is not UTF-8"
	}
	if jsontext.Value(line).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return ""
	}
	_, err := jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowInvalidUTF8(true)).ReadValue()
	var syntax *jsontext.SyntacticError
	if errors.Is(err, jsontext.ErrDuplicateName) && errors.As(err, &syntax) {
		return fmt.Sprintf("the key %.80q occurs twice", syntax.JSONPointer.LastToken())
	}
	return "the line is not valid JSON"
}

// decoded drops a byte order mark, and reads UTF-16 where the mark says so.
func decoded(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder()))
}

// eachLine visits lines until visit returns false. whole is false for a last line with no end.
func eachLine(in io.Reader, visit func(line []byte, whole, tooLong bool) bool) error {
	buffered := bufio.NewReaderSize(in, 64<<10)
	for {
		line, err := buffered.ReadSlice('\n')
		size := len(line)
		if err == bufio.ErrBufferFull { //nolint:errorlint // ReadSlice does not wrap it.
			pieces := [][]byte{bytes.Clone(line)}
			for err == bufio.ErrBufferFull { //nolint:errorlint // As above.
				line, err = buffered.ReadSlice('\n')
				size += len(line)
				if size <= maxLine {
					pieces = append(pieces, bytes.Clone(line))
				} else {
					pieces = pieces[:1]
				}
			}
			line = bytes.Join(pieces, nil)
		}
		if err != nil && err != io.EOF {
			return err
		}
		if size == 0 || !visit(line, err == nil, size > maxLine) || err != nil {
			return nil
		}
	}
}
