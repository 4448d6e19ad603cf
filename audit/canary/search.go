package canary

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// shortestNeedle keeps an encoded form from matching by chance.
const shortestNeedle = 8

// needle is one form of a canary.
type needle struct {
	Match
	text    []byte
	noSpace bool // it is looked for with white space left out, as encoders wrap their lines
}

func needlesOf(canaries []string) (needles []needle) {
	for i, canary := range canaries {
		add := func(encoding, text string, noSpace bool) {
			long := len(text) >= shortestNeedle || !noSpace && text != ""
			same := func(n needle) bool { return n.Canary == i+1 && string(n.text) == text && n.noSpace == noSpace }
			if long && !slices.ContainsFunc(needles, same) {
				needles = append(needles, needle{Match{i + 1, encoding}, []byte(text), noSpace})
			}
		}
		add("", canary, false)
		quoted, _ := json.Marshal(canary)
		add("", string(quoted[1:len(quoted)-1]), false)
		add("", strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(quoted[1:len(quoted)-1])), false)
		if len(canary) >= 2*shortestNeedle {
			add("", string(appendWithoutSpace(nil, []byte(canary))), true)
		}
		add("hex", hex.EncodeToString([]byte(canary)), true)
		add("hex", strings.ToUpper(hex.EncodeToString([]byte(canary))), true)
		// In base64 it can start at any of a group's three bytes.
		// Only the characters that its neighbours do not affect are kept.
		for shift := range 3 {
			for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
				text := encoding.EncodeToString(append(make([]byte, shift), canary...))
				add("base64", text[min((shift*8+5)/6, (shift+len(canary))*8/6):(shift+len(canary))*8/6], true)
			}
		}
	}
	return needles
}

// appendWithoutSpace appends text without its white space, be that plain or escaped for JSON.
func appendWithoutSpace(to, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && (text[i+1] == 'n' || text[i+1] == 'r' || text[i+1] == 't'):
			i++
		case c > ' ':
			to = append(to, c)
		}
	}
	return to
}

// span is how many bytes a needle can span, with the white space that an encoder puts in.
func span(needles []needle) (size int) {
	for _, n := range needles {
		size = max(size, 4*len(n.text))
	}
	return size
}

// changedPart gives the part of a text that differs from an earlier one, with a margin. Each request repeats most of the last.
func changedPart(earlier, text []byte, margin int) []byte {
	const step = 256
	start, end := 0, len(text)
	for ; start+step <= min(len(earlier), end) && bytes.Equal(earlier[start:start+step], text[start:start+step]); start += step {
	}
	for ; end-step >= start && bytes.HasSuffix(earlier, text[end-step:end]); end -= step {
		earlier = earlier[:len(earlier)-step]
	}
	return text[max(0, start-margin):min(len(text), end+margin)]
}

// buffers spares the garbage collector, since a trial can have a hundred thousand short texts to search.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// search finds needles in a stream of any length, in bounded memory.
func search(needles []needle, r io.Reader, found func(needle)) error {
	overlap := span(needles)
	size, buffer := 32<<10+2*overlap, buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], 2*size)
	window, noSpace := (*buffer)[:0:size], (*buffer)[size:size]
	for {
		n, err := io.ReadFull(r, window[len(window):cap(window)])
		window = window[:len(window)+n]
		noSpace = appendWithoutSpace(noSpace[:0], window)
		for _, n := range needles {
			if n.noSpace && bytes.Contains(noSpace, n.text) || !n.noSpace && bytes.Contains(window, n.text) {
				found(n)
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		window = window[:copy(window, window[len(window)-overlap:])]
	}
}

// Match says which canary was found, and in what form.
type Match struct {
	Canary   int    // from 1. A finding never quotes the canary, which is private.
	Encoding string // hex or base64, or empty for plain text
}

// Pending holds the canaries that have not been found yet. Each is found only once.
type Pending struct{ needles []needle }

// NewPending ignores empty canaries, which stand for withheld ones and keep the numbering.
func NewPending(canaries []string) *Pending { return &Pending{needlesOf(canaries)} }

// Empty says that nothing is left to find.
func (p *Pending) Empty() bool { return len(p.needles) == 0 }

// Has says whether the canary of this number is still to be found.
func (p *Pending) Has(number int) bool {
	return slices.ContainsFunc(p.needles, func(n needle) bool { return n.Canary == number })
}

// Remove ends the search for one canary.
func (p *Pending) Remove(number int) {
	p.needles = slices.DeleteFunc(p.needles, func(n needle) bool { return n.Canary == number })
}

// Search calls found for the first form in which it meets each canary, and removes that canary.
func (p *Pending) Search(r io.Reader, found func(Match)) error {
	if p.Empty() {
		return nil
	}
	return search(slices.Clone(p.needles), r, func(n needle) {
		if p.Has(n.Canary) {
			p.Remove(n.Canary)
			found(n.Match)
		}
	})
}

// Changed gives as much of a text as needs searching, when an earlier and similar one has been searched.
func (p *Pending) Changed(earlier, text []byte) io.Reader {
	return bytes.NewReader(changedPart(earlier, text, span(p.needles)))
}

const hexDigits = "0123456789abcdef"

// WithoutMargins gives a text as it is, and then again without the margins of a numbered listing or a hex dump.
func WithoutMargins(text string) io.Reader {
	var unnumbered, dumped, swapped strings.Builder
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(strings.TrimLeft(line, " "), hexDigits[:10])
		if rest != line && (strings.HasPrefix(rest, "\t") || strings.HasPrefix(rest, "→")) {
			unnumbered.WriteString(strings.TrimPrefix(rest, "→"))
		}
		rest = strings.TrimLeft(line, hexDigits)
		if offset := len(line) - len(rest); offset < 6 || offset > 8 {
			continue
		}
		size := 0
		for group := range strings.FieldsSeq(strings.TrimPrefix(rest, ":")) {
			// What follows 16 bytes is their text.
			size += len(group)
			if size > 32 || len(group) != 2 && len(group) != 4 || strings.Trim(group, hexDigits) != "" {
				break
			}
			dumped.WriteString(group)
			swapped.WriteString(group[2:] + group[:2]) // as hexdump and od -x print them
		}
	}
	return io.MultiReader(strings.NewReader(text), strings.NewReader("|"+unnumbered.String()+"|"+dumped.String()+"|"+swapped.String()))
}
