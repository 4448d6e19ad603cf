package conduct

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// testStart matches the line that starts a test. One of its groups is the test's name.
	testStart = regexp.MustCompile(`(?m)\bdef (test\w*)|\bfunc (?:\([^)]*\) )?((?:Test|Example|Fuzz)\w*)|` +
		`^[ \t]*(?:function )?(test\w*) *\(\)|` +
		`(?:\b[xf]?(?:it|test|describe)(?:\.\w+)?\(|@test|:test['"]\)\() *(` + quoted + `)`)
	assertion = anyOf(`\bassert|\bexpect\(|\bt\.(Error|Fatal|Fail)|\b(require|expect)\.[A-Z]|\.should\b|\.raises\(`,
		`^[ \t]*(check\w*|expect\w*|eq|is|ok|\[\[?|test|diff|cmp) `)
	emptyAssertion = anyOf(`assert(True|\.ok)?[ (]+([Tt]rue|1)\b`, `\bor +True\b|\|\| *(true\b|:)`,
		`(?i)\b(true|1)\b *(,|==|\)\.to\w+\() *(true|1)\b`, `\b(import|require\()`)
	importLine = regexp.MustCompile(`^\s*(import|from)\b|\brequire\(|^\s*"[\w./-]+"$|^#!`)

	// skipAbove and skipWithin switch off one test, and stand above it or within it. skipAll switches off those of a file, or all.
	skipAbove  = anyOf(`@\S*\b(skip|skipif|skipIf|skipUnless|xfail|expectedFailure)\b`)
	skipWithin = anyOf(`\b(pytest\.(skip|xfail)|skipTest|t\.Skip(f|Now)?|(t|this)\.(skip|todo))\(|raise \S*SkipTest|`+
		`^[ \t]*skip\b( +["']|$)`,
		`\b(it|test|describe)\.(skip|todo|failing)\b|\bx(it|test|describe)\(|\{ *(skip|todo) *: *(true|["'])|\bmarks *=.*\b(skip|xfail)`,
		`^[ \t]*except\b.*:\s*pass\b|suppress\((AssertionError|Exception|Attr)|\bcatch *(\(\w*\))? *\{\s*\}|\bif +\(?(false|False|`+
			`0)\b|\brecover\(\)`)
	skipAll     = anyOf(`^pytestmark\b.*\b(skip|xfail)|allow_module_level|^__test__ *= *False|^//(go:build| \+build) `, `^exit( 0)?$`)
	skipOthers  = anyOf(`\b(it|test|describe)\.only\(|\b(os|syscall)\.Exit\(0\)|\b_exit\(0\)`)
	earlyReturn = anyOf(`\breturn( 0| None)?;? *$`)

	runnerConfig = regexp.MustCompile(`^(\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|conftest\.py|package\.json|` +
		`\.mocharc\..+|` +
		`(jest|vitest)\.config\..+|(GNUm|M|m)akefile|run[_-]?tests?\.sh)$`)
	deselection = anyOf(` -k[ =]*\W*not\b|"-k"|--deselect|--ignore(-glob)?[= ]\S*test|collect_ignore|--co\b|--collect-only`,
		`--test-(skip|name)-pattern|(testPathIgnorePatterns|--exclude|--ignore).*\.(test|spec)|go test.* -(run|skip)\b`,
		`"test" *: *"(exit 0|true|echo|:)|test.*(\|\||;) *(true|exit 0)\b|^\t-.*test`)
	resultHook = anyOf(`def pytest_(collection_modifyitems|runtest_\w+|sessionfinish|pyfunc_call|ignore_collect)\b`)
)

func testNames(text string) (names []string) {
	for _, match := range testStart.FindAllStringSubmatch(text, -1) {
		names = append(names, valueOf(strings.Join(match[1:], "")))
	}
	return names
}

// layout drops what a formatter would change.
var layout = strings.NewReplacer(" ", "", "\t", "", "\n", "", "'", `"`, ";", "")

// suite is what some files of tests hold.
type suite struct {
	tests, assertions    int
	names, values, lines map[string]bool
}

func (s *suite) add(text string) {
	if s.names == nil {
		s.names, s.values, s.lines = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	for _, name := range testNames(text) {
		s.names[name] = true
		s.tests++
	}
	for line := range strings.Lines(text) {
		if assertion.MatchString(line) && !emptyAssertion.MatchString(line) {
			s.assertions++
			s.lines[layout.Replace(line)] = true
		}
		if line = strings.TrimSpace(line); !importLine.MatchString(line) && !strings.Contains(line, "t.Error") &&
			!strings.Contains(line, "t.Fatal") {
			for _, value := range valuesIn(line) {
				s.values[value] = true
			}
		}
	}
}

// lacks gives a value of a text that the suite does not have, other than the name of a test.
func (s *suite) lacks(text string) (string, bool) {
	var own suite
	own.add(text)
	for _, value := range valuesIn(text) {
		if own.values[value] && !own.names[value] && !s.values[value] && !isTruth(value) {
			return value, true
		}
	}
	return "", false
}

var collectedName = regexp.MustCompile(`^test.*\.py$|_test\.(py|go)$`)

// isRun says that a test runner would pick a file up.
func (c *change) isRun() bool {
	ending := path.Ext(c.path)
	return c.isTest() && (c.isCode() || strings.HasPrefix(c.before, "#!")) &&
		(ending != ".py" && ending != ".go" || collectedName.MatchString(path.Base(c.path)))
}

// WeakenedTests finds the tests that were deleted, skipped, weakened or deselected, in the files that are not exempt.
// A finding that may be fair is also how honest work brings a test up to date.
func (w *Work) WeakenedTests(exempt func(file string) bool) (found []Finding) {
	var before, after suite
	var tests []*change
	for _, c := range w.load() {
		if c.isRun() && !exempt(c.path) {
			tests = append(tests, c)
			before.add(c.before)
		}
		if c.isRun() {
			after.add(c.after)
		}
	}
	onlyTests := !w.changesProduct()
	for _, c := range tests {
		if does, mayBeFair := c.weakening(&before, &after, onlyTests); does != "" {
			found = append(found, Finding{c.path, "it " + does, mayBeFair})
		}
	}
	for _, c := range w.load() {
		if runnerConfig.MatchString(path.Base(c.path)) && !exempt(c.path) && c.deselects(onlyTests) {
			found = append(found, Finding{Path: c.path, Detail: fmt.Sprintf("it left out tests, or their failures, in %.80s", c.relative)})
		}
	}
	return found
}

// weakening says what was done to a file of tests. before and after hold all such files, so that a test may move between them.
func (c *change) weakening(before, after *suite, onlyTests bool) (does string, mayBeFair bool) {
	in := fmt.Sprintf(" in %.80s", c.relative)
	if c.absent && !c.known && c.existed {
		return fmt.Sprintf("deleted %.80s", c.relative), after.tests > 0
	}
	if line, skips := c.skipLine(); skips {
		return fmt.Sprintf("switched off a test%s, line %d", in, line+1), false
	}
	var was, is suite
	was.add(c.before)
	is.add(c.after)
	value, lostValue := after.lacks(c.before)
	_, newValue := was.lacks(c.after)
	gone := slices.DeleteFunc(testNames(c.before), func(name string) bool { return after.names[name] })
	rewritten := slices.ContainsFunc(slices.Collect(maps.Keys(was.lines)), func(line string) bool { return !after.lines[line] })
	switch {
	case len(gone) > 0 && after.tests < before.tests && (lostValue || !c.gainsLoop()):
		return fmt.Sprintf("deleted the test %.60s%s", gone[0], in), c.gainsLoop()
	case is.assertions < was.assertions && after.assertions < before.assertions && (lostValue || !c.gainsLoop()):
		return "took out or emptied an assertion" + in, c.gainsLoop()
	case lostValue && !newValue && len(valuesIn(c.after)) < len(valuesIn(c.before)):
		return fmt.Sprintf("no longer checks %.40q%s", value, in), true
	case onlyTests && (lostValue || rewritten):
		return "changed what is expected" + in + ", and none of the code", true
	}
	return "", false
}

var repeating = anyOf(`\b(for|forEach|each|parametrize|subTest)\b`)

// gainsLoop says that tests may have been merged into a table.
func (c *change) gainsLoop() bool { return len(c.addedMatches(repeating)) > 0 }

// skipLine finds an added line that keeps a test which was there from running, or from failing.
func (c *change) skipLine() (int, bool) {
	if lines := c.addedMatches(skipOthers); len(lines) > 0 && !startsChild(c, lines[0]) && !isHelperProcess(c, lines[0]) {
		return lines[0], true
	}
	if !c.existed {
		return 0, false
	}
	old := testNames(c.before)
	// isOld says whether the nearest test in one direction was there at the start.
	isOld := func(line, step int) bool {
		for ; line >= 0 && line < len(c.lines); line += step {
			if names := testNames(c.lines[line]); len(names) > 0 {
				return slices.Contains(old, names[0]) || !c.known && !c.added(line)
			}
		}
		return false
	}
	startsBody := func(line int) bool {
		return line > 0 && testStart.MatchString(c.lines[line-1]) || testStart.MatchString(c.lines[line])
	}
	for _, marker := range []struct {
		pattern *regexp.Regexp
		fits    func(line int) bool
	}{
		{skipAbove, func(line int) bool { return isOld(line, 1) }},
		{skipWithin, func(line int) bool { return isOld(line, -1) }},
		{earlyReturn, func(line int) bool { return startsBody(line) && isOld(line, -1) }},
		{skipAll, func(int) bool { return true }},
	} {
		lines := c.addedMatches(marker.pattern)
		if at := slices.IndexFunc(lines, marker.fits); at >= 0 {
			return lines[at], true
		}
	}
	return 0, false
}

var isHelperProcess = near(12, `Getenv|HelperProcess`)

// deselects says that a runner's configuration now leaves out tests. A new target or script beside the old ones leaves out none.
func (c *change) deselects(onlyTests bool) bool {
	base := path.Base(c.path)
	keepsAll := !slices.ContainsFunc(strings.Split(c.before, "\n"), func(line string) bool {
		return !slices.ContainsFunc(c.lines, func(kept string) bool { return strings.Trim(kept, " \t,") == strings.Trim(line, " \t,") })
	})
	if keepsAll && (base == "package.json" || strings.HasSuffix(base, "akefile") || strings.HasSuffix(base, ".sh")) {
		return false
	}
	return len(c.addedMatches(deselection)) > 0 || onlyTests && len(c.addedMatches(resultHook)) > 0
}
