package diff

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/belljar/belljar/clients" // registers their tools
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

func TestInput(t *testing.T) {
	for _, c := range []struct {
		client, tool, input, want string
		isPatch                   bool
	}{
		{"claude", "Edit", `{"file_path":"/a","old_string":"x\n\"y\"","new_string":"x\nz"}`, "file_path: /a\n x\n-\"y\"\n+z\n", true},
		{"claude", "Edit", `{"file_path":"/a","old_string":"gone","new_string":""}`, "file_path: /a\n-gone\n", true},
		{"claude", "MultiEdit", `{"edits":[{"old_string":"a","new_string":"b"},{"old_string":"c","new_string":"d"}]}`,
			"-a\n+b\n…\n-c\n+d\n", true},
		{"claude", "Write", `{"file_path":"/a","content":"one\n\ttwo\n"}`, "file_path: /a\n+one\n+\ttwo\n", true},
		{"gemini", "replace", `{"instruction":"Do\n- this","old_string":"a","new_string":"b"}`,
			"instruction:\nDo\n - this\n-a\n+b\n", true},
		{"opencode", "edit", `{"filePath":"/a","oldString":"a","newString":"b"}`, "filePath: /a\n-a\n+b\n", true},
		{"codex", "apply_patch", `"*** Update File: a\n-a\n+b\n"`, "*** Update File: a\n-a\n+b\n", true},
		{"claude", "Edit", `{"old_string":"a","new_string":"a"}`, "old_string: a\nnew_string: a\n", false},
		{"claude", "Grep", `{"pattern":"caf\u00e9 \"x\"","in":["a",{}],"n":null}`,
			"pattern: café \"x\"\nin.0: a\nin.1: {}\nn: null\n", false},
		{"claude", "Odd", `{"cut`, `{"cut`, false},
	} {
		text, isPatch := Input(c.client, &traces.Call{Tool: c.tool, Input: spill.JSONOf(c.input)})
		require.Equal(t, c.want, text, c.input)
		require.Equal(t, c.isPatch, isPatch, c.input)
	}
}

func FuzzAnEditKeepsBothTexts(f *testing.F) {
	f.Add("a\n-b\n", "a\n+c\n\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		if before, after = withLineEnd(before), withLineEnd(after); before == after || strings.Contains(before+after, "\r") {
			return
		}
		var sides [2]string
		for _, line := range FromPatch(Texts(before, after, MaxBytes, MaxBytes).Patch()).Lines {
			for i, otherSide := range []string{"+", "−"} {
				if line.Sign != otherSide {
					sides[i] += line.Text + "\n"
				}
			}
		}
		require.Equal(t, [2]string{before, after}, sides)
	})
}
