package stream

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// Survey is what one imported file holds that another may hold as well. A parser fills it in through its Reader.
type Survey struct {
	started traces.SessionStarted
	log     *traces.Log
	// Session tells the file's session from every other. Two files of one session are no copies of each other's history.
	Session string
	// Ancestors are the sessions that the file says it was forked from.
	Ancestors []string
	// RunningTotal says that the log's tokens and cost can include those of earlier files of its session.
	// OwnTokens is then the least that the file itself used.
	RunningTotal bool
	OwnTokens    int64

	firstTime, lastTime string
	lines               int
	events              []namedEvent
}

// namedEvent is one name of the event on a line. An event has the same name in each file that holds it.
type namedEvent struct {
	name   digest
	line   int32
	quoted bool
}

// ReadSurvey reads an imported file for FindCopies.
func ReadSurvey(started traces.SessionStarted, in io.Reader) (*Survey, error) {
	r := newReader(started, nil)
	r.Surveying = true
	log, err := read(r, in, false)
	survey := r.Survey // a copy, so that the reader can be freed
	survey.started, survey.log, survey.lines = started, log, r.Line
	return &survey, err
}

// Identify gives the current event a name that it has in every file that holds it, and that no other event has.
func (r *Reader) Identify(parts ...string) { r.identify(false, parts) }

// IdentifyQuoted is Identify for an event that a file only quotes. It counts there only if no file holds the event itself.
func (r *Reader) IdentifyQuoted(parts ...string) { r.identify(true, parts) }

func (r *Reader) identify(quoted bool, parts []string) {
	if r.Surveying {
		name := digestOf(r.Started.Client + "\x00" + strings.Join(parts, "\x00"))
		r.Survey.events = append(r.Survey.events, namedEvent{name, int32(r.Line), quoted})
	}
}

// noteTime keeps when an imported session began, and the first and the last time stamp, by which an original is told from its copy.
func (r *Reader) noteTime(event Object) {
	if i := slices.Index(event.Names, "timestamp"); r.Surveying && i >= 0 {
		r.Survey.lastTime = strings.Clone(event.values[i].Str)
		r.Survey.firstTime = cmp.Or(r.Survey.firstTime, r.Survey.lastTime)
	}
	for i, name := range event.Names {
		if r.Live || r.Copied || !r.Log.Began.IsZero() {
			break
		} else if name != "timestamp" && name != "startTime" {
			continue
		}
		if stamp := event.values[i]; stamp.Num > 1e12 && stamp.Num < 1e13 { // milliseconds since 1970
			r.Log.Began = time.UnixMilli(stamp.Int()).UTC()
		} else if began, err := time.Parse(time.RFC3339, stamp.Str); err == nil {
			r.Log.Began = began.UTC()
		}
	}
}

// FindCopies says, for each file, what it repeats of the others. That is nil for a file that repeats nothing.
// What several files hold counts in exactly one: the one with the fewest ancestors, or else the oldest.
func FindCopies(files []*Survey) []*traces.Copied {
	copies := map[*Survey]*traces.Copied{}
	ordered := slices.Clone(files)
	slices.SortStableFunc(ordered, func(a, b *Survey) int {
		return cmp.Or(cmp.Compare(len(a.Ancestors), len(b.Ancestors)), cmp.Compare(a.firstTime, b.firstTime),
			cmp.Compare(a.lastTime, b.lastTime), cmp.Compare(a.lines, b.lines))
	})
	owners, lines := map[digest]*Survey{}, map[*Survey][]int{}
	for _, quoted := range []bool{false, true} {
		for _, file := range ordered {
			for _, event := range file.events {
				switch owner := owners[event.name]; {
				case event.quoted != quoted:
				case owner == nil:
					owners[event.name] = file
				case owner.Session != file.Session:
					copies[file] = cmp.Or(copies[file], &traces.Copied{From: owner.started.Name})
					lines[file] = append(lines[file], int(event.line))
				}
			}
		}
	}
	for file, numbers := range lines {
		copies[file].Lines = lineRanges(numbers)
	}
	findEarlierTotals(files, copies)
	found := make([]*traces.Copied, len(files))
	for i, file := range files {
		found[i] = copies[file]
	}
	return found
}

func lineRanges(lines []int) (ranges [][2]int) {
	slices.Sort(lines)
	for _, line := range lines {
		if last := len(ranges) - 1; last >= 0 && line <= ranges[last][1]+1 {
			ranges[last][1] = line
		} else {
			ranges = append(ranges, [2]int{line, line})
		}
	}
	return ranges
}

// findEarlierTotals finds the streams of a resumed session, each of which reports the total of all so far.
func findEarlierTotals(files []*Survey, copies map[*Survey]*traces.Copied) {
	total := func(s *Survey) int64 { return s.log.Tokens.TotalInput() + s.log.Tokens.Output }
	files = slices.DeleteFunc(slices.Clone(files), func(s *Survey) bool {
		return !s.RunningTotal || s.log.Tokens == nil || s.log.SessionID == ""
	})
	slices.SortStableFunc(files, func(a, b *Survey) int { return cmp.Compare(total(a), total(b)) })
	latest := map[[2]string]*Survey{}
	for _, file := range files {
		session := [2]string{file.log.Format, file.log.SessionID}
		if before := latest[session]; before != nil && total(file)-total(before) >= max(1, file.OwnTokens) {
			copies[file] = &traces.Copied{From: before.started.Name, Tokens: before.log.Tokens, USD: before.log.USD}
		}
		latest[session] = file
	}
}

// isCopy says whether the import found the current line in another file.
func (r *Reader) isCopy() bool {
	if r.Started.Copied == nil {
		return false
	}
	ranges := r.Started.Copied.Lines
	i, _ := slices.BinarySearchFunc(ranges, r.Line, func(lines [2]int, line int) int { return cmp.Compare(lines[1], line) })
	return i < len(ranges) && ranges[i][0] <= r.Line
}

// skipCopy reports whether the current event is copied history, which adds no step and no count.
func (r *Reader) skipCopy() bool {
	if r.Copied {
		r.firstCopied, r.lastCopied = cmp.Or(r.firstCopied, r.Line), r.Line
	}
	return r.Copied
}

// finishCopies takes the totals of earlier files off the log's, and says at its start what was left out.
func (r *Reader) finishCopies() {
	copied := cmp.Or(r.Started.Copied, &traces.Copied{})
	from, text := cmp.Or(copied.From, "an earlier session"), ""
	switch {
	case copied.Tokens != nil && r.Log.Tokens != nil:
		*r.Log.Tokens = SubtractTokens(*r.Log.Tokens, *copied.Tokens)
		if copied.USD != nil && r.Log.USD != nil {
			*r.Log.USD = max(0, *r.Log.USD-*copied.USD)
		}
		text = "it resumes the session of " + from + ", whose tokens and cost are taken off its totals"
	case r.lastCopied > 0:
		text = fmt.Sprintf("the history up to line %d that is copied from %s is not counted or audited here", r.lastCopied, from)
	case len(r.Survey.Ancestors) > 0:
		text = fmt.Sprintf("it is a fork of the session %.80q, and any history that it copied counts here: import both files together",
			r.Survey.Ancestors[0])
	default:
		return
	}
	r.Log.Steps = slices.Insert(r.Log.Steps, 0, traces.Step{Kind: traces.StepNotice, Line: max(1, r.firstCopied), Text: spill.TextOf(text)})
}

// SubtractTokens takes an earlier running total off a later one.
func SubtractTokens(a, b traces.Tokens) traces.Tokens {
	return traces.Tokens{
		Input: max(0, a.Input-b.Input), CacheRead: max(0, a.CacheRead-b.CacheRead), CacheWrite: max(0, a.CacheWrite-b.CacheWrite),
		CacheWrite1H: max(0, a.CacheWrite1H-b.CacheWrite1H), Output: max(0, a.Output-b.Output), Reasoning: max(0, a.Reasoning-b.Reasoning),
	}
}
