package verify

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belljar/belljar/internal/journal"
	"github.com/belljar/belljar/traces"
)

// Options say what more to check.
type Options struct {
	// Seal is a hash that someone cited: a seal, or the head at some later time.
	Seal string
	// Unfinished accepts what a crash leaves: no seal, a torn last line and packs that are not recorded yet.
	Unfinished bool
	// Terms prepares the function that compares a derived trace with the run's lock. It is given the attempt's last record,
	// and must be safe for concurrent use.
	Terms func(*traces.Run, Findings) (func(*traces.Trace, traces.Record) error, error)
	// Judge prepares the function that gives a derived trace its verdict, findings and scores.
	// That function must be safe for concurrent use. Without a Judge those three are not derived again.
	Judge func(*traces.Run) (func(*traces.Trace) error, error)
	// Later checks the plan and the records that other packages added, in a run that is otherwise sound.
	Later func(*traces.Run, Findings) error
}

// Findings takes what a check finds.
type Findings interface {
	// Problem names a part of the run that fails its check.
	Problem(piece, format string, args ...any)
	// Mismatch says that a result in a record is not what today's rules give. That is a problem unless the record
	// was written under earlier rules.
	Mismatch(record traces.Record, field string, recorded, today any)
	// Note says what a reader should know of a run that may well be sound.
	Note(format string, args ...any)
}

// Problem is one part of the run that fails its check.
type Problem struct {
	Piece   string `json:"piece"`
	Problem string `json:"problem"`
}

// Report is what Run found.
type Report struct {
	OK       bool      `json:"ok"`
	Seal     *string   `json:"seal"`
	Head     *string   `json:"head"`
	Lock     *string   `json:"lock"`             // nil for imported traces
	Origin   string    `json:"origin,omitempty"` // the seal of the run of which this is a public copy
	Records  int       `json:"records"`
	Later    int       `json:"later_records"` // after the seal, or after the cited hash
	Attempts int       `json:"attempts"`
	Blobs    int       `json:"blobs"`
	Bytes    int64     `json:"bytes"` // of the blobs, uncompressed
	Withheld []string  `json:"withheld"`
	Notes    []string  `json:"notes"`
	Problems []Problem `json:"problems"`
	// Rules are today's. Differences lists what they would say otherwise, which has no bearing on OK.
	Rules       int          `json:"rules"`
	Differences []Difference `json:"differences"`
}

// Err sums up the problems, or is nil.
func (r *Report) Err() error {
	if r.OK {
		return nil
	}
	var lines []string
	for _, p := range r.Problems[:min(len(r.Problems), 10)] {
		lines = append(lines, "\n  "+p.Piece+": "+p.Problem)
	}
	if more := len(r.Problems) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("\n  and %d more, which `belljar verify` lists", more))
	}
	return errors.New("the run does not verify:" + strings.Join(lines, ""))
}

type checker struct {
	Options
	dir   string
	run   *traces.Run
	judge func() (func(*traces.Trace) error, error)
	terms func() (func(*traces.Trace, traces.Record) error, error)
	// projected holds the records that make the run a public copy.
	projected []traces.Decoded[traces.Projected]
	// unproved lists the trials of a public copy whose scores rest on withheld text.
	unproved []string

	mu     sync.Mutex
	report Report
	seen   map[traces.Ref]bool
	noted  map[string]bool
}

func (c *checker) Problem(piece, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Problems = append(c.report.Problems, Problem{Piece: piece, Problem: fmt.Sprintf(format, args...)})
}

func (c *checker) Note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if note := fmt.Sprintf(format, args...); !c.noted[note] {
		c.noted[note] = true
		c.report.Notes = append(c.report.Notes, note)
	}
}

// Run checks the run in dir. It fails only if there is no run that it could judge.
func Run(dir string, options Options) (*Report, error) {
	c := &checker{Options: options, dir: dir, seen: map[traces.Ref]bool{}, noted: map[string]bool{}}
	c.report = Report{Withheld: []string{}, Notes: []string{}, Problems: []Problem{}, Rules: traces.Rules, Differences: []Difference{}}
	run, err := traces.Open(dir)
	if err == nil {
		defer run.Close()
		c.run = run
		err = c.checkAll()
	} else {
		err = c.diagnose(err)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(c.report.Differences, func(a, b Difference) int { return cmp.Compare(a.Record, b.Record) })
	c.report.OK = len(c.report.Problems) == 0
	return &c.report, nil
}

// diagnose names the damage that kept the run from opening.
func (c *checker) diagnose(cause error) error {
	if head, err := os.Stat(filepath.Join(c.dir, traces.HeadFile)); errors.Is(cause, traces.ErrNotRun) && err == nil && head.Size() > 0 {
		c.Problem(traces.JournalFile, "was removed or emptied")
		return nil
	}
	var first *journal.Damage
	if !errors.As(cause, &first) {
		return cause
	}
	file, err := os.Open(filepath.Join(c.dir, traces.JournalFile))
	if err != nil {
		return err
	}
	defer file.Close()
	found, err := journal.Diagnose(file)
	if err != nil || len(found) == 0 {
		found = []journal.Damage{*first}
	}
	for _, damage := range found {
		c.Problem(fmt.Sprintf("%s line %d", traces.JournalFile, damage.Line), "%s", damage.Problem)
	}
	c.Note("the blobs and counts were not checked, since the journal that names them is damaged")
	return nil
}

func (c *checker) checkAll() (err error) {
	if c.projected, err = traces.All[traces.Projected](c.run, traces.Scope{}); err != nil {
		return err
	}
	if rules, _ := c.run.LatestRules(); rules > traces.Rules { // An unreadable record shows below.
		c.Note("it was written under rules %d, and this belljar has rules %d, so it may hold records that only a later belljar can check",
			rules, traces.Rules)
	}
	c.report.Records, c.report.Head = c.run.Len(), new(c.run.Head())
	if lock := c.run.Started.Lock; lock != nil {
		c.report.Lock = &lock.SHA256
	}
	for _, input := range c.run.Started.Inputs {
		if input.Withheld {
			c.report.Withheld = append(c.report.Withheld, input.Name)
		}
	}
	for _, check := range []func() error{c.checkSeal, c.checkFiles, c.checkPacks, c.checkTrials, c.checkPages, c.checkLater} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkLater() error {
	if c.Later != nil && len(c.report.Problems) == 0 {
		if err := c.Later(c.run, c); err != nil {
			c.Problem("journal", "%v", err)
		}
	}
	return nil
}

func (c *checker) checkSeal() error {
	if err := c.run.CheckHead(); err != nil {
		c.Problem(traces.HeadFile, "%v", err)
	}
	seal := c.run.Seal()
	switch {
	case c.Unfinished:
	case seal == "" && c.run.Live():
		c.Problem("seal", "a batch is still running: verify the run when it has ended")
	case seal == "":
		c.Problem("seal", "there is none after the last record of a batch: "+
			"if the batch crashed, `belljar resume %s` finishes and seals it", c.dir)
	case c.run.Torn() > 0:
		c.Problem(fmt.Sprintf("%s line %d", traces.JournalFile, c.run.Len()+1), "is no whole record: it was added or cut"+crashRemedy,
			c.dir)
	}
	if seal != "" {
		c.report.Seal = &seal
	}
	if len(c.projected) > 0 {
		original := c.projected[len(c.projected)-1].Payload
		c.report.Origin = original.Seal
		if c.report.Lock != nil && *c.report.Lock != original.Lock {
			c.Note("its lock was redacted, and it gives the hash of the original's as %s", original.Lock)
		}
	}
	cited := cmp.Or(c.Seal, seal)
	if cited == "" {
		return nil
	}
	then, err := c.run.At(cited)
	switch {
	case err != nil && strings.EqualFold(strings.TrimSpace(cited), c.report.Origin):
		c.Problem("seal", "%s is the seal of the original; this public copy only names it, and has the seal %s", cited, seal)
	case err != nil:
		c.Problem("seal", "%v", err)
	case then.Seal() == "":
		c.Problem("seal", "%s is the hash of record %d, which no seal comes before", cited, then.Len())
	case seal == "":
	case then.Seal() != seal:
		c.Problem("seal", "%s is an earlier seal of this run: more was dispatched after it, "+
			"which it does not vouch for; the latest seal is %s", cited, seal)
	default:
		c.report.Later = c.run.Len() - then.Len()
		if c.run.Public() { // Its seal is new, and so follows every revision.
			return c.noteRevisions(0)
		}
		return c.noteRevisions(then.Len())
	}
	return nil
}

// crashRemedy is the remedy for what a command leaves if it dies while it adds to a sealed run.
const crashRemedy = "; if belljar crashed while it added to the run, say so with `belljar note %s TEXT`, which mends this"

// noteRevisions notes each verdict that has changed after a record, since anyone can add one.
func (c *checker) noteRevisions(after int) error {
	first := map[string]int{} // the first revision of each trial
	for _, revision := range []traces.Payload{traces.Audited{}, traces.Overridden{}} {
		for record, err := range c.run.Records(traces.Filter{Type: revision.RecordType(), After: after}) {
			if err != nil {
				return err
			}
			first[record.Trial] = min(record.Seq, cmp.Or(first[record.Trial], record.Seq))
		}
	}
	for id, seq := range first {
		was, errThen := c.run.Until(seq - 1).Trial(id)
		is, errNow := c.run.Trial(id)
		if err := cmp.Or(errThen, errNow); err != nil {
			c.Problem(fmt.Sprint("record ", seq), "%v", err)
		} else if was.Verdict != is.Verdict {
			c.Note("the verdict of %s was %s, and a later audit or override made it %s", id, was.Verdict, is.Verdict)
		}
	}
	return nil
}
