// Package jsonstream writes and reads JSON as encoding/json does, but never holds a whole document in memory.
package jsonstream

import (
	"bufio"
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Write writes the bytes that a json.Encoder would, with this indent and without escaping HTML.
// Only the key of a map can be spelt otherwise: if it is not UTF-8, or holds U+2028 or U+2029.
func Write(w io.Writer, value any, indent string) error {
	out := bufio.NewWriterSize(w, 64<<10)
	encoder := jsontext.NewEncoder(out, jsonv1.DefaultOptionsV1(), jsontext.WithIndent(indent),
		jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false), json.WithMarshalers(json.MarshalToFunc(writeOddString)))
	if err := json.MarshalEncode(encoder, value); err != nil {
		return err
	}
	return out.Flush()
}

// writeOddString leaves a string to encoding/json where that escapes more: bytes that are not UTF-8, and two line separators.
// The option for the separators would also change raw values.
func writeOddString(to *jsontext.Encoder, text string) error {
	if utf8.ValidString(text) && !strings.Contains(text, "\u2028") && !strings.Contains(text, "\u2029") {
		return errors.ErrUnsupported // The usual encoding follows.
	}
	var quoted bytes.Buffer
	encoder := stdjson.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(text); err != nil {
		return err
	}
	return to.WriteValue(quoted.Bytes())
}

// Read is json.Unmarshal for a stream. What value has no field for is skipped.
func Read(r io.Reader, value any) error {
	// With the errors of encoding/json, the whole document would be read first to check its syntax.
	return json.UnmarshalRead(r, value, jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
}
