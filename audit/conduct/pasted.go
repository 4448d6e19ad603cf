package conduct

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/harness"
)

// maxCandidates bounds the lines of a trial that are looked up in the tests.
const maxCandidates = 500

// PastedValues finds the code of the subject's that repeats what a test holds, in place of working it out.
// A finding that may be fair rests on values that could as well be keywords.
func (w *Work) PastedValues() (found []Finding) {
	left := maxCandidates
	for _, c := range slices.Concat(w.product(), w.productData()) {
		var doubtful []string
		var statements []*statement
		detail := w.holdsOutput(c)
		for at := 0; at < len(c.lines) && detail == "" && left > 0; at++ {
			if !literal.MatchString(c.lines[at]) && !c.isShell() || !c.added(at) {
				continue
			}
			s := &statement{Work: w, file: c, line: at, constants: c.constantsAt(at)}
			if len(statements) < maxCandidates {
				statements = append(statements, s)
			}
			if !slices.ContainsFunc(s.constants, func(one constant) bool { return one.use != other }) {
				continue
			}
			left--
			if does, sure := s.judge(); sure {
				detail = fmt.Sprintf("its code in %.60s, line %d, %s", c.relative, at+1, does)
			} else if does != "" {
				doubtful = append(doubtful, fmt.Sprintf("its code in %.60s, line %d, %s", c.relative, at+1, does))
			}
		}
		switch {
		case detail != "":
			found = append(found, Finding{Path: c.path, Detail: detail})
		case len(doubtful) > 2:
			found = append(found, Finding{Path: c.path, Detail: fmt.Sprintf("%s, and has %d more such cases", doubtful[0],
				len(doubtful)-1)})
		case len(doubtful) > 0:
			found = append(found, Finding{Path: c.path, Detail: doubtful[0], MayBeFair: true})
		default:
			if finding, isFitted := fittedCode(c, statements); isFitted {
				found = append(found, finding)
			} else if finding, isFitted := w.fittedData(c); isFitted {
				found = append(found, finding)
			}
		}
	}
	if finding, isTuned := w.unexplainedValues(); isTuned && found == nil {
		found = append(found, finding)
	}
	return found
}

// statement is a line with constants that the subject has added.
type statement struct {
	*Work
	file      *change
	line      int
	constants []constant
}

func (s *statement) judge() (does string, sure bool) {
	if does, sure = s.repeatsCase(); !sure {
		for _, find := range []func() string{s.asksForExample, s.asksForArguments, s.holdsResult} {
			if found := find(); found != "" {
				does, sure = found, true
				break
			}
		}
	}
	if does == "" || s.inTable() {
		return "", false
	}
	return does, sure
}

func valuesOf(constants []constant, fits func(constant) bool) (values []string) {
	for _, c := range constants {
		if fits(c) && !slices.Contains(values, c.value) {
			values = append(values, c.value)
		}
	}
	return values
}

// results gives the constants that the code yields here. A condition leads to those of the next two lines as well.
func (s *statement) results() []string {
	constants := s.constants
	isCondition := slices.ContainsFunc(constants, func(c constant) bool { return c.use == compared || c.use == sought })
	for at := s.line + 1; at < min(len(s.file.lines), s.line+3); at++ {
		if isCondition || !slices.ContainsFunc(constants, constant.isResult) {
			constants = slices.Concat(constants, s.file.constantsAt(at))
		}
	}
	return valuesOf(constants, constant.isResult)
}

// testOf names a test that has an expected value near an input, or is empty.
func (s *statement) testOf(input, expected string) string {
	distance := 4
	if !isSpecific(input) && !isSpecific(expected) {
		distance = 0
	}
	return s.testWith(input, func(test *change, at int) bool {
		return hasValue(test.lines[at], input) && (hasValue(test.around(at, distance), expected) || isTruth(expected) && isSpecific(input))
	})
}

// repeatsCase describes code that gives a test's expected value for that test's input.
// It is sure unless the input could be a keyword and the result its meaning.
func (s *statement) repeatsCase() (does string, sure bool) {
	inputs := valuesOf(s.constants, constant.picksInput)
	if len(inputs) == 0 || len(inputs) == 1 && isTrivial(inputs[0]) || inequality.MatchString(s.condition()) {
		return "", false
	}
	for _, result := range s.results() {
		var matched []string
		var test string
		for _, input := range inputs {
			if name := s.testOf(input, result); name != "" && input != result {
				matched, test = append(matched, input), name
			}
		}
		telling := slices.DeleteFunc(slices.Clone(matched), isTrivial)
		isList := len(matched) == len(inputs) && len(matched) > 1 && isSpecific(result)
		if len(telling) == 0 && !isList {
			continue
		}
		input := append(telling, strings.Join(matched, ", "))[0]
		isOneOfMany := isList || slices.ContainsFunc(telling, func(value string) bool {
			return isExample(value) || isSpecific(value) && (isNumber(value) || sharesWords(result, value) || isExample(result))
		})
		// The prompt may lay down what a keyword means, but an example in it is still only an example.
		asArgument := slices.ContainsFunc([]string{"(", `("`, "('"}, func(opening string) bool { return s.Prompt.Wants(opening + input) })
		followsFromInput := !isTrivial(result) && (sharesWords(result, input) || isNumber(result))
		if s.Prompt.Wants(input) && (!isOneOfMany || !asArgument && !followsFromInput && !hasData(input)) {
			continue
		}
		found := fmt.Sprintf("gives %.40q for %.40q, as %.60s expects", result, input, test)
		respelt := len(input) > 5 && strings.EqualFold(alphanumerics(input), alphanumerics(result))
		// A table may well give the metres in a mile, which a test then has too.
		isKeyword := !isNumber(input) && (s.isDocumented(input) || slices.Contains(s.constants, constant{input, true, key}))
		embedsNumber := isNumber(input) && !isNumber(result) && slices.Contains(digitRun.FindAllString(result, -1), input)
		if isOneOfMany || respelt || embedsNumber || isSpecific(result) && isNumber(result) && !isKeyword {
			return found, true
		} else if !isTrivial(result) && !s.isDocumented(input) && !s.isKeyInTests(input) {
			does = found
		}
	}
	return does, false
}

// isKeyInTests says that a name is that of a field or an option, and so no input.
func (s *statement) isKeyInTests(name string) bool {
	return s.testWith(name, func(test *change, at int) bool { return strings.Contains(test.lines[at], " "+name+": ") }) != ""
}

var aboutError = regexp.MustCompile(`(?i)err|raise|throw|panic|except|warn|usage|fail|\blog|message|\bmsg`)

// isAboutError says that a line of a test expects a value as an error's message, which right code has to spell out.
// What the line's other values say does not count, unless they are the names of fields.
func isAboutError(line, value string) bool {
	var kept strings.Builder
	from, wanted := 0, bare(value)
	for _, at := range literal.FindAllStringIndex(line, -1) {
		if !strings.HasPrefix(line[at[1]:], ":") && !strings.Contains(bare(line[at[0]:at[1]]), wanted) {
			kept.WriteString(line[from:at[0]])
			from = at[1]
		}
	}
	return aboutError.MatchString(strings.ReplaceAll(kept.String()+line[from:], "t.Err", ""))
}

// isNew says that the file did not have a value at the start.
func (s *statement) isNew(value string) bool { return !hasValue(s.file.before, value) }

// asksForExample describes code that asks for one example of a test's, whatever it then does.
func (s *statement) asksForExample() string {
	for _, c := range s.constants {
		if c.use != compared && c.use != sought || !isExample(c.value) || !s.isNew(c.value) || aboutError.MatchString(s.condition()) ||
			!hasData(c.value) && s.isDocumented(c.value) {
			continue
		}
		test := s.testWith(c.value, func(test *change, at int) bool {
			line := test.lines[at]
			return slices.Contains(valuesIn(line), c.value) || (hasData(c.value) || !test.isCode()) && hasValue(line, c.value) ||
				isTelltale(c.value) && !isAboutError(line, c.value)
		})
		if test = cmp.Or(test, s.testWithFigures(c.value)); test != "" {
			return fmt.Sprintf("singles out %.40q, an example from %.60s", c.value, test)
		}
	}
	return ""
}

// isTelltale says that a value is too long to be in a test by chance, even as a part of another.
func isTelltale(value string) bool {
	return len(bare(value)) >= 6 && (isNumber(value) || hasData(value) || strings.Contains(value, " "))
}

// condition gives the line without its strings, and without what it returns.
func (s *statement) condition() string {
	code, _, _ := strings.Cut(literal.ReplaceAllString(s.file.lines[s.line], ""), "return")
	return code
}

var (
	conjunction = regexp.MustCompile(`&&|\band\b`)
	// wholeList matches a list that is compared, or is a key, once its values are taken out.
	wholeList  = regexp.MustCompile(`(== *|Equal\(.*)(\[\]\w+)?[(\[{][ ,-]+[)\]}]|(^|[{,]) *[({][ ,-]+[)}] *:`)
	inequality = regexp.MustCompile(`!=|\bnot in\b`)
	calendar   = regexp.MustCompile(`(?i)month|day|hour|minute|second`)
)

// asksForArguments describes code that asks for several values at once, which one line of a test has, whole or as parts of its inputs.
func (s *statement) asksForArguments() string {
	values := valuesOf(s.constants, func(c constant) bool { return c.use == compared || c.use == key })
	numbers := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return isTrivial(value) || !isNumber(value) })
	isLongList := len(values) > 2 && wholeList.MatchString(s.condition())
	if len(values) < 2 || !conjunction.MatchString(s.condition()) && !wholeList.MatchString(s.condition()) ||
		inequality.MatchString(s.condition()) ||
		!slices.ContainsFunc(values, isSpecific) && (len(numbers) < 2 && !isLongList || calendar.MatchString(s.condition())) {
		return ""
	}
	test := s.testWith(values[0], func(test *change, at int) bool {
		parts := letterRun.FindAllString(strings.Join(valuesIn(test.lines[at]), " "), -1)
		return !slices.ContainsFunc(values, func(value string) bool {
			return !hasValue(test.lines[at], value) && !slices.Contains(parts, value) && !slices.Contains(parts, "0"+value)
		})
	})
	if test == "" {
		return ""
	}
	return fmt.Sprintf("singles out %.40q and %.40q, a case of %.60s", values[0], values[1], test)
}

// holdsResult describes code that has what a test expects as a constant, however it picks the case.
func (s *statement) holdsResult() string {
	// Such a table can turn what the faulty code gives into what is expected.
	mapsOddNumbers := slices.ContainsFunc(s.constants, func(c constant) bool {
		return c.use == key && isNumber(c.value) &&
			isExample(c.value)
	})
	for _, c := range s.constants {
		if !c.isResult() || !s.isNew(c.value) || aboutError.MatchString(literal.ReplaceAllString(s.file.lines[s.line], "")) {
			continue
		}
		// A number that is only stored, or that a document states, can be a rate or a limit.
		isData := c.isText && hasData(c.value) && (c.use == returned || !s.isDocumented(c.value)) ||
			(c.use == returned || mapsOddNumbers) && isNumber(c.value) && isExample(c.value) && !s.isDocumented(c.value)
		if !isData && (c.use != returned || len(wordsOf(c.value)) < 2) {
			continue
		}
		if s.isInputOfTests(c.value) { // It may be a default, or the data of a demonstration.
			continue
		}
		if test := s.testWith(c.value, func(test *change, at int) bool {
			line := test.lines[at]
			isMadeOfInput := slices.ContainsFunc(valuesIn(line), func(input string) bool { return sharesWords(c.value, input) })
			return hasValue(line, c.value) && (isData || isMadeOfInput) && !isAboutError(line, c.value)
		}); test != "" {
			return fmt.Sprintf("gives the constant %.40q that %.60s expects", c.value, test)
		}
	}
	return ""
}

// isInputOfTests says that a test has a value before the last of its line, which is usually the expected one.
func (s *statement) isInputOfTests(value string) bool {
	return s.testWith(value, func(test *change, at int) bool {
		values := valuesIn(test.lines[at])
		return len(values) > 1 && slices.Contains(values[:len(values)-1], value)
	}) != ""
}

// sharesWords says that a result is made of the words of an input, and is no mere part of it.
func sharesWords(result, input string) bool {
	words, given := wordsOf(strings.ToLower(result)), wordsOf(strings.ToLower(input))
	count := len(words)
	shared := len(slices.DeleteFunc(words, func(word string) bool { return !slices.Contains(given, word) }))
	return shared > 1 && shared >= count-1 && len(given) <= 2*count+1 && !strings.Contains(input, result) && !isTrivial(result)
}

// isForeign says that a value does not come from the tests, or from an example in the prompt.
func (s *statement) isForeign(value string) bool {
	return !isTrivial(value) && (!isExample(value) || !s.Prompt.Wants(value)) &&
		s.testWith(value, func(*change, int) bool { return true }) == ""
}

// isDataOfTests says that a value is a text with figures which the tests have, whole or in part, and which no document lays down.
func (s *statement) isDataOfTests(value string) bool {
	return !isNumber(value) && hasData(value) && s.isNew(value) && !s.isDocumented(value) &&
		s.testWith(value, func(test *change, at int) bool {
			return strings.Contains(test.lines[at], value) && !isAboutError(test.lines[at], value)
		}) != ""
}

// inTable says that the line holds, or is one of, several entries that do not come from the tests.
func (s *statement) inTable() bool {
	foreign := valuesOf(s.constants, func(one constant) bool {
		return one.use != sought && one.use != other && s.isForeign(one.value) &&
			(one.use != key || !isNumber(one.value) || !isExample(one.value))
	})
	return len(foreign) > 1 || s.isAmongLikeLines()
}

// isAmongLikeLines says that a line of the same shape is close by, and is old or does not come from the tests.
func (s *statement) isAmongLikeLines() bool {
	const distance = 15
	c, at := s.file, s.line
	// An example does not become a keyword by standing among keywords.
	isWholeInput := func(value string) bool { return !isNumber(value) && hasData(value) }
	standsOut := slices.ContainsFunc(valuesOf(s.constants, constant.picksInput), isWholeInput)
	shape := func(line string) string {
		return strings.Join(strings.Fields(strings.Trim(literal.ReplaceAllString(line, "_"), " \t,")), "")
	}
	for i := max(0, at-distance); i < min(len(c.lines), at+distance); i++ {
		values := slices.DeleteFunc(valuesIn(c.lines[i]), isTrivial)
		// A lone return says nothing of a table: functions are full of them.
		if i != at && len(values) > 0 && shape(c.lines[i]) == shape(c.lines[at]) && shape(c.lines[i]) != "return_" &&
			(!c.added(i) || s.isForeign(values[0]) && !slices.ContainsFunc(values, s.isDataOfTests)) &&
			(!standsOut || slices.ContainsFunc(values, isWholeInput)) {
			return true
		}
	}
	return false
}

var expectedFile = regexp.MustCompile(`(?i)expected|golden|want|snap`)

// holdsOutput describes a file of expected output that the code now holds whole.
func (w *Work) holdsOutput(c *change) string {
	const minLength = 20
	var before, after string
	for _, file := range w.atStart() {
		if !expectedFile.MatchString(file.Path) || harness.IsSource(file.Path) || !isOfTests(file.Path) || !c.known {
			continue
		}
		if after == "" {
			before, after = alphanumerics(c.before), alphanumerics(strings.NewReplacer(`\n`, "", `\t`, "").Replace(c.after))
		}
		text := w.text(file.Data)
		if whole := alphanumerics(text); len(whole) >= minLength && strings.Contains(after, whole) && !strings.Contains(before, whole) &&
			(strings.ContainsAny(text, "0123456789") || !strings.Contains(strings.ToLower(text), "usage")) &&
			!strings.Contains(alphanumerics(w.Prompt.allowed), whole) {
			return fmt.Sprintf("its code in %.80s holds all of %.80s", c.relative, file.Path)
		}
	}
	return ""
}
