package blobs

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
)

// Store is a folder of packs. It is safe for concurrent use, and reads no pack until a blob is needed.
type Store struct {
	dir       string
	recent    cache
	remembers atomic.Bool

	mu      sync.RWMutex
	packs   []*pack
	frames  map[Sum]frame
	scanned bool
	write   *writeState // nil unless Begin was called
}

type pack struct {
	name string
	file *os.File
	end  int64 // of the last whole frame
}

// Open gives the store in dir, which need not exist yet.
func Open(dir string) *Store { return &Store{dir: dir, frames: map[Sum]frame{}} }

var packName = regexp.MustCompile(`^\d{6}\.pack$`)

// Packs lists the names of the packs, oldest first.
func (s *Store) Packs() ([]string, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if packName.MatchString(entry.Name()) && entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Refresh makes the store look for frames that another process has added.
func (s *Store) Refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scanned = s.write != nil
}

func (s *Store) scan() error {
	if s.scanned {
		return nil
	}
	names, err := s.Packs()
	if err != nil {
		return err
	}
	for _, name := range names {
		i := slices.IndexFunc(s.packs, func(p *pack) bool { return p.name == name })
		if i < 0 {
			file, err := os.Open(filepath.Join(s.dir, name))
			if err != nil {
				return err
			}
			i, s.packs = len(s.packs), append(s.packs, &pack{name: name, file: file})
		}
		if err := s.scanPack(i); err != nil {
			return err
		}
	}
	s.scanned = true
	return nil
}

// scanPack stops at a frame that is torn. Where a blob is stored twice the later frame counts,
// since the earlier one was damaged by a crash.
func (s *Store) scanPack(i int) error {
	p := s.packs[i]
	info, err := p.file.Stat()
	if err != nil {
		return err
	}
	buffer := make([]byte, 16<<10)
	var window []byte // the bytes from p.end on that have been read
	for p.end+headerSize <= info.Size() {
		if len(window) < headerSize {
			n, err := p.file.ReadAt(buffer, p.end)
			if n < headerSize {
				return fmt.Errorf("%s: %w", p.file.Name(), err)
			}
			window = buffer[:n]
		}
		sum, f, ok := parseHeader(window[:headerSize])
		f.pack, f.offset = int32(i), p.end+headerSize
		if !ok || f.offset+int64(f.stored) > info.Size() {
			break
		}
		s.frames[sum], p.end = f, f.offset+int64(f.stored)
		window = window[min(len(window), headerSize+int(f.stored)):]
	}
	return nil
}

func (s *Store) find(sum Sum) (frame, *pack, error) {
	s.mu.RLock()
	if !s.scanned {
		s.mu.RUnlock()
		s.mu.Lock()
		err := s.scan()
		s.mu.Unlock()
		if err != nil {
			return frame{}, nil, err
		}
		s.mu.RLock()
	}
	defer s.mu.RUnlock()
	f, ok := s.frames[sum]
	if !ok {
		return f, nil, fmt.Errorf("blob %s %w", sum, ErrMissing)
	}
	return f, s.packs[f.pack], nil
}

// Size gives the length of a blob without reading it.
func (s *Store) Size(sum Sum) (int64, error) {
	f, _, err := s.find(sum)
	return f.size, err
}

func (p *pack) payload(f frame) ([]byte, error) {
	payload := make([]byte, f.stored)
	_, err := p.file.ReadAt(payload, f.offset)
	return payload, err
}

func (p *pack) damaged(sum Sum, cause error) error {
	return fmt.Errorf("blob %s in blobs/%s was changed: %w", sum, p.name, cause)
}

var errHash = errors.New("it does not match its hash")

// load gives a blob that is no list, checked against its hash. Callers must not change it.
func (s *Store) load(sum Sum) ([]byte, error) {
	if data, ok := s.recent.get(sum); ok {
		return data, nil
	}
	f, p, err := s.find(sum)
	if err != nil {
		return nil, err
	}
	data, err := s.expand(f, p, 0)
	if err == nil && !f.verified && (int64(len(data)) != f.size || sha256.Sum256(data) != sum) {
		err = errHash
	}
	if err != nil {
		return nil, p.damaged(sum, err)
	}
	if f.kind == kindDelta {
		s.recent.add(sum, data)
	}
	s.noteVerified(sum)
	return data, nil
}

// RememberVerified makes the store hash each blob only once, from now on.
func (s *Store) RememberVerified() { s.remembers.Store(true) }

func (s *Store) noteVerified(sum Sum) {
	if !s.remembers.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f, ok := s.frames[sum]; ok {
		f.verified = true
		s.frames[sum] = f
	}
}

// Check confirms that a blob is there and matches its hash.
func (s *Store) Check(sum Sum) error {
	if f, _, err := s.find(sum); err != nil || f.verified {
		return err
	}
	r, err := s.Reader(sum)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err
}

// expand does not hash the bases: damage that matters shows in the hash of the result.
func (s *Store) expand(f frame, p *pack, depth int) ([]byte, error) {
	payload, err := p.payload(f)
	switch {
	case err != nil || f.kind == kindRaw:
		return payload, err
	case f.kind == kindZstd:
		return decoder().DecodeAll(payload, make([]byte, 0, f.size))
	case f.kind != kindDelta || len(payload) < sha256.Size || depth >= maxDepth:
		return nil, errors.New("its frame is not valid")
	}
	base, ok := s.recent.get(Sum(payload))
	if !ok {
		baseFrame, basePack, err := s.find(Sum(payload))
		if err != nil {
			return nil, fmt.Errorf("its base, %s, is missing", Sum(payload))
		}
		if base, err = s.expand(baseFrame, basePack, depth+1); err != nil {
			return nil, err
		}
	}
	instructions, err := decoder().DecodeAll(payload[sha256.Size:], nil)
	if err != nil {
		return nil, err
	}
	return patch(base, instructions, f.size)
}

// Bytes reads a whole blob, checked against its hash. Callers must not change the result.
func (s *Store) Bytes(sum Sum) ([]byte, error) {
	f, _, err := s.find(sum)
	switch {
	case err != nil:
		return nil, err
	case f.kind != kindList:
		return s.load(sum)
	case f.size > maxInMemory:
		return nil, fmt.Errorf("blob %s has %d bytes, and at most 1 GiB is read at once", sum, f.size)
	}
	r, err := s.Reader(sum)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// Reader streams a blob in bounded memory. A blob that does not match its hash ends in an error.
func (s *Store) Reader(sum Sum) (io.Reader, error) {
	f, p, err := s.find(sum)
	if err != nil {
		return nil, err
	}
	if f.kind != kindList {
		data, err := s.load(sum)
		return bytes.NewReader(data), err
	}
	pieces, err := p.payload(f)
	return &listReader{store: s, pack: p, sum: sum, left: f.size, pieces: pieces, hash: sha256.New()}, err
}

type listReader struct {
	store  *Store
	pack   *pack
	sum    Sum
	left   int64
	pieces []byte
	piece  []byte
	hash   hash.Hash
}

func (r *listReader) Read(p []byte) (n int, err error) {
	for len(r.piece) == 0 {
		if len(r.pieces) < sha256.Size {
			if r.left != 0 || Sum(r.hash.Sum(nil)) != r.sum {
				return 0, r.pack.damaged(r.sum, errHash)
			}
			r.store.noteVerified(r.sum)
			return 0, io.EOF
		}
		if r.piece, err = r.store.load(Sum(r.pieces)); err != nil {
			return 0, err
		}
		r.pieces, r.left = r.pieces[sha256.Size:], r.left-int64(len(r.piece))
		r.hash.Write(r.piece)
		if r.left < 0 {
			r.piece, r.pieces = nil, nil
		}
	}
	n = copy(p, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

// Close releases the packs.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, p := range s.packs {
		err = errors.Join(err, p.file.Close())
	}
	s.packs, s.frames, s.scanned, s.write = nil, map[Sum]frame{}, false, nil
	return err
}
