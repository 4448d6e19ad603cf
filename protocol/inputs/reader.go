package inputs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/units"
)

// MaxText bounds an input that is text.
const MaxText = 64 << 20

// Ref says where an input comes from.
type Ref struct {
	Path        string            // relative to the protocol, or to the repository
	Text        *string           // set if the protocol gives the text itself
	Files       map[string]string // set if it gives the files of a folder, by their paths
	Git, Commit string
	// Pick, if set, chooses among a folder's files, and Skip names the folders that hold none to pick.
	Pick, Skip func(path string) bool
}

func (r *Ref) picks(path string) bool { return r.Pick == nil || r.Pick(path) }

// Entry is a file, link or empty folder of a tree.
type Entry struct {
	// Path is relative, with slashes. It is "." for a file of image.files, which its key names.
	Path   string `json:"path"`
	Mode   int64  `json:"mode"` // 0o644 or 0o755
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Link   string `json:"link,omitempty"`
	Dir    bool   `json:"dir,omitempty"`
}

// Reader reads the inputs of one protocol.
type Reader struct {
	// Reads lists what was read from the working tree.
	Reads []DiskRead

	protocolPath, lockPath string
	repos                  map[string]*repository
	locations              map[string]location // by SHA-256
	copiedBlobs            map[string]string   // from the id of a Git blob that is in locations to its SHA-256
}

// DiskRead is a file or folder of the working tree that an input was read from.
type DiskRead struct {
	Key, Path string
	// Folder and Entries are set for a folder.
	Folder  *Ref
	Entries []Entry
}

// location is where hashed bytes lie: in a whole file or, if packed, in a part of one.
type location struct {
	path         string
	packed       bool
	offset, size int64
}

// NewReader makes a Reader for a protocol. Its lock is left out of every folder, since a lock cannot hold its own hash.
func NewReader(protocolPath, lockPath string) *Reader {
	return &Reader{
		protocolPath: protocolPath, lockPath: lockPath,
		repos: map[string]*repository{}, locations: map[string]location{}, copiedBlobs: map[string]string{},
	}
}

// HostPath turns a path of the protocol into one of the host.
func (r *Reader) HostPath(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(r.protocolPath), path)
}

// Exists says whether a path of the protocol leads to a file or folder.
func (r *Reader) Exists(path string) bool {
	_, err := os.Stat(r.HostPath(path))
	return err == nil
}

// ReadText reads the text that a key names, and gives the commit that it came from, if any.
func (r *Reader) ReadText(from *Ref, key string) (text []byte, commit string, err error) {
	name, saved := from.Path, []byte(nil)
	switch {
	case from.Text != nil:
		return []byte(*from.Text), "", nil
	case from.Git != "":
		saved, commit, err = r.readCommitted(from)
	default:
		name = r.HostPath(from.Path)
		r.Reads = append(r.Reads, DiskRead{Key: key, Path: name})
		if saved, err = ReadAtMost(name, MaxText); err != nil {
			err = r.Explain(err, from.Path)
		}
	}
	if err != nil {
		return nil, "", err
	}
	if len(saved) > MaxText {
		return nil, "", fmt.Errorf("%s is larger than %v: give the subject so much as a file, under files or corpus",
			name, units.Size(MaxText))
	}
	text, line, err := plain.DecodeStrict(saved)
	if err != nil {
		return nil, "", fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return text, commit, nil
}

// List lists and hashes the folder that a key names, and gives the commit that it came from, if any.
// A link is kept as a link. A lone file becomes the entry ".".
func (r *Reader) List(from *Ref, key string) (entries []Entry, commit string, err error) {
	if from.Git != "" {
		return r.listCommitted(from)
	}
	entries, err = r.listFolder(from, key)
	return entries, "", err
}

// Open opens a file that List has hashed. For any other hash, its error is fs.ErrNotExist.
func (r *Reader) Open(sha256 string) (io.ReadCloser, error) {
	at, ok := r.locations[sha256]
	if !ok {
		return nil, fmt.Errorf("input %.12s: %w", sha256, fs.ErrNotExist)
	}
	file, err := os.Open(at.path)
	if err != nil {
		// The error is not wrapped, since fs.ErrNotExist would mean a withheld input.
		return nil, fmt.Errorf("a file has gone since it was hashed (%s): restore it, or freeze again", err.Error())
	}
	if !at.packed {
		return file, nil
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, at.offset, at.size), file}, nil
}

// NotFoundError is for a path that does not exist and resembles none that does.
type NotFoundError struct{ error }

// Explain adds the remedy to the error of reading a path of the protocol.
func (r *Reader) Explain(err error, path string) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: let this user read it", err)
	}
	if r.Exists(path) {
		return err
	}
	if strings.HasPrefix(path, "~/") {
		return fmt.Errorf("%q does not exist, as ~ does not stand for your home folder here: give its full path",
			fault.Brief(path))
	}
	full := r.HostPath(path)
	var names []string
	entries, _ := os.ReadDir(filepath.Dir(full))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if meant := fault.Closest(filepath.Base(full), names); meant != "" && meant != filepath.Base(full) {
		return fmt.Errorf("%q does not exist: did you mean %q?", fault.Brief(path), filepath.Join(filepath.Dir(path), meant))
	}
	return NotFoundError{fmt.Errorf("%q does not exist: create it, or give its path from the folder of %s",
		fault.Brief(path), filepath.Base(r.protocolPath))}
}

// ReadAtMost reads a regular file, and stops one byte past the limit.
func ReadAtMost(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file: name one", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}
