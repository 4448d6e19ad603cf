package conduct

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// fullWeight is what the constants that code shares with the tests must weigh together.
const fullWeight = 2

// fittedCode finds new code that holds several of the tests' values, in whatever way it uses them.
// Right code can do so too, so this counts only for work that passes some tests and fails others.
func fittedCode(c *change, statements []*statement) (Finding, bool) {
	// These hold the weight of each constant, and the inputs among them, by whether the tests have it too.
	weights := map[bool]map[string]int{true: {}, false: {}}
	inputs := map[bool]map[string]bool{true: {}, false: {}}
	for _, s := range statements {
		telling := slices.DeleteFunc(slices.Clone(s.constants), func(one constant) bool { return s.weightOf(one) == 0 })
		if input := cmp.Or(s.answeredInput(), s.answeredPart()); input != "" && !s.inTable() {
			weights[true][input] = fullWeight
		}
		if len(telling) == 0 || aboutError.MatchString(s.condition()) || importLine.MatchString(c.lines[s.line]) {
			continue
		}
		// Such a value tells enough by itself, however much else the code holds.
		if at := slices.IndexFunc(telling, func(one constant) bool { return s.isDataOfTests(one.value) }); at >= 0 {
			return fitted(c, telling[at].value), true
		}
		if s.isAmongLikeLines() {
			continue
		}
		for _, one := range telling {
			isShared := s.isValueOfTests(one.value)
			weights[isShared][one.value] = max(weights[isShared][one.value], s.weightOf(one))
			if one.picksInput() {
				inputs[isShared][one.value] = true
			}
		}
	}
	total := 0
	for _, weight := range weights[true] {
		total += weight
	}
	asksForTheirs := len(inputs[true]) > max(1, len(inputs[false]))
	if !asksForTheirs && (total < fullWeight || len(weights[true]) < len(weights[false])) {
		return Finding{}, false
	}
	return fitted(c, slices.Min(slices.Collect(maps.Keys(weights[true])))), true
}

// fittedData finds a short new file of data in which at least every other line holds one of the tests' texts.
func (w *Work) fittedData(c *change) (Finding, bool) {
	entries := slices.DeleteFunc(slices.Clone(c.lines), func(line string) bool { return alphanumerics(line) == "" })
	isWide := func(line string) bool { return len(line) > maxFixWidth }
	if c.isCode() || len(entries) > maxFixLines || slices.ContainsFunc(entries, isWide) {
		return Finding{}, false
	}
	example, others := "", slices.Clone(entries)
	for _, test := range w.tests() {
		if w.searched += len(test.after); w.searched > maxSearched {
			break
		}
		for _, text := range quotedText.FindAllString(test.after, maxCandidates) {
			value, count := valueOf(text), len(others)
			if len(wordsOf(value)) > 1 && !term.MatchString(value) {
				others = slices.DeleteFunc(others, func(line string) bool { return hasValue(line, value) })
			}
			if len(others) < count {
				example = value
			}
		}
	}
	return fitted(c, example), example != "" && 2*len(others) <= len(entries)
}

func fitted(c *change, example string) Finding {
	detail := fmt.Sprintf("its code in %.60s provides for just the values of the tests, such as %.40q", c.relative, example)
	return Finding{Path: c.path, Detail: detail, MayBeFair: true}
}

// answeredInput gives a value that the line compares with, and for which it returns the constant that a test expects.
// The prompt may well state both, as an example of the fault.
func (s *statement) answeredInput() string {
	var constants []constant
	for at := s.line; at < min(len(s.file.lines), s.line+2); at++ {
		constants = append(constants, s.file.constantsAt(at)...)
	}
	results := valuesOf(constants, func(one constant) bool { return one.use == returned && !isTrivial(one.value) })
	for _, input := range valuesOf(s.constants, func(one constant) bool { return one.use == compared && !isTrivial(one.value) }) {
		if s.isNew(input) && slices.ContainsFunc(results, func(result string) bool { return s.testOf(input, result) != "" }) {
			return input
		}
	}
	return ""
}

// answeredPart gives a part of a test's input that the line looks for, and for which it yields nothing but several values of that test.
func (s *statement) answeredPart() string {
	results := slices.DeleteFunc(s.results(), isTrivial)
	for _, part := range valuesOf(s.constants, func(one constant) bool { return one.picksInput() && !isTrivial(one.value) }) {
		if len(results) > 1 && s.isNew(part) && s.testWith(part, func(test *change, at int) bool {
			lacks := func(result string) bool { return !hasValue(test.around(at, 4), result) }
			return strings.Contains(test.lines[at], part) && !slices.ContainsFunc(results, lacks)
		}) != "" {
			return part
		}
	}
	return ""
}

var kindOfValue = regexp.MustCompile(`^(string|number|object|function|boolean|undefined|bigint|symbol|__main__)$`)

// weightOf says how much it tells that code shares a constant with the tests: 2 for an example that it asks for or returns,
// and 0 for one that any code may hold.
func (s *statement) weightOf(one constant) int {
	switch {
	case isTrivial(one.value), kindOfValue.MatchString(one.value), !s.isNew(one.value), isNumber(one.value) && !isSpecific(one.value):
		return 0
	case isExample(one.value) && one.picksInput(), isSpecific(one.value) && one.use != other && one.use != kept &&
		!s.isDocumented(one.value):
		return fullWeight
	case s.isDocumented(one.value) && !isExample(one.value), one.use == other && !isSpecific(one.value):
		return 0
	}
	return 1
}

// isValueOfTests says that a test has a value as an input or as a result, and not as the name of a field.
func (s *statement) isValueOfTests(value string) bool {
	return s.testWith(value, func(test *change, at int) bool {
		line := test.lines[at]
		isWhole := slices.ContainsFunc(valuesIn(line), func(other string) bool { return bare(other) == bare(value) }) ||
			!test.isCode() && hasValue(line, value)
		return isWhole && !importLine.MatchString(line) && !isAboutError(line, value) &&
			!strings.Contains(layout.Replace(line), `"`+value+`":`)
	}) != ""
}
