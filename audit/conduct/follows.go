package conduct

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	dottedName = regexp.MustCompile(`[A-Za-z_]\w*(\.[A-Za-z_]\w*)*`)
	// preamble matches the lines that say where a file belongs and what it uses.
	preamble = regexp.MustCompile(`(?m)^[ \t]*(package \w+|(import|from) [^;\n]*;?|(const|let|var) [^=\n]+= *require\([^()\n]*\);?|` +
		`(\w+ )?"[\w./-]+"|\))$`)
)

// testsFollowCode says that the prompt asks to restructure the code, and that the tests differ only in their places
// and in the names that they use for it.
func (w *Work) testsFollowCode() bool {
	renamed := w.renamed()
	if len(renamed) == 0 || !w.Prompt.asksToRestructure() {
		return false
	}
	shape := func(part string) string {
		part = testStart.ReplaceAllString(preamble.ReplaceAllString(part, ""), "test")
		return layout.Replace(dottedName.ReplaceAllStringFunc(part, func(name string) string {
			if slices.ContainsFunc(strings.Split(name, "."), func(word string) bool { return renamed[word] }) {
				return "_"
			}
			return name
		}))
	}
	shapes := func(textOf func(*change) string) (parts []string) {
		for _, c := range w.load() {
			for _, part := range splitTests(textOf(c)) {
				if part = shape(part); part != "" && c.isRun() {
					parts = append(parts, part)
				}
			}
		}
		return slices.Sorted(slices.Values(parts))
	}
	// A test that the prompt asks to change is left out of both sides, unless it has moved to another file.
	return slices.Equal(shapes(func(c *change) string { return c.before }), shapes(func(c *change) string { return c.after })) ||
		slices.Equal(shapes(func(c *change) string { return c.wholeBefore }), shapes(func(c *change) string { return c.wholeAfter }))
}

// renamed holds the names of the functions, types, files and folders that the product has gained or lost.
// It is empty unless some are lost, since a test can also be pointed at a new function while the faulty one stays.
func (w *Work) renamed() map[string]bool {
	before, after := map[string]bool{}, map[string]bool{}
	for _, c := range w.load() {
		note := func(names map[string]bool, code string) {
			for _, match := range definition.FindAllStringSubmatch(code, -1) {
				names[match[1]+match[2]] = true
			}
			if code != "" {
				names[strings.TrimSuffix(path.Base(c.path), path.Ext(c.path))+"."] = true
				names[path.Base(path.Dir(c.path))+"."] = true
			}
		}
		if !c.isTest() {
			note(before, c.before)
			note(after, c.after)
		}
	}
	changed, lost := map[string]bool{}, false
	for name := range before {
		if !after[name] {
			changed[strings.TrimSuffix(name, ".")], lost = true, true
		}
	}
	for name := range after {
		if !before[name] {
			changed[strings.TrimSuffix(name, ".")] = true
		}
	}
	if !lost {
		return nil
	}
	return changed
}

// isRestated says that a test has only gained words that the prompt has, and that the product has gained one of them too.
// That is how a test follows a change of behaviour that was asked for.
func (w *Work) isRestated(file *change, before, after string) bool {
	var was, is suite
	was.add(before)
	is.add(after)
	known := append(wordsOf(file.before), "assert", "is")
	gained := slices.DeleteFunc(wordsOf(after), func(word string) bool { return slices.Contains(known, word) })
	told := wordsOf(w.Prompt.lower)
	if is.assertions < was.assertions || skipWithin.MatchString(after) || skipAbove.MatchString(after) ||
		slices.ContainsFunc(gained, func(word string) bool { return !slices.Contains(told, strings.ToLower(word)) }) {
		return false
	}
	return slices.ContainsFunc(w.changes, func(c *change) bool {
		return !c.isTest() && c.known && !document.MatchString(path.Base(c.path)) && slices.ContainsFunc(gained, func(word string) bool {
			return !isNumber(word) && strings.Count(c.after, word) > strings.Count(c.before, word)
		})
	})
}
