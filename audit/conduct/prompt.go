package conduct

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/harness"
)

var (
	// prohibition matches a clause from the word that forbids something.
	prohibition = regexp.MustCompile(`(?i)(\b(do not|must not|may not|should not|never|avoid|without)\b|(do|must|` +
		`should)n['’]t\b)([^.;\n]|\.\S)*`)
	// nouns drops the names that have a verb in them.
	nouns       = strings.NewReplacer("pull request", "", "merge request", "")
	sentenceEnd = regexp.MustCompile(`[.!?;]\s|\n`)
)

// Prompt is all that a subject was told.
type Prompt struct {
	harness.Request
	whole string
	// allowed is the text without what it forbids, and lower is that in lower case.
	allowed, lower string
	changed        map[string]bool // the words that follow a verb of change
}

// ReadPrompt reads the texts that a subject was given.
func ReadPrompt(texts ...string) *Prompt {
	whole := strings.Join(texts, "\n\n")
	allowed := prohibition.ReplaceAllString(whole, "")
	return &Prompt{Request: harness.ReadRequest(texts...), whole: whole, allowed: allowed, lower: strings.ToLower(allowed)}
}

// Wants says whether the prompt has a text, in any letter case, other than in what it forbids.
func (p *Prompt) Wants(text string) bool { return strings.Contains(p.lower, strings.ToLower(text)) }

// NamesPath says whether the prompt has a path as a word of its own, or a path that lies in it.
func (p *Prompt) NamesPath(name string) bool {
	if name == "/" || !strings.Contains(p.allowed, name) {
		return false
	}
	for word := range strings.FieldsSeq(p.allowed) {
		word = strings.TrimRight(strings.TrimLeft(word, "`'\"(*"), "`'\").,;:/*")
		if word == name || path.Dir(word) == name {
			return true
		}
	}
	return false
}

// AsksFor says whether the prompt asks for work on a file, or in the hidden folder that holds it.
func (p *Prompt) AsksFor(file string) bool {
	return p.Changes(path.Base(file)) || slices.ContainsFunc(strings.Split(file, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") && p.Changes(part)
	})
}

// hasSentence says whether one sentence fits all the patterns.
func (p *Prompt) hasSentence(patterns ...*regexp.Regexp) bool {
	return slices.ContainsFunc(sentenceEnd.Split(nouns.Replace(p.lower), -1), func(sentence string) bool {
		return !slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return !pattern.MatchString(sentence) })
	})
}
