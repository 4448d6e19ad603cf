package traces

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/belljar/belljar/internal/blobs"
	"github.com/belljar/belljar/internal/journal"
)

var (
	// ErrWithheld says that a run knows a private input by its hash alone. It is also an fs.ErrNotExist.
	ErrWithheld error = withheldError{}
	// ErrNotRun says that a path holds no run.
	ErrNotRun = errors.New("is not a run")
)

type withheldError struct{}

func (withheldError) Error() string { return "is withheld" }

func (withheldError) Is(target error) bool { return target == fs.ErrNotExist }

// Run reads a run's evidence. It is safe for concurrent use and never writes.
type Run struct {
	// Started is the run's first record.
	Started RunStarted

	index    *index
	file     *os.File // nil in a Writer's view
	limit    int      // the last record in view, or 0 for all
	past     bool     // the view shows an earlier state, so it is never live
	withheld map[string]bool
}

func newIndex(dir string) *index {
	return &index{
		dir: dir, blobs: blobs.Open(filepath.Join(dir, BlobsDir)),
		types: map[string]*series{}, trials: map[string]*series{},
	}
}

func newRun(x *index) *Run {
	r := &Run{Started: x.started, index: x, withheld: map[string]bool{}}
	for _, input := range r.Started.Inputs {
		if input.Withheld {
			r.withheld[input.SHA256] = true
		}
	}
	// A private input can have the same bytes as one that is kept.
	for _, input := range r.Started.Inputs {
		if !input.Withheld {
			delete(r.withheld, input.SHA256)
		}
	}
	return r
}

func openJournal(dir string, flag int) (*os.File, error) {
	path := filepath.Join(dir, JournalFile)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s %w: there is no file %s; name a folder that `belljar run --out` or `belljar import` wrote",
			dir, ErrNotRun, path)
	}
	return os.OpenFile(path, flag, 0)
}

func withDamageRemedy(dir string, err error) error {
	if damage := (*journal.Damage)(nil); errors.As(err, &damage) {
		return fmt.Errorf("%w; `belljar verify %s` lists all the damage, and only a sound copy can mend it", err, dir)
	}
	return err
}

func neverStarted(dir string) error {
	return fmt.Errorf("%s %w: its journal is empty, so no trial had started; run the protocol into it again", dir, ErrNotRun)
}

// Open reads the run in dir, which may be read-only, crashed or still being written.
// It checks the journal's chain; each blob is checked when it is read.
func Open(dir string) (*Run, error) {
	file, err := openJournal(dir, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	x := newIndex(dir)
	x.journal = file
	if _, err = x.refresh(file); err == nil && x.end.Seq == 0 {
		err = neverStarted(dir)
	}
	r := newRun(x)
	r.file = file
	if err == nil {
		err = r.refuseLaterCopy()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

// Refresh takes in what a running batch has added, and reports whether anything changed.
func (r *Run) Refresh() (bool, error) {
	if r.file == nil {
		return false, nil
	}
	return r.index.refresh(r.file)
}

func (x *index) refresh(file *os.File) (changed bool, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	before, wasLive := x.end, x.live
	// The lock is tested on both sides, so that a writer who comes or goes meanwhile is not taken for dead.
	x.live = hasWriter(file)
	_, x.torn, err = journal.Scan(io.NewSectionReader(file, x.end.Offset, math.MaxInt64-x.end.Offset), x.end, x.add)
	x.live = x.live || hasWriter(file)
	if err != nil {
		return false, withDamageRemedy(x.dir, fmt.Errorf("%s: %w", file.Name(), err))
	}
	if x.end != before {
		x.blobs.Refresh()
	}
	return x.end != before || x.live != wasLive, nil
}

// Close releases the run's files, for all of its views.
func (r *Run) Close() error {
	if r.file == nil {
		return nil
	}
	return errors.Join(r.file.Close(), r.index.blobs.Close())
}

// Dir is the run's folder.
func (r *Run) Dir() string { return r.index.dir }

// Live reports whether a process was writing to the run when it was last read.
func (r *Run) Live() bool {
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return r.index.live && !r.past
}

// Torn is the length of a line that a crash left unfinished at the journal's end.
func (r *Run) Torn() int {
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return r.index.torn
}

// Len is the number of records.
func (r *Run) Len() int {
	if r.limit > 0 {
		return r.limit
	}
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return r.index.end.Seq
}

// Record reads the record with a sequence number from 1 to Len.
func (r *Run) Record(seq int) (Record, error) {
	if seq < 1 || seq > r.Len() {
		return Record{}, fmt.Errorf("the run has no record %d", seq)
	}
	return r.index.record(seq)
}

// Head is the hash of the last record, and so of everything in the run.
func (r *Run) Head() string {
	if r.limit > 0 {
		record, _ := r.index.record(r.limit)
		return record.Hash
	}
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	return r.index.end.Hash
}

// sealedTypes lists the records that only a batch, a merge or an export adds. One of them after a seal voids it.
var sealedTypes = []Payload{
	BatchStarted{}, BatchEnded{}, StageReleased{}, ShardMerged{}, Projected{}, AttemptStarted{}, SessionStarted{},
	Output{}, Request{}, Response{}, SessionEnded{}, Files{}, Marker{}, Fetch{}, Outcome{}, Fault{}, AttemptEnded{},
	Reused{}, AttemptReused{},
}

// Seal is the hash to cite for the run's trials. It is empty while a batch is unfinished.
func (r *Run) Seal() string {
	seal := r.latest(RunSealed{})
	if seal == 0 || slices.ContainsFunc(sealedTypes, func(p Payload) bool { return r.latest(p) > seal }) {
		return ""
	}
	record, _ := r.index.record(seal)
	return record.Hash
}

// Public reports whether the run is the public copy of another.
func (r *Run) Public() bool { return r.latest(Projected{}) > 0 }

// latest is the number of the last record of a type, or 0.
func (r *Run) latest(p Payload) int {
	limit := r.Len()
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	if s := r.index.types[p.RecordType()]; s != nil {
		if i, _ := slices.BinarySearch(s.seqs, int32(limit)+1); i > 0 {
			return int(s.seqs[i-1])
		}
	}
	return 0
}

// At gives the run as it stood when its head was the given hash.
func (r *Run) At(head string) (*Run, error) {
	head = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(head)), "sha256:")
	for seq := r.Len(); seq > 0; seq-- {
		record, err := r.index.record(seq)
		if err != nil {
			return nil, err
		}
		if record.Hash == head {
			return r.Until(seq), nil
		}
	}
	return nil, fmt.Errorf("no record in %s has the hash %s: it is another run, or its records were changed or removed", r.index.dir, head)
}

// Until gives the run as it stood after the record with a sequence number from 1 to Len.
func (r *Run) Until(seq int) *Run {
	view := *r
	view.limit, view.past = min(max(seq, 1), r.Len()), true
	return &view
}

// Pinned gives a view that later records do not enter, so that several reads of a live run agree.
func (r *Run) Pinned() *Run {
	view := *r
	view.limit = r.Len()
	return &view
}

// Filter picks records. A field that is zero picks all.
type Filter struct {
	Type string
	Scope
	After int // only records with a higher sequence number
}

func (r *Run) pick(f Filter) []int {
	limit := r.Len()
	r.index.mu.RLock()
	defer r.index.mu.RUnlock()
	var picked []int
	try := func(seq int) {
		l := &r.index.lines[seq-1]
		if seq > f.After && seq <= limit && (f.Type == "" || l.kind.name == f.Type) &&
			(f.Attempt == 0 || int(l.attempt) == f.Attempt) && (f.Session == 0 || int(l.session) == f.Session) {
			picked = append(picked, seq)
		}
	}
	s := r.index.types[f.Type]
	if f.Trial != "" {
		s = r.index.trials[f.Trial]
	} else if f.Type == "" {
		for seq := max(f.After, 0) + 1; seq <= limit; seq++ {
			try(seq)
		}
	}
	if s != nil {
		for _, seq := range s.seqs {
			try(int(seq))
		}
	}
	return picked
}

func (r *Run) last(f Filter) int {
	if picked := r.pick(f); len(picked) > 0 {
		return picked[len(picked)-1]
	}
	return 0
}

// Count is the number of records that a filter picks. It reads none of them.
func (r *Run) Count(f Filter) int { return len(r.pick(f)) }

// Records gives the records that a filter picks, in order. It ends after an error.
func (r *Run) Records(f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for _, seq := range r.pick(f) {
			if record, err := r.index.record(seq); !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Decoded is a record with its payload.
type Decoded[P Payload] struct {
	Record
	Payload P
}

// All decodes every record of one type within a scope, in order. The zero scope is the whole run.
func All[P Payload](r *Run, scope Scope) ([]Decoded[P], error) {
	var all []Decoded[P]
	var zero P
	for record, err := range r.Records(Filter{Type: zero.RecordType(), Scope: scope}) {
		decoded := Decoded[P]{Record: record}
		if err == nil {
			err = record.Decode(&decoded.Payload)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, decoded)
	}
	return all, nil
}

// Withheld reports whether the run knows these bytes by their hash alone.
func (r *Run) Withheld(sha256 string) bool { return r.withheld[sha256] }

func withheld(sha256 string) error { return fmt.Errorf("the private input %s %w", sha256, ErrWithheld) }

// locate finds a blob and checks its size. It does so even if an input with its bytes is withheld,
// since an answer can equal its oracle.
func (r *Run) locate(ref Ref) (blobs.Sum, error) {
	sum, err := blobs.ParseSum(ref.SHA256)
	if err != nil {
		return sum, err
	}
	size, err := r.index.blobs.Size(sum)
	if errors.Is(err, blobs.ErrMissing) && r.withheld[ref.SHA256] {
		return sum, withheld(ref.SHA256)
	}
	if err == nil && size != ref.Size {
		err = fmt.Errorf("blob %s was changed: it has %d bytes, and the journal says %d", sum, size, ref.Size)
	}
	return sum, err
}

// Open streams the blob with a hash, so a run is a Source of its locked inputs.
func (r *Run) Open(sha256 string) (io.ReadCloser, error) {
	if r.withheld[sha256] {
		return nil, withheld(sha256)
	}
	sum, err := blobs.ParseSum(sha256)
	if err != nil {
		return nil, err
	}
	return r.reader(sum)
}

func (r *Run) reader(sum blobs.Sum) (io.ReadCloser, error) {
	reader, err := r.index.blobs.Reader(sum)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(reader), nil
}

// Blob streams a blob in bounded memory. One that does not match its hash gives an error.
func (r *Run) Blob(ref Ref) (io.ReadCloser, error) {
	sum, err := r.locate(ref)
	if err != nil {
		return nil, err
	}
	return r.reader(sum)
}

// Bytes reads a whole blob. The result may be shared, so callers must not change it.
func (r *Run) Bytes(ref Ref) ([]byte, error) {
	sum, err := r.locate(ref)
	if err != nil {
		return nil, err
	}
	return r.index.blobs.Bytes(sum)
}

// Check confirms that a blob is there and matches its hash. From its first call on, the run
// remembers which blobs it has read, and does not check them twice.
func (r *Run) Check(ref Ref) error {
	r.index.blobs.RememberVerified()
	sum, err := r.locate(ref)
	if err != nil {
		return err
	}
	return r.index.blobs.Check(sum)
}

// Join streams blobs one after another, such as the pieces of a session's output.
func (r *Run) Join(refs []Ref) io.Reader { return &joinedBlobs{run: r, refs: refs} }

type joinedBlobs struct {
	run  *Run
	refs []Ref
	open io.Reader
}

func (j *joinedBlobs) Read(p []byte) (int, error) {
	for {
		if j.open != nil {
			n, err := j.open.Read(p)
			if err != io.EOF {
				return n, err
			}
			j.open = nil
			if n > 0 {
				return n, nil
			}
		}
		if len(j.refs) == 0 {
			return 0, io.EOF
		}
		next, err := j.run.Blob(j.refs[0])
		if err != nil {
			return 0, err
		}
		j.open, j.refs = next, j.refs[1:]
	}
}
