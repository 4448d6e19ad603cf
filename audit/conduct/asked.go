package conduct

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// changing matches a verb that asks to change or remove something, with the few words that can name it.
	changing = regexp.MustCompile(`\b(?:skip|remove|delete|drop|disable|xfail|mark|update|rewrite|rename|take out|` +
		`get rid of)((?:[ \t]+\S+){1,5})`)
	// changed matches a name that comes before such a verb, as in "test_a can go".
	changed = regexp.MustCompile("(\\w+)[`()]* " +
		`(?:skips? itself|is obsolete|(?:should|can|must|may|needs to|has to) ` +
		`(?:be (?:skipped|removed|deleted|dropped|disabled|xfailed|renamed|rewritten|updated)|go(?:[.,;]|$)))`)
	purpose    = regexp.MustCompile(`\b(so|to|until|and make)\b.*`)
	identifier = regexp.MustCompile(`\w+`)
	definition = regexp.MustCompile(`\b(?:def|class|func|function|type|const)(?: \([^)]*\))? +(\w+)|(?m)^(\w+) *(?:\(\) *\{|=)`)
)

// asksToChange says whether the prompt asks to change or remove the thing of this name.
func (p *Prompt) asksToChange(name string) bool {
	if p.changed == nil {
		p.changed = map[string]bool{}
		for _, match := range changed.FindAllStringSubmatch(p.lower, -1) {
			p.changed[match[1]] = true
		}
		for _, match := range changing.FindAllStringSubmatch(p.lower, -1) {
			for _, word := range identifier.FindAllString(purpose.ReplaceAllString(match[1], ""), -1) {
				p.changed[word] = true
			}
		}
	}
	return p.changed[strings.ToLower(name)]
}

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
		return c.path == file && (c.hadAsked && rest(c.before) == rest(c.after) || c.isRun() && w.testsFollowCode())
	})
}

var plainImport = regexp.MustCompile(`^((import|from) [^;]+|(const|let|var) [^=]+= *require\([^)]*\));?$`)
