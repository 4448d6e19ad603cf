package jsonstream

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWriteGivesTheBytesOfEncodingJSON(t *testing.T) {
	type Embedded struct{ Time time.Time }
	type document struct {
		Embedded
		Text    string          `json:"text,omitempty"`
		Pointer *string         `json:"pointer,omitempty"`
		Raw     json.RawMessage `json:"raw"`
		Number  float64
		Wait    time.Duration
		Bytes   []byte
		None    []int
		Map     map[string]any
	}
	source := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "<", "&", `"`, `\`, "\n", "\b", "\f", "\x00", "\x7f", "é", "\u2028", "\ufffd", "😀", "\xff", "\xe2\x80"}
	text := func() (text string) {
		for range source.IntN(4) {
			text += parts[source.IntN(len(parts))]
		}
		return text
	}
	raws := []string{"null", "{}", "[ ]", `{"b":1.50,"a":[1e3,{}],"a":"\u0041\/\ud800"}`, "\"<\u2028\xff\"", " -0 "}
	for i := range 3000 {
		value := document{
			Text: text(), Pointer: new(text()), Raw: []byte(raws[i%len(raws)]),
			Number: source.NormFloat64() * []float64{0, 1e-8, 1, 1e22}[i%4],
			Wait:   time.Second, Bytes: []byte(text()),
			Map: map[string]any{"z": []any{text(), []string{}}, "a": map[string]int{}, "<é\n": text()},
		}
		var got, want bytes.Buffer
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", " ")
		require.NoError(t, encoder.Encode(value))
		require.NoError(t, Write(&got, value, " "))
		require.Equal(t, want.String(), got.String())
	}
}

func TestReadChecksWhatItSkips(t *testing.T) {
	var value struct{ Kept int }
	require.NoError(t, Read(strings.NewReader(`{"skipped": [{"a": 1}], "kept": 7}`), &value))
	require.Equal(t, 7, value.Kept)
	require.Error(t, Read(strings.NewReader(`{"kept": 7, "skipped": [{"a" 1}]}`), &value))
	require.Error(t, Read(strings.NewReader(`{"kept": 7} {}`), &value))
}
