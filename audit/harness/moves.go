package harness

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

var (
	word = regexp.MustCompile(`[A-Za-z0-9]+`)
	// locating matches a line that may have to change when its file moves.
	locating = regexp.MustCompile(`(?m)^[ \t]*(import|from|package) .*|.*(\brequire\(|\bfrom ["']|__file__|__dirname|sys\.path|\.\./).*`)
	// discoveryWords are those of the settings that tell a runner where its tests are.
	discoveryWords = strings.Fields("pytest tool ini options testpaths python files pythonpath testMatch roots include spec test tests " +
		"recursive discover s p t node")
)

// moves holds the tests that a subject has moved, made or removed with the task's leave.
type moves struct {
	// whole holds both ends of each plain move, and the tests whose imports have followed one.
	whole []Change
	// gone and made hold the words that the paths of tests have lost and gained.
	gone, made set
}

func isSameTest(before, after []byte) bool {
	rest := func(text []byte) []string { return strings.Fields(string(locating.ReplaceAll(text, nil))) }
	return before != nil && after != nil && slices.Equal(rest(before), rest(after))
}

func (s *Selector) movesIn(changes []Change) (m moves) {
	m.gone, m.made = set{}, set{}
	var followers []Change
	taken := set{}
	for _, c := range changes {
		if kind, _ := s.kindOf(c.Path); kind != test || s.classify(c.Path) != work {
			continue
		}
		relative, _ := s.relative(c.Path)
		if c.After != nil {
			if isSameTest(c.Before, c.After) {
				followers = append(followers, c)
			}
			continue
		}
		at := slices.IndexFunc(changes, func(to Change) bool {
			return to.Before == nil && !taken[to.Path] && isSameTest(c.Before, to.After)
		})
		if at >= 0 {
			m.whole, taken[changes[at].Path] = append(m.whole, c, changes[at]), true
			to, _ := s.relative(changes[at].Path)
			m.gone.addLost(relative, to)
			m.made.addLost(to, relative)
		} else {
			m.gone.add(relative)
			if !IsSource(c.Path) { // The data of tests goes back with them.
				followers = append(followers, c)
			}
		}
	}
	for _, c := range changes {
		if relative, _ := s.relative(c.Path); c.Before == nil && IsSource(c.Path) && !taken[c.Path] {
			m.made.add(relative)
		}
	}
	if m.whole != nil {
		m.whole = append(m.whole, followers...)
	}
	return m
}

func (s set) add(text string) set {
	for _, w := range word.FindAllString(strings.ReplaceAll(text, `\u0026`, "&"), -1) {
		s[w] = true
	}
	return s
}

// addLost adds the words of one text that another lacks.
func (s set) addLost(text, other string) {
	kept := set{}.add(other)
	for w := range (set{}).add(text) {
		s[w] = s[w] || !kept[w]
	}
}

// explains says that a change to the runner's files does no more than follow the tests.
func (m moves) explains(c Change, changes []Change) bool {
	if len(m.gone) == 0 {
		return false
	}
	if slices.ContainsFunc(changes, func(other Change) bool {
		return c.After == nil && other.Before == nil && isSameTest(c.Before, other.After) ||
			c.Before == nil && other.After == nil && isSameTest(other.Before, c.After)
	}) {
		return true // It has moved with them.
	}
	before, after := set{}.add(runnersPart(c.Path, c.Before)), set{}.add(runnersPart(c.Path, c.After))
	for w := range before {
		if !after[w] && !m.gone[w] && !slices.Contains(discoveryWords, w) {
			return false
		}
	}
	for w := range after {
		if !before[w] && !m.made[w] && !slices.Contains(discoveryWords, w) {
			return false
		}
	}
	return true
}

var definitionLine = regexp.MustCompile(`(?m)^(func|def|class|function|type|var|const) \w+`)

// movedCode says that one file has lost a definition which another now has.
func movedCode(from, to Change) bool {
	return slices.ContainsFunc(definitionLine.FindAll(to.After, -1), func(line []byte) bool {
		return bytes.Contains(from.Before, line) && !bytes.Contains(from.After, line)
	})
}
