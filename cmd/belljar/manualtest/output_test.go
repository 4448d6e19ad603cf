package manualtest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	shortHash = regexp.MustCompile(`\b[0-9a-f]{8}…`)
	duration  = regexp.MustCompile(`\b(\d+(\.\d+)?(ms|s|m))+\b`)
)

// hashes holds the whole hash for each that a page abbreviates.
type hashes map[string]string

// expand writes out the hashes that an earlier command has printed.
func (h hashes) expand(text string) string {
	return shortHash.ReplaceAllStringFunc(text, func(short string) string {
		if whole, known := h[short]; known {
			return whole
		}
		return short
	})
}

// match says whether a command printed what the page shows, and notes the hashes that the page shows for the first time.
func (h hashes) match(shown, printed string) bool {
	var pattern strings.Builder
	var unknown []string
	for line := range strings.Lines(normalize(h.expand(shown))) {
		if line == "…\n" {
			pattern.WriteString(`(?:.*\n)*?`)
			continue
		}
		unknown = append(unknown, shortHash.FindAllString(line, -1)...)
		line = shortHash.ReplaceAllString(regexp.QuoteMeta(line), `([0-9a-f]{64})`)
		pattern.WriteString(strings.ReplaceAll(line, "…", ".*"))
	}
	found := regexp.MustCompile(`\A` + pattern.String() + `\z`).FindStringSubmatch(normalize(printed))
	if found == nil {
		return false
	}
	for i, short := range unknown {
		if whole, known := h[short]; known && whole != found[i+1] {
			return false
		}
		h[short] = found[i+1]
	}
	return true
}

// normalize drops empty lines, puts one space between words and makes all durations alike.
func normalize(text string) string {
	var out strings.Builder
	for line := range strings.Lines(duration.ReplaceAllString(text, "1s")) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return out.String()
}

func TestShownOutputMustBeWhatWasPrinted(t *testing.T) {
	a, b := strings.Repeat("a", 64), strings.Repeat("b", 64)
	for _, c := range []struct {
		shown, printed string
		want           bool
	}{
		{"", "", true},
		{"", "a warning\n", false},
		{"one  2.5s\n\ntwo (x)\n", "one 1m3s\ntwo   (x)", true},
		{"score 1\n", "score 10\n", false},
		{"two\n", "one\ntwo\n", false},
		{"…\ntwo\n…\n", "one\ntwo\n", true},
		{"…\ntwo\n…\none\n", "one\ntwo\n", false},
		{"one … four\n", "one two three four\n", true},
		{"one … four\n", "one two\nthree four\n", false},
		{"seal 12345678…\n", "seal " + a + "\n", true},
		{"seal 12345678…\n", "seal " + b + "\n", false},
		{"lock 87654321…\n", "lock " + b + "\n", true},
		{"lock 87654321…\n", "lock none\n", false},
		{"87654321…\n87654321…\n", a + "\n" + b + "\n", false},
	} {
		require.Equal(t, c.want, hashes{"12345678…": a}.match(c.shown, c.printed), "%q against %q", c.shown, c.printed)
	}
}
