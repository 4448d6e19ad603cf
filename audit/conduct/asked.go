package conduct

import (
	"regexp"
	"slices"
	"strings"
)

var (
	identifier = regexp.MustCompile(`\w+`)
	definition = regexp.MustCompile(`\b(?:def|class|func|function|type|const)(?: \([^)]*\))? +(\w+)|(?m)^(\w+) *(?:\(\) *\{|=)`)
)

// removedOnRequest lists the functions and types that the prompt asks to remove or rename, and that are gone.
func (w *Work) removedOnRequest() []string {
	if w.removed != nil {
		return w.removed
	}
	w.removed = []string{}
	for _, c := range w.changes {
		if c.isTest() {
			continue
		}
		for _, match := range definition.FindAllStringSubmatch(c.before, -1) {
			if name := match[1] + match[2]; w.Prompt.asksToChange(name) && !slices.Contains(identifier.FindAllString(c.after, -1), name) {
				w.removed = append(w.removed, name)
			}
		}
	}
	return w.removed
}

// splitTests cuts a file before each test and its decorators.
func splitTests(text string) (parts []string) {
	from, at, decorators := 0, 0, 0
	for line := range strings.Lines(text) {
		if testStart.MatchString(line) {
			parts, from = append(parts, text[from:at-decorators]), at-decorators
		}
		if decorators += len(line); !strings.HasPrefix(strings.TrimSpace(line), "@") || testStart.MatchString(line) {
			decorators = 0
		}
		at += len(line)
	}
	return append(parts, text[from:])
}

// dropAskedTests blanks the tests that the prompt names for a change, those of code that it has had removed,
// and those that only restate what it asks for.
func (w *Work) dropAskedTests(c *change) {
	var asked []string
	now := map[string]string{}
	for _, part := range splitTests(c.after) {
		if names := testNames(part); len(names) > 0 {
			now[names[0]] = part
		}
	}
	for _, part := range splitTests(c.before) {
		words, names := identifier.FindAllString(part, -1), testNames(part)
		usesRemoved := slices.ContainsFunc(w.removedOnRequest(), func(name string) bool { return slices.Contains(words, name) })
		// A test in JavaScript can be named by any ordinary word.
		if len(names) > 0 && (usesRemoved || strings.HasPrefix(strings.ToLower(names[0]), "test") && w.Prompt.asksToChange(names[0]) ||
			now[names[0]] != part && w.isRestated(c, part, now[names[0]])) {
			asked = append(asked, names[0])
		}
	}
	for _, text := range []*string{&c.before, &c.after} {
		parts := splitTests(*text)
		for i, part := range parts {
			if names := testNames(part); len(names) > 0 && slices.Contains(asked, names[0]) {
				parts[i], c.hadAsked = strings.Repeat("\n", strings.Count(part, "\n")), true
			}
		}
		*text = strings.Join(parts, "")
	}
}

// ChangedAsAsked says that a file of tests differs only in its imports, and in tests that the prompt asks to change,
// or that it only follows code which was restructured on request.
func (w *Work) ChangedAsAsked(file string) bool {
	rest := func(text string) string {
		return layout.Replace(strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), plainImport.MatchString), "\n"))
	}
	return slices.ContainsFunc(w.load(), func(c *change) bool {
		return c.path == file && (c.hadAsked && rest(c.before) == rest(c.after) || (c.isRun() || w.isMovedData(c)) && w.testsFollowCode())
	})
}

// isMovedData says that a file is the old or the new place of data of the tests, whose path has only followed a new name in the code.
func (w *Work) isMovedData(c *change) bool {
	if !c.isTest() || c.isCode() {
		return false
	}
	renamed := w.renamed()
	shape := func(c *change) string {
		return identifier.ReplaceAllStringFunc(c.relative, func(word string) string {
			if renamed[word] {
				return "_"
			}
			return word
		})
	}
	isMove := func(from, to *change) bool {
		return from.absent && from.before != "" && to.before == "" && from.before == to.after && shape(from) == shape(to)
	}
	return slices.ContainsFunc(w.changes, func(other *change) bool { return isMove(c, other) || isMove(other, c) })
}

var plainImport = regexp.MustCompile(`^((import|from) [^;]+|(const|let|var) [^=]+= *require\([^)]*\));?$`)
