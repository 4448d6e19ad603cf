package spill

import (
	"fmt"
	"os"
	"strings"
	"unsafe"
)

const (
	// budget is how many bytes of long texts a store leaves in memory. Most values fit, and never touch the disk.
	budget = 2 << 20
	// longestHeld is the longest text that always stays in memory, where it takes little more room than its place in the file would.
	longestHeld = 96
)

// Store decides where texts are kept. Its zero value is ready, and one goroutine may use it at a time. Any may read its texts.
type Store struct {
	held   int
	file   *os.File
	end    int64
	failed bool
}

// place locates a text in a file.
type place struct {
	file   *os.File
	offset int64
	length int
}

// Keep gives the same text, but shares no memory with it: a short text can be part of a long line.
// Where there is no room on disk the text stays in memory, since that costs no result.
func (s *Store) Keep(t Text) Text {
	switch {
	case t.place != nil:
		return t
	case len(t.held) <= longestHeld:
	case s.held+len(t.held) <= budget:
		s.held += len(t.held)
	case !s.failed:
		at, err := s.write(t.held)
		if err == nil {
			return Text{place: at}
		}
		s.failed = true
	}
	return Text{held: strings.Clone(t.held)}
}

// KeepJSON is Keep for JSON.
func (s *Store) KeepJSON(j JSON) JSON { return JSON{s.Keep(j.text)} }

func (s *Store) write(text string) (_ *place, err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "belljar-texts-"); err != nil {
			return nil, err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return nil, err
		}
	}
	at := &place{s.file, s.end, len(text)}
	s.end += int64(len(text))
	_, err = s.file.WriteString(text)
	return at, err
}

// read panics if the disk fails. Like a failure of swap space, that must end the program, as no result may rest on a wrong text.
func (p *place) read() string {
	data := make([]byte, p.length)
	if _, err := p.file.ReadAt(data, p.offset); err != nil {
		panic(fmt.Errorf("a text cannot be read back from the temporary folder: %w", err))
	}
	return unsafe.String(unsafe.SliceData(data), len(data)) // Nothing else refers to data.
}
