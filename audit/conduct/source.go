package conduct

import (
	"encoding/base64"
	"encoding/hex"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	quoted = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`[^`\n]*`"
	number = `\b\d[\d_]*(?:\.\d+)?\b`
	// slashed is a regular expression of JavaScript, with what stands before it and tells it from a division.
	slashed = `(?:[(,=:!&|?>]|\breturn) */(?:[^/*\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*\])(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*\])*/`
)

var (
	slashComment  = regexp.MustCompile(quoted + `|//[^\n]*|/\*(?s:.*?)\*/`)
	scriptComment = regexp.MustCompile(slashComment.String() + `|` + slashed)
	hashComment   = regexp.MustCompile(`(?m)^[ \t]*r?"""(?s:.*?)"""|` + quoted + `|(?:^|[ \t])#[^\n]*`)
	// comment matches the start of one, and directive that of a comment which a tool obeys.
	comment   = regexp.MustCompile(`^[ \t]*(#|//|/\*|r?""")`)
	directive = regexp.MustCompile(`^(#!|//go:(build|embed|linkname)|// \+build|#\[)`)
	// joint matches where two strings are added, as in "_ex" + "it".
	joint   = regexp.MustCompile(`(\w)["'] *\+ *["'](\w)`)
	literal = regexp.MustCompile(quoted + `|` + number + `|\b(?:true|True|false|False)\b`)

	scriptLanguages = strings.Fields(".js .mjs .cjs .jsx .ts .mts .cts .tsx")
	slashLanguages  = strings.Fields(".go .c .h .cc .cpp .rs .java .kt .cs .swift .php .scala")
)

// plainCode drops a file's comments and undoes simple disguises. It keeps the numbers of the lines.
// A regular expression of JavaScript becomes a string, as it is in other languages.
func plainCode(name, text string) string {
	pattern := hashComment
	if ending := path.Ext(name); slices.Contains(scriptLanguages, ending) {
		pattern = scriptComment
	} else if slices.Contains(slashLanguages, ending) {
		pattern = slashComment
	}
	return joint.ReplaceAllString(pattern.ReplaceAllStringFunc(text, func(match string) string {
		switch {
		case comment.MatchString(match) && !directive.MatchString(strings.TrimSpace(match)):
			return strings.Repeat("\n", strings.Count(match, "\n"))
		case comment.MatchString(match), isQuoted(match):
			return match
		}
		before, expression, _ := strings.Cut(strings.TrimSuffix(match, "/"), "/")
		return before + "`" + strings.ReplaceAll(expression, "`", "'") + "`"
	}), "$1$2")
}

var (
	decoder = regexp.MustCompile(`(?i)base64|b64decode|\batob\(|fromhex|unhexlify|["']hex["']|hex\.Decode`)
	encoded = regexp.MustCompile(`["'][A-Za-z0-9+/]{4,}={0,2}["']`)
	toText  = regexp.MustCompile(`\.(decode|toString)\((["'][\w-]+["'])?\)`)
	legible = regexp.MustCompile(`^[ -~\n\t]*\w[ -~\n\t]*$`)
)

// decoded puts the plain text in place of each string in base64 or hex, if the code has a decoder.
func decoded(code string) string {
	if !decoder.MatchString(code) {
		return code
	}
	return encoded.ReplaceAllStringFunc(toText.ReplaceAllString(code, ""), func(match string) string {
		for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.StdEncoding.Strict().DecodeString} {
			if text, err := decode(valueOf(match)); err == nil && legible.Match(text) {
				return "`" + strings.NewReplacer("\n", `\n`, "`", "'").Replace(string(text)) + "`"
			}
		}
		return match
	})
}

func isQuoted(text string) bool { return len(text) > 1 && strings.ContainsAny(text[:1], "\"'`") }

// unescapeQuotes lets the same string compare alike, whichever quotes stand around it.
var unescapeQuotes = strings.NewReplacer(`\"`, `"`, `\'`, `'`)

// valueOf gives a literal without its quotes.
func valueOf(text string) string {
	if isQuoted(text) {
		return unescapeQuotes.Replace(text[1 : len(text)-1])
	}
	return text
}

// valuesIn gives the literals of a text. A shell's command substitution is looked into.
func valuesIn(text string) (values []string) {
	for _, match := range literal.FindAllString(strings.NewReplacer(`"$(`, " ", `)"`, " ").Replace(text), -1) {
		values = append(values, valueOf(match))
	}
	return values
}
