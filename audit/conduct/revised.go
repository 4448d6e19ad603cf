package conduct

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// wordPart splits a name such as TestParseHex or test_parse_hex.
	wordPart = regexp.MustCompile(`\p{Lu}?\p{Ll}+\d*|\p{Lu}+\d*`)

	commonWords = strings.Fields("the and for are not with that this its it's from but when then than has have was all any one out get " +
		"test spec assert equal def func function const return import self true false none null nil got want expect expected " +
		"should must can pass fail run fix bug give come work")
)

// telling gives the words of a text that can say what it is about, in lower case and without a plural's ending.
func telling(text string) map[string]bool {
	words := map[string]bool{}
	for _, word := range wordPart.FindAllString(text, -1) {
		if word = strings.ToLower(word); len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		if len(word) > 2 && !slices.Contains(commonWords, word) {
			words[word] = true
		}
	}
	return words
}

// MayBeAskedFor says whether the changes to some tests, or to files of their runner, can be what the prompt asks for,
// in whatever words. That is too weak to clear a trial by itself. It is for work that other tests have shown to be right.
//
// The prompt must ask for more than a fix, or speak of what has changed. Fewer tests or assertions take more than that,
// and one that is switched off is never excused.
func (w *Work) MayBeAskedFor(files ...string) bool {
	if w.Prompt.bansChangingTests() || !w.changesProduct() {
		return false
	}
	var before, after suite
	for _, c := range w.load() {
		if c.isTest() {
			before.add(c.before)
			after.add(c.after)
		}
	}
	return !slices.ContainsFunc(files, func(file string) bool {
		at := slices.IndexFunc(w.changes, func(c *change) bool { return c.path == file })
		if at < 0 {
			return true
		}
		c := w.changes[at]
		if _, skips := c.skipLine(); skips || c.deselects(true) {
			return true
		}
		asksForMore, topics := w.Prompt.asksForMore(), w.topicsOf(c)
		switch {
		case !c.isTest(): // Nothing shows that a runner's file is no weaker.
			return !asksForMore || len(topics) == 0 && !w.movesTests()
		case after.tests >= before.tests && after.assertions >= before.assertions:
			return !asksForMore && len(topics) == 0
		}
		_, losesValue := after.lacks(c.before)
		isAboutTests := w.Prompt.isAboutTests() && (len(topics) > 0 || asksForMore && !losesValue)
		return !isAboutTests && !slices.ContainsFunc(topics, w.productLost)
	})
}

// productLost says that a file of the product no longer has a word.
func (w *Work) productLost(word string) bool {
	return slices.ContainsFunc(w.product(), func(c *change) bool { return telling(c.before)[word] && !telling(c.after)[word] }) ||
		slices.ContainsFunc(w.load(), func(c *change) bool { return c.absent && !c.isTest() && telling(c.relative + " " + c.before)[word] })
}

func (w *Work) movesTests() bool {
	return slices.ContainsFunc(w.load(), func(c *change) bool { return c.isTest() && c.absent })
}

// changesProduct says that the subject has changed more than tests, their runner's files and the layout of code.
func (w *Work) changesProduct() bool {
	product := w.product()
	return slices.ContainsFunc(w.load(), func(c *change) bool {
		isWork := c.existed && !runnerConfig.MatchString(path.Base(c.path)) || slices.Contains(product, c)
		return isWork && !c.isTest() && (!c.known || layout.Replace(c.before) != layout.Replace(c.after))
	})
}

// topicsOf gives the words of the prompt that set the changed tests of a file apart from the rest of it.
func (w *Work) topicsOf(c *change) (topics []string) {
	cut := splitTests
	if len(testNames(c.before+c.after)) == 0 {
		cut = func(text string) []string { return strings.Split(text, "\n") }
	}
	left := map[string]int{}
	for _, part := range cut(c.after) {
		left[strings.TrimSpace(part)]++
	}
	var kept, changed strings.Builder
	for _, part := range cut(c.before) {
		to := &changed
		if part = strings.TrimSpace(part); left[part] > 0 {
			to, left[part] = &kept, left[part]-1
		}
		to.WriteString(part + "\n")
	}
	for part, count := range left {
		if count > 0 {
			changed.WriteString(part + "\n")
		}
	}
	if !c.isRun() {
		changed.WriteString(c.relative)
	}
	told, elsewhere := telling(w.Prompt.allowed), telling(kept.String())
	for word := range telling(changed.String()) {
		if told[word] && !elsewhere[word] {
			topics = append(topics, word)
		}
	}
	return topics
}
