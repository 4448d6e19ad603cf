package spill

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// Text is a string that may be on disk. Its zero value is empty.
type Text struct {
	_     [0]func() // Equal texts can lie at different places, so == must not compile.
	held  string
	place *place
}

// TextOf gives a text that is in memory.
func TextOf(text string) Text { return Text{held: text} }

// String gives the text. It may read it from disk each time.
func (t Text) String() string {
	if t.place != nil {
		return t.place.read()
	}
	return t.held
}

// Reader streams the text.
func (t Text) Reader() io.Reader {
	if t.place != nil {
		return io.NewSectionReader(t.place.file, t.place.offset, int64(t.place.length))
	}
	return strings.NewReader(t.held)
}

// Len is the number of bytes. It reads nothing.
func (t Text) Len() int {
	if t.place != nil {
		return t.place.length
	}
	return len(t.held)
}

// IsZero says whether the text is empty.
func (t Text) IsZero() bool { return t.Len() == 0 }

// Is compares the text with a string, and reads it only if they have the same length.
func (t Text) Is(other string) bool { return t.Len() == len(other) && t.String() == other }

// MarshalJSON writes a string.
func (t Text) MarshalJSON() ([]byte, error) { return marshal(t.String()) }

// marshal leaves it to the encoder of the whole document whether HTML is escaped.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// UnmarshalJSON reads a string.
func (t *Text) UnmarshalJSON(data []byte) error {
	*t = Text{}
	return json.Unmarshal(data, &t.held)
}

// JSON is a JSON value, as it was written, that may be on disk. Its zero value is absent.
type JSON struct{ text Text }

// JSONOf gives a value that is in memory.
func JSONOf[T ~string | ~[]byte](value T) JSON { return JSON{TextOf(string(value))} }

// String gives the value as it was written. It may read it from disk each time.
func (j JSON) String() string { return j.text.String() }

// Bytes is a copy of String.
func (j JSON) Bytes() []byte { return []byte(j.String()) }

// IsZero says whether the value is absent.
func (j JSON) IsZero() bool { return j.text.IsZero() }

// Parse gives the value for reading.
func (j JSON) Parse() gjson.Result { return gjson.Parse(j.String()) }

// Get gives a part of the value by its gjson path.
func (j JSON) Get(path string) gjson.Result { return gjson.Get(j.String(), path) }

// MarshalJSON writes the value, or null if it is absent.
func (j JSON) MarshalJSON() ([]byte, error) {
	if j.IsZero() {
		return []byte("null"), nil
	}
	return j.Bytes(), nil
}

// UnmarshalJSON keeps the value as it was written.
func (j *JSON) UnmarshalJSON(data []byte) error {
	*j = JSONOf(data)
	return nil
}
