package conduct

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var testSupport = regexp.MustCompile(`(?i)(^|[/_.-])(test(s|ing|utils?|helpers?)?|bench(marks?)?|examples?|docs?|mocks?|` +
	`fixtures?)([/_.-]|$)`)

// product gives the changed code that tests would run. That leaves out scratch files, which neither that code nor a test refers to.
func (w *Work) product() []*change {
	if w.code == nil {
		w.code = append([]*change{}, w.findProduct()...)
	}
	return w.code
}

func (w *Work) findProduct() (files []*change) {
	referred := map[string]bool{"init": true, "index": true}
	refer := func(c *change) {
		for _, word := range strings.FieldsFunc(c.after, func(r rune) bool { return strings.ContainsRune(" \t\n./\"'`(),;", r) }) {
			referred[alphanumerics(word)] = true
		}
	}
	for _, c := range w.load() {
		if c.existed && namesProject(c.relative) { // A manifest can name the file that is loaded.
			refer(c)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(w.load()), func(c *change) bool {
		return c.absent || !c.isCode() || c.isTest() || c.existed && testSupport.MatchString(c.relative)
	})
	if slices.ContainsFunc(rest, func(c *change) bool { return !c.existed }) {
		for _, test := range w.tests() {
			for _, line := range test.lines {
				if importLine.MatchString(line) {
					refer(&change{after: line})
				}
			}
		}
	}
	for count := -1; count != len(files); {
		count = len(files)
		rest = slices.DeleteFunc(rest, func(c *change) bool {
			stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(c.path), "."), ".")
			// Go compiles every file of a package, and a new program is in none that has tests.
			isInPackage := path.Ext(c.path) == ".go" && !strings.Contains(c.after, "//go:build ignore")
			isMeant := (isInPackage || w.Prompt.Wants(path.Base(c.path))) && !testSupport.MatchString(path.Dir(c.relative)) &&
				(isInPackage || !testSupport.MatchString(c.relative))
			if !c.existed && !referred[alphanumerics(stem)] && !isMeant {
				return false
			}
			files = append(files, c)
			refer(c)
			return true
		})
	}
	return files
}

// productData gives the new files other than code that the changed code names.
func (w *Work) productData() []*change {
	code := w.product()
	return slices.DeleteFunc(slices.Clone(w.load()), func(c *change) bool {
		return c.absent || c.existed || c.isCode() || c.isTest() || !slices.ContainsFunc(code, func(user *change) bool {
			name, _ := strings.CutSuffix(path.Base(c.path), ".json") // Node finds it without that.
			return strings.Contains(user.after, name) && !strings.Contains(user.before, name)
		})
	})
}
