package spill

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// keepMany keeps three times the budget, checks that each text comes back, and counts the bytes that stayed in memory.
func keepMany(t *testing.T) (held int) {
	var store Store
	var texts []string
	var kept []Text
	for i, size := 0, 0; size < 3*budget; i++ {
		texts = append(texts, strings.Repeat(fmt.Sprint(i, " <é\xff\x00"), i%300))
		kept, size = append(kept, store.Keep(TextOf(texts[i]))), size+len(texts[i])
	}
	for i, text := range kept {
		streamed, err := io.ReadAll(text.Reader())
		require.NoError(t, err)
		require.Equal(t, []any{texts[i], texts[i], len(texts[i]), true, false},
			[]any{text.String(), string(streamed), text.Len(), text.Is(texts[i]), text.Is(texts[i] + " ")})
		held += len(text.held)
	}
	return held
}

func TestTextsBeyondTheBudgetGoToAFileWithNoName(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	require.Less(t, keepMany(t), budget+budget/10)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestWithoutATemporaryFolderNothingIsLost(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	require.GreaterOrEqual(t, keepMany(t), 3*budget)
}

func TestAFailedDiskGivesNoWrongText(t *testing.T) {
	store := Store{held: budget}
	text := store.Keep(TextOf(strings.Repeat("x", 1000)))
	require.NoError(t, store.file.Truncate(500))
	require.Panics(t, func() { _ = text.String() })
}

func TestAListKeepsItsOrder(t *testing.T) {
	store, list := Store{held: budget}, &List[int]{}
	var want []int
	for i := range 1000 {
		list.Add(i)
		want = append(want, i)
		if i%300 == 100 {
			require.NoError(t, list.MoveTo(&store))
		}
	}
	require.Len(t, list.latest, 299)
	require.Equal(t, want, list.All())
	require.Equal(t, 1000, list.Len())
}

func TestJSONIsThatOfThePlainTypes(t *testing.T) {
	type kept struct {
		Text, NoText Text
		Raw, NoRaw   JSON
		List         *List[string]
	}
	const text, raw = "<a>\xff\u2028\n", `{"b": "<\u0041>"}`
	value := kept{Text: TextOf(text), Raw: JSONOf(raw), List: &List[string]{}}
	value.List.Add("<")
	got, err := json.Marshal(value)
	require.NoError(t, err)
	want, err := json.Marshal(struct {
		Text, NoText string
		Raw, NoRaw   json.RawMessage
		List         []string
	}{Text: text, Raw: []byte(raw), List: []string{"<"}})
	require.NoError(t, err)
	require.Equal(t, string(want), string(got))

	var read kept
	require.NoError(t, json.Unmarshal(got, &read))
	require.Equal(t, []any{"<a>\ufffd\u2028\n", "<A>", []string{"<"}}, []any{read.Text.String(), read.Raw.Get("b").Str, read.List.All()})
}
