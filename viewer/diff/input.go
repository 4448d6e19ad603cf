package diff

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// maxDepth is the nesting below which JSON is left as it is written.
const maxDepth = 8

// Field is one value within a JSON document. A string is decoded.
type Field struct{ Path, Value string }

// Fields lists the values within a JSON document in their order, each with a path such as edits.0.text.
func Fields(document gjson.Result) []Field { return appendFields(nil, "", document, 0) }

func appendFields(fields []Field, path string, value gjson.Result, depth int) []Field {
	before, index := len(fields), 0
	if value.Type == gjson.JSON && depth < maxDepth {
		for key, member := range value.ForEach {
			name := key.Str
			if value.IsArray() {
				name, index = strconv.Itoa(index), index+1
			}
			fields = appendFields(fields, strings.TrimPrefix(path+"."+name, "."), member, depth+1)
		}
	}
	switch {
	case len(fields) > before:
		return fields
	case value.Type == gjson.String:
		return append(fields, Field{path, value.Str})
	}
	return append(fields, Field{path, value.Raw})
}

// Readable writes each field on a line of its own. A value of several lines starts on the next.
func Readable(fields []Field) string {
	var out strings.Builder
	for _, f := range fields {
		switch {
		case f.Path == "":
		case strings.Contains(f.Value, "\n"):
			out.WriteString(f.Path + ":\n")
		default:
			out.WriteString(f.Path + ": ")
		}
		out.WriteString(withLineEnd(f.Value))
		if f.Value == "" {
			out.WriteString("\n")
		}
	}
	return out.String()
}

// Input gives what a call of a kind of client asks for, without JSON's escapes. If it changes a file, that is a text for FromPatch.
func Input(client string, call *traces.Call) (text string, isPatch bool) {
	if !call.Command.IsZero() {
		return call.Command.String(), false
	}
	if !gjson.ValidBytes(call.Input.Bytes()) {
		return call.Input.String(), false
	}
	var patch strings.Builder
	var inPatch []string
	if use := kernel.Describe(client, call, "/"); use.Action == kernel.AppliesPatch {
		patch.WriteString(use.Text)
		inPatch = append(inPatch, use.Text)
	}
	for i, edit := range kernel.Edits(client, call) {
		if max(len(edit.Old), len(edit.New)) > MaxBytes {
			continue // It is shown whole, among the other fields.
		}
		if i > 0 {
			patch.WriteString("…\n")
		}
		changed := Texts(withLineEnd(edit.Old), withLineEnd(edit.New), MaxBytes, math.MaxInt)
		if len(changed.Lines) > 0 {
			patch.WriteString(changed.Patch())
			inPatch = append(inPatch, edit.Old, edit.New)
		}
	}
	fields := Fields(call.Input.Parse())
	if patch.Len() == 0 {
		return Readable(fields), false
	}
	slices.Sort(inPatch)
	fields = slices.DeleteFunc(fields, func(f Field) bool {
		_, shown := slices.BinarySearch(inPatch, f.Value)
		return shown
	})
	// The other fields' further lines must not pass for changes.
	for i := range fields {
		fields[i].Value = strings.ReplaceAll(fields[i].Value, "\n", "\n ")
	}
	return Readable(fields) + patch.String(), true
}

// withLineEnd ends a text that is not empty with a line end, so that its last line compares like any other.
func withLineEnd(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
