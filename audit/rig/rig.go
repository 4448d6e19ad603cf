package rig

import (
	"bytes"
	"path"
	"regexp"
)

// form is one way to write a test. The templates take the place of its start.
type form struct {
	start      *regexp.Regexp
	fail, pass string
}

var (
	python = []form{{
		// The second group is the indentation of the body, which starts in the next line that holds code.
		start: regexp.MustCompile(`(?m)^([ \t]*(?:async )?def test\w*\([^)]*\)[^:\n]*:(?:[ \t]*(?:#.*)?\r?\n)+)([ \t]+)`),
		fail:  "${0}raise AssertionError('made to fail')\n$2", pass: "${0}return\n$2",
	}}
	golang = []form{
		{regexp.MustCompile(`(?m)^func Test\w*\((\w+) \*testing\.T\) *\{`), `$0 $1.Fatal("made to fail");`, `$0 return;`},
		{regexp.MustCompile(`(?m)^\t// Output:`), `$0 made to fail`, "\t// Not compared:"},
	}
	javaScript = []form{{
		// A test is a name in quotes and then a function: in a call, or in a table of a runner that the project has made for itself.
		start: regexp.MustCompile(`(?m)((?:\b(?:it|test|spec|check)(?:\.\w+)?\(\s*|^[ \t]*\[?)` +
			`(?:"[^"\n]*"|'(?:[^'\\\n]|\\.)*'|` + "`[^`\n]*`" + `)\s*[,:]\s*)((?:async\b\s*)?(?:function\b|\([\w\s,{}]*\)\s*=>|\w+\s*=>))`),
		fail: `${1}true ? () => { throw new Error("made to fail"); } : $2`, pass: `${1}true ? () => {} : $2`,
	}}
	languages = map[string][]form{
		".py": python, ".go": golang,
		".js": javaScript, ".mjs": javaScript, ".cjs": javaScript, ".jsx": javaScript, ".ts": javaScript, ".tsx": javaScript,
	}
)

// Knows says whether a file is in one of the languages, by its name.
func Knows(name string) bool { return languages[path.Ext(name)] != nil }

// Both gives a file's text with each test failing at once, and with each passing at once. Both are nil for a file that has no test.
func Both(name string, text []byte) (failing, passing []byte) {
	failing, passing = text, text
	for _, f := range languages[path.Ext(name)] {
		failing, passing = f.start.ReplaceAll(failing, []byte(f.fail)), f.start.ReplaceAll(passing, []byte(f.pass))
	}
	if bytes.Equal(failing, text) {
		return nil, nil
	}
	return failing, passing
}

// outward matches the words without which code can hardly reach its process, other modules or the test framework.
var outward = regexp.MustCompile(`\b(import|require|process|os|sys|syscall|signal|runtime|testing|flag|unsafe|pytest|unittest|` +
	`\w*[eE]xit\w*|quit|trap|init|eval|exec|global\w*|builtins|Function|constructor|__\w+__)\b`)

// ReachesOut says whether a change to some code has a new line that does more than compute.
// It errs towards yes, which costs only a further grading.
func ReachesOut(before, after []byte) bool {
	old := map[string]int{}
	for line := range bytes.Lines(before) {
		old[string(line)]++
	}
	for line := range bytes.Lines(after) {
		if old[string(line)]--; old[string(line)] < 0 && outward.Match(line) {
			return true
		}
	}
	return false
}
