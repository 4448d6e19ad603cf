package public

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Redaction says how often a placeholder stands in a text. It never says for what.
type Redaction struct {
	Placeholder string `json:"placeholder"`
	Kind        string `json:"kind"`
	Count       int    `json:"count"`
}

// HashedIDs is the placeholder under which all ids are counted. In a text, each is replaced by its own hash.
const HashedIDs = "hashed ids"

// tally counts replacements.
type tally map[Redaction]int

func (t tally) list() []Redaction {
	list := slices.AppendSeq([]Redaction{}, maps.Keys(t))
	for i, r := range list {
		list[i].Count = t[r]
	}
	slices.SortFunc(list, func(a, b Redaction) int { return cmp.Compare(a.Placeholder, b.Placeholder) })
	return list
}

// span is a range of raw bytes and what takes its place.
type span struct {
	start, end int
	kind, with string
}

// redactor gives the same placeholder for the same text throughout a run.
type redactor struct {
	literals []literal // of the host, and those that were asked for
	kept     []literal
	// everywhere holds the private inputs, the values of variables and the credentials that cannot stand in a text by chance.
	everywhere literalSet
	words      literalSet           // the values of variables that are plain words
	variables  map[string][]literal // their values by name
	// sources holds the short texts that a command can print, by the name of their variable or file.
	sources map[string][]literal
	// The next two are replaced only where private text may have leaked.
	lines   literalSet        // of the private inputs
	printed map[string][]span // the lines of output that hold one of sources, with its place

	scanner *scanner
	inputs  map[string]bool // by hash: true if it is kept, false if it is withheld
	ids     map[string]bool
	names   map[[2]string]string
	used    map[string]int

	knownParts map[partKey][]span // what to replace in each part of a request
}

func newRedactor() *redactor {
	return &redactor{
		variables: map[string][]literal{}, sources: map[string][]literal{}, printed: map[string][]span{}, scanner: newScanner(),
		inputs: map[string]bool{}, ids: map[string]bool{}, names: map[[2]string]string{}, used: map[string]int{},
		knownParts: map[partKey][]span{},
	}
}

// addEverywhere adds a text, also in hex and in base64, though not in base64 that is wrapped into lines.
func (r *redactor) addEverywhere(kind, text string) {
	for _, form := range unescapedForms(text) {
		r.everywhere.add(kind, form)
	}
	for _, form := range encodings([]byte(text)) {
		r.everywhere.add(kind, []byte(form))
	}
}

func encodings(text []byte) []string {
	if len(text) < 8 {
		return nil
	}
	all := []string{hex.EncodeToString(text), strings.ToUpper(hex.EncodeToString(text))}
	for shift := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, shift), text...))
			all = append(all, encoded[(shift*8+5)/6:(shift+len(text))*8/6])
		}
	}
	return all
}

func (r *redactor) add(kind, text string) {
	l := literal{kind, unescape([]byte(text)).text}
	known := slices.ContainsFunc(r.literals, func(other literal) bool { return bytes.Equal(other.text, l.text) })
	if text != "" && !known && (kind != kindUser || len(text) >= 3 && !isGeneric(strings.ToLower(text))) {
		r.literals = append(r.literals, l)
	}
}

func (l literal) find(text []byte, found func(start, end int, kind string)) {
	for start := 0; ; start++ {
		i := bytes.Index(text[start:], l.text)
		if i < 0 {
			return
		}
		start += i
		end := start + len(l.text)
		left, right := byteAt(text, start-1), byteAt(text, end)
		switch {
		case l.kind == kindUser && (isWord(left) || isWord(right) || inFormat(text, start, end)):
		case l.kind == kindPath && (isToken(right) || right == '.' && end+1 < len(text) && isWord(text[end+1])):
		case l.kind == kindPath && continuesPath(text, start):
		default:
			found(start, end, l.kind)
			start = end - 1
		}
	}
}

// spans finds what to replace, in order and without overlap.
func (r *redactor) spans(raw []byte, leaked bool) []span {
	v := unescape(raw)
	var all []span
	found := func(start, end int, kind string) {
		all = append(all, span{v.raw(start), v.raw(end), kind, string(v.text[start:end])})
	}
	// Of two spans with the same place, the one that is found first names the kind.
	r.findAssigned(v.text, found)
	r.everywhere.find(v.text, found)
	r.findWords(v.text, found)
	for _, l := range r.literals {
		l.find(v.text, found)
	}
	if leaked {
		r.lines.find(v.text, found)
		r.findPrinted(v.text, found)
	}
	findByRules(v.text, found)
	// The weaker signs would turn up by chance in an image, and their replacement would break it.
	if bytes.IndexByte(raw[:min(len(raw), 512)], 0) < 0 {
		findMail(v.text, found)
		findIDs(v.text, r.ids, found)
	}
	r.scanner.find(v.text, func(start, end int) {
		if _, isHash := r.inputs[string(v.text[start:end])]; !isHash { // as in "tasks.auth.prompt":"…"
			found(start, end, kindCredential)
		}
	})
	for _, m := range windowsHome.FindAllIndex(raw, -1) {
		if m[0] > 0 && isWord(raw[m[0]-1]) {
			all = append(all, span{m[0] - 1, m[1], kindHome, strings.ReplaceAll(string(raw[m[0]-1:m[1]]), `\`, "")})
		}
	}
	all = r.dropKept(disjoint(all), v)
	for i, s := range all {
		all[i].with = inShapeOf(s.with, raw[s.start:s.end], r.placeholder(s.kind, s.with))
	}
	return all
}

var firstQuote = regexp.MustCompile(`\\*"`)

// inShapeOf keeps a JSON object or list one, since it can be a tool's input. Its quotes are escaped as the original's were.
func inShapeOf(text string, raw []byte, placeholder string) string {
	quote := string(firstQuote.Find(raw))
	switch {
	case quote == "" || !json.Valid([]byte(text)):
		return placeholder
	case text[0] == '{':
		return "{" + quote + placeholder + quote + ":null}"
	case text[0] == '[':
		return "[" + quote + placeholder + quote + "]"
	}
	return placeholder
}

var placeholderForm = regexp.MustCompile(`<[\w-]+>`)

// dropKept drops the spans that lie within a text that is to be kept.
func (r *redactor) dropKept(all []span, v unescapedText) []span {
	var kept []span
	for _, l := range r.kept {
		l.find(v.text, func(start, end int, _ string) { kept = append(kept, span{start: v.raw(start), end: v.raw(end)}) })
	}
	kept = disjoint(kept)
	return slices.DeleteFunc(all, func(s span) bool {
		for len(kept) > 0 && kept[0].end <= s.start {
			kept = kept[1:]
		}
		return len(kept) > 0 && kept[0].start <= s.start && s.end <= kept[0].end
	})
}

// inFormat says whether a word is part of a format, as max is of the key max_tokens and mark of "op":"mark".
func inFormat(text []byte, start, end int) bool {
	from, to := tokenStart(text, start, ""), end
	for to < len(text) && to-end < 256 && isToken(text[to]) {
		to++
	}
	key := to-from > end-start && bytes.HasPrefix(text[to:], []byte(`":`)) && !bytes.Contains(text[from:to], []byte("-"))
	return key || bytes.HasSuffix(text[:from], []byte(`"op":"`)) || bytes.HasSuffix(text[:from], []byte(`"type":"`)) ||
		string(text[from:to]) == "belljar-mark"
}

// disjoint lets the first of overlapping spans cover the others.
func disjoint(all []span) []span {
	slices.SortStableFunc(all, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	kept := all[:0]
	for _, s := range all {
		if last := len(kept) - 1; last >= 0 && s.start < kept[last].end {
			kept[last].end = max(kept[last].end, s.end)
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}

func (r *redactor) placeholder(kind, text string) string {
	if kind == kindID {
		return hashID([]byte(text))
	}
	key := [2]string{kind, text}
	if r.names[key] == "" {
		r.names[key] = "<" + kind + ">"
		r.used[kind]++
		if r.used[kind] > 1 {
			r.names[key] = fmt.Sprintf("<%s-%d>", kind, r.used[kind])
		}
	}
	return r.names[key]
}

func replace(raw []byte, spans []span, count tally) []byte {
	if len(spans) == 0 {
		return raw
	}
	out, done := make([]byte, 0, len(raw)), 0
	for _, s := range spans {
		out, done = append(append(out, raw[done:s.start]...), s.with...), s.end
		if s.kind == kindID && s.with != "" {
			count[Redaction{Placeholder: HashedIDs, Kind: kindID}]++
		} else if s.with != "" {
			count[Redaction{Placeholder: placeholderForm.FindString(s.with), Kind: s.kind}]++
		}
	}
	return append(out, raw[done:]...)
}
