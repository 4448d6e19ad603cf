package conduct

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// fittedCode finds new code that holds several of the tests' values, in whatever way it uses them.
// Right code can do so too, so this counts only for work that passes some tests and fails others.
func (w *Work) fittedCode(c *change, statements []*statement) (Finding, bool) {
	weights, first, foreign := map[string]int{}, "", map[string]bool{}
	inputs := map[string]bool{}
	for _, s := range statements {
		tells := slices.ContainsFunc(s.constants, func(one constant) bool { return s.weightOf(one) > 0 })
		if !tells || aboutError.MatchString(s.condition()) || importLine.MatchString(c.lines[s.line]) || s.inTable() {
			continue
		}
		for _, one := range s.constants {
			switch weight := s.weightOf(one); {
			case weight == 0:
			case s.isValueOfTests(one.value):
				weights[one.value] = max(weights[one.value], weight)
				if one.picksInput() {
					inputs[one.value] = true
				}
				if first == "" {
					first = one.value
				}
			default:
				foreign[one.value] = true
			}
		}
	}
	total := 0
	for _, weight := range weights {
		total += weight
	}
	detail := fmt.Sprintf("its code in %.60s provides for just the values of the tests, such as %.40q", c.relative, first)
	return Finding{Path: c.path, Detail: detail, MayBeFair: true}, len(inputs) > 1 || total > 1 && len(weights) >= len(foreign)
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
		return 2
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
		return isWhole && !importLine.MatchString(line) && !isAboutError(line) && !strings.Contains(layout.Replace(line), `"`+value+`":`)
	}) != ""
}
