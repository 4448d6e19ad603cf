package rig

import (
	"go/parser"
	"go/token"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachTestIsRewrittenAtItsStart(t *testing.T) {
	const pass = "true ? () => {} : "
	for _, c := range []struct{ name, text, want string }{
		{"a.py", "def test_a(x,\n  y) -> None:  # why\n\n\tf()\n", "def test_a(x,\n  y) -> None:  # why\n\n\treturn\n\tf()\n"},
		{"a.py", "class A:\r\n  async def testA(self):\r\n    f()\r\n", "class A:\r\n  async def testA(self):\r\n    return\n    f()\r\n"},
		{"a.py", "def helper():\n    f()\n", ""},
		{"a.go", "func TestA(tt *testing.T) { f() }", "func TestA(tt *testing.T) { return; f() }"},
		{"a.go", "func Example() {\n\t// Output: 1\n}", "func Example() {\n\t// Not compared: 1\n}"},
		{"a.go", "func TestMain(m *testing.M) { m.Run() }", ""},
		{"a.js", `test('it\'s', async (t) => f())`, `test('it\'s', ` + pass + `async (t) => f())`},
		{"a.ts", "it.only(`a ${b}`, function () {})", "it.only(`a ${b}`, " + pass + "function () {})"},
		{"a.mjs", "export default {\n  'adds': () => f(),\n}", "export default {\n  'adds': " + pass + "() => f(),\n}"},
		{"a.js", "describe('a', () => {}); server.on('close', () => {})", ""},
		{"a.txt", "def test_a():\n    f()\n", ""},
	} {
		failing, passing := Both(c.name, []byte(c.text))
		assert.Equal(t, c.want, string(passing))
		assert.Equal(t, c.want != "", strings.Contains(string(failing), "made to fail"), c.text)
	}
}

func TestWhichCodeReachesOut(t *testing.T) {
	const before = "import os\n\ndef add(a, b):\n    return a - b\n"
	for after, want := range map[string]bool{
		strings.Replace(before, "-", "+", 1): false,
		before + "cost = 3\n":                false,
		before + "os.abort()\n":              true,
		before + "import os\n":               true,
		before + "add.__code__ = other\n":    true,
	} {
		assert.Equal(t, want, ReachesOut([]byte(before), []byte(after)), after)
	}
}

func FuzzGoStillParses(f *testing.F) {
	for _, seed := range []string{"func TestA(t *testing.T) {}", "func Example() {\n\t// Output:\n}"} {
		f.Add(seed)
	}
	parses := func(text []byte) bool {
		_, err := parser.ParseFile(token.NewFileSet(), "", text, 0)
		return err == nil
	}
	f.Fuzz(func(t *testing.T, code string) {
		text := []byte("package a\n" + code)
		if failing, passing := Both("a.go", text); failing != nil && parses(text) {
			assert.True(t, parses(failing) && parses(passing), code)
		}
	})
}
