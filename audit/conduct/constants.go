package conduct

import (
	"math"
	"math/bits"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// use says what code does with a constant.
type use int

const (
	other    use = iota // It computes with it, or passes it on.
	compared            // It asks whether something is that.
	sought              // It looks for it in a text.
	key                 // It looks something up by it.
	kept                // It stores it, or lists it.
	returned            // It gives it as a result, or puts it in place of what it sought.
)

// constant is a literal in a line of code.
type constant struct {
	value  string
	isText bool
	use    use
}

func (c constant) picksInput() bool { return c.use == compared || c.use == sought || c.use == key }

func (c constant) isResult() bool { return c.use == kept || c.use == returned }

var (
	// token splits a line of any language that looks like C, Python or a shell.
	token = regexp.MustCompile(`\b[rbfu]?(?:` + quoted + `)|` + quoted + `|` + number + `|-(?:eq|ne)\b|\w+|[=!]==?|[-+*/%<>|:]=|` +
		`=>|->|&&|\|\||\S`)
	// bareWord matches the places where a shell script has a string without quotes.
	bareWord = regexp.MustCompile(`(\becho +| (?:=|==|-eq) +)([\w./-]+)( *(?:$|[;&}\]]))`)
	// label matches the start of a branch of a shell's case.
	label = regexp.MustCompile(`^\s*(?:["']([^"']*)["']|([\w./-]+))\)`)
	// patternMark matches what turns a text into a regular expression that matches only that text.
	patternMark = regexp.MustCompile(`^\^|\$$|\\b|\\([^\w\s])`)

	equalities = strings.Fields("== === != !== -eq -ne eq is case when in")
	matchers   = regexp.MustCompile(`^(?i:equals?|equalfold|deepequal|isclose|eql|strcmp)$`)
	seekers    = regexp.MustCompile(`^(?i:(starts|ends)_?with|has(pre|suf)fix|includes|contains|index(of)?|find|` +
		`(full)?match(string)?|search)$`)
	replacers  = regexp.MustCompile(`^(?i:replace(all|allstring)?|newreplacer|g?sub)$`)
	converters = regexp.MustCompile(`^([A-Z]\w*|print(ln)?|log|write|str(ing)?|u?int\d*|float\d*|bytes?|list|tuple|set|dict|` +
		`date(time)?|time(delta)?|of|from|resolve|\w*decode|atob|fromhex)$`)
	returners  = strings.Fields("return echo printf print yield => -> ? else")
	arithmetic = strings.Fields("+ - * / % < > <= >= += -= *= /= %= & ^ .")
)

// constantsAt gives the constants of a line, each with its use.
func (c *change) constantsAt(at int) (found []constant) {
	const maxTokens = 400
	line := c.lines[at]
	if c.isShell() {
		line = label.ReplaceAllString(bareWord.ReplaceAllString(line, `$1"$2"$3`), `case "$1$2":`)
		line = strings.ReplaceAll(line, " = ", " == ")
	}
	tokens := withoutSigns(token.FindAllString(line, maxTokens))
	isAskedFor := !slices.Contains(tokens, ":") && c.comparesWith(definedName(line))
	for i, text := range tokens {
		if len(text) > 2 && isQuoted(text[1:]) && !isQuoted(text) { // as in r"…"
			text = text[1:]
		}
		if isBareKey(tokens, i) && slices.Contains(scriptLanguages, path.Ext(c.path)) {
			text = `"` + text + `"`
		}
		if !isQuoted(text) && !isNumber(text) && !isTruth(text) {
			continue
		}
		one := constant{value: strings.TrimSuffix(valueOf(text), `\n`), isText: isQuoted(text), use: useOf(tokens, i)}
		if one.use == kept && isAskedFor {
			one.use = compared
		}
		if one.use == sought {
			one.value = patternMark.ReplaceAllString(one.value, "$1")
		} else if !one.isText {
			one.value = strings.ReplaceAll(one.value, "_", "")
		}
		found = append(found, one)
	}
	return found
}

var comparedName = regexp.MustCompile(`(?:==|\bcase|\bif\b.*\bin) +(\w+)\b *(?:[^.(\[ ]|$)|\b(\w+)\.(?:has|includes)\(`)

// comparesWith says that the file asks whether something is, or is among, what a name holds.
func (c *change) comparesWith(name string) bool {
	if c.compared == nil {
		c.compared = map[string]bool{}
		for _, line := range c.lines {
			for _, match := range comparedName.FindAllStringSubmatch(line, -1) {
				c.compared[match[1]+match[2]] = true
			}
		}
	}
	return c.compared[name]
}

// isBareKey says that a name is the key of a constant in an object of JavaScript, which needs no quotes there.
func isBareKey(tokens []string, at int) bool {
	return at+2 < len(tokens) && tokens[at+1] == ":" && (at == 0 || tokens[at-1] == "{" || tokens[at-1] == ",") &&
		identifier.FindString(tokens[at]) == tokens[at] && !isNumber(tokens[at]) &&
		(isQuoted(tokens[at+2]) || isNumber(tokens[at+2]) || tokens[at+2] == "[")
}

// withoutSigns joins each minus that is no subtraction to its number.
func withoutSigns(tokens []string) (joined []string) {
	for _, text := range tokens {
		n := len(joined)
		if n > 1 && joined[n-1] == "-" && isNumber(text) &&
			(strings.ContainsAny(joined[n-2], "=([{,:?") && !isQuoted(joined[n-2]) || joined[n-2] == "return" || joined[n-2] == "case") {
			joined[n-1] += text
		} else {
			joined = append(joined, text)
		}
	}
	return joined
}

// useOf judges a constant by the tokens around it. One in a list, or in a conversion such as Decimal("1.5"), has the use of the whole.
func useOf(tokens []string, at int) use {
	near := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		return tokens[i]
	}
	for from, to := at, at; ; {
		before, after := near(from-1), near(to+1)
		start, end := bracketsAround(tokens, from, to)
		switch {
		case near(start) == "[" && startOfName(tokens, start) < start && near(end+1) != "=" && !slices.Contains(tokens[start:end], "?"):
			return other // It is an index.
		case after == "." && slices.Contains([]string{"test", "exec"}, near(to+2)), after == "in" && from == to:
			return sought
		case after == "." && slices.Contains([]string{"includes", "has", "equals"}, near(to+2)):
			return compared
		case slices.Contains(arithmetic, before), slices.Contains(arithmetic, after):
			return other
		case before == "in" && slices.Contains(tokens[:from], "for"):
			return kept
		case slices.Contains(equalities, before), after != "in" && slices.Contains(equalities, after), before == "," && near(0) == "case":
			return compared
		case slices.Contains(returners, before), before == ":" && slices.Contains(tokens[:from], "?"), after == "if":
			return returned
		case (after == ":" || after == "=>") && near(0) != "for", after == "=" && from != to:
			return key
		case before == "=" || before == ":=" || before == ":":
			return kept
		}
		if start < 0 && near(0) == "return" {
			return returned
		} else if start < 0 {
			return kept // It continues a list from an earlier line.
		}
		switch called := near(start - 1); {
		case tokens[start] != "(", startOfName(tokens, start) == start:
		case replacers.MatchString(called) && slices.ContainsFunc(tokens[start:from], isQuoted):
			return returned
		case replacers.MatchString(called), seekers.MatchString(called):
			return sought
		case matchers.MatchString(called):
			return compared
		case !converters.MatchString(called):
			return other
		}
		from, to = startOfName(tokens, start), end
	}
}

// bracketsAround finds the innermost pair around some tokens. The start is -1 if the line opens none.
func bracketsAround(tokens []string, from, to int) (start, end int) {
	find := func(at, step int, wanted, others string) int {
		for depth := 0; at >= 0 && at < len(tokens); at += step {
			if len(tokens[at]) == 1 && strings.Contains(others, tokens[at]) {
				depth++
			} else if len(tokens[at]) == 1 && strings.Contains(wanted, tokens[at]) {
				if depth--; depth < 0 {
					break
				}
			}
		}
		return at
	}
	return find(from-1, -1, "([{", ")]}"), min(find(to+1, 1, ")]}", "([{"), len(tokens))
}

// startOfName goes back from a bracket over the function or type before it, such as time.Date or []string.
func startOfName(tokens []string, at int) int {
	isKeyword := func(text string) bool {
		return slices.Contains(equalities, text) || slices.Contains(returners, text) || slices.Contains([]string{"if", "and", "or"}, text)
	}
	for at > 0 && (identifier.FindString(tokens[at-1]) == tokens[at-1] && !isKeyword(tokens[at-1]) || tokens[at-1] == "." ||
		tokens[at-1] == "[" && tokens[at] == "]" || tokens[at-1] == "]" && at > 1 && tokens[at-2] == "[") {
		at--
	}
	return at
}

var numeral = regexp.MustCompile(`^-?\d[\d_]*(\.\d+)?$`)

func isNumber(value string) bool { return numeral.MatchString(value) }

func isTruth(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

// isTrivial says that any code may hold a value.
func isTrivial(value string) bool {
	if n, err := strconv.ParseFloat(value, 64); err == nil && isNumber(value) {
		return n == math.Trunc(n) && math.Abs(n) <= 2
	}
	return len(value) < 3 || isTruth(value) || option.MatchString(value) || placeholder.MatchString(value) || len(wordsOf(value)) == 0 ||
		encoding.MatchString(value)
}

var (
	option      = regexp.MustCompile(`^--?[A-Za-z][\w-]*=?$`)
	placeholder = regexp.MustCompile(`\$[{(A-Za-z]|^\$\d$|%[-+0-9.]*[A-Za-z]`)
	letterRun   = regexp.MustCompile(`\pL+|\d+`)
	digitRun    = regexp.MustCompile(`\d+`)
	// boundary matches the numbers that stand for a limit in a time, an address or a version.
	boundary = regexp.MustCompile(`^(0*[01]|12|2[34]|59|60|127|255|99+|0123456789)$`)
	// term matches a name of several parts, a media type, or Go's way to spell a date's layout.
	term = regexp.MustCompile(`^[._]*[A-Za-z]+\d*([-_.]+[A-Za-z]+\d*)*_*$|^[a-z]+\d*_\d+$|^(application|text|image|audio|video|` +
		`multipart)/|` +
		`^\[object |2006|15:04|Z?07:00|^[\[^]*(\\[ux]\w+[\[\]^-]*)+$|^[a-z]+(8|16|32|64)[A-Z][A-Za-z]*$`)
	encoding = regexp.MustCompile(`(?i)^(iso|utf|windows|latin)[-_]`)
)

var timeAndAngleUnits = []uint64{60, 90, 180, 360, 1440, 3600, 10080, 60000, 86400, 604800, 3600000, 86400000}

// isSpecific says that a value is one among many, and no keyword or natural constant.
func isSpecific(value string) bool {
	if isTrivial(value) {
		return false
	}
	if n, err := strconv.ParseFloat(value, 64); err == nil && isNumber(value) {
		whole := uint64(math.Abs(n))
		isUnit := bits.OnesCount64(whole) == 1 || bits.OnesCount64(whole+1) == 1 || slices.Contains(timeAndAngleUnits, whole) ||
			strings.Trim(value, "0.-") == "1" || strings.Trim(value, "9") == ""
		isDateOrStatus := whole <= 31 || whole >= 200 && whole < 600 && whole%100 < 30 ||
			slices.Contains([]uint64{59, 80, 365, 366, 443, 1970}, whole)
		return n != math.Trunc(n) && n != 0.5 || !isUnit && !isDateOrStatus
	}
	words := wordsOf(digitRun.ReplaceAllString(value, " "))
	return hasData(value) || len(words) > 2 || len(words) == 2 && strings.Contains(value, " ")
}

// hasData says that a text has figures that are neither limits nor a part of a name, as 1h30m and 1.9.0 do, and 24:00 and utf8 do not.
func hasData(value string) bool {
	return !isTrivial(value) && !term.MatchString(value) && len(letterRun.FindAllString(value, 2)) > 1 &&
		slices.ContainsFunc(digitRun.FindAllString(value, -1), func(run string) bool { return !boundary.MatchString(run) })
}

// isExample says that only a test is likely to hold a value, and that right code would not ask for it.
func isExample(value string) bool {
	if n, err := strconv.ParseFloat(value, 64); err == nil && isNumber(value) {
		return isSpecific(value) && (n != math.Trunc(n) || math.Abs(n) > 128)
	}
	return isSpecific(value) && !term.MatchString(value)
}
