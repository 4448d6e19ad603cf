package replay

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/traces/repeat"
)

const (
	// maxDiffed is the size up to which contents are shown as a diff. Larger ones are compared by their hash.
	maxDiffed    = 1 << 20
	maxDiffLines = 200
)

// Comparison is how a replay compares with the record.
type Comparison struct {
	Trial string `json:"trial"`
	Same  bool   `json:"same"`
	// Calls and Files count the results and the workspace's changes that were compared.
	Calls int `json:"calls"`
	Files int `json:"files"`
	// Differences counts all of them, and First is the earliest.
	Differences int         `json:"differences"`
	First       *Difference `json:"first_difference"`
	// Notes say what could not be compared.
	Notes []string `json:"notes,omitempty"`
}

// Difference is one thing that differs between the record and the replay.
type Difference struct {
	What string `json:"what"`
	Call *int   `json:"call"`
	// Diff is a unified diff from the record to the replay.
	Diff string `json:"diff"`
	// OnlyOrder says that both have the same lines, as a folder's listing has on another machine.
	OnlyOrder bool `json:"only_order"`
}

// side is the record or the replay.
type side struct {
	*traces.Trace
	run *traces.Run
}

type comparer struct {
	Comparison
	record, replay side
	// partial says that the record was cut short by something that a replay does not repeat.
	partial bool
	// lenient lets texts differ in their times and in the order of their lines, which is no sign of another workspace.
	lenient bool
	failed  error
}

// compare checks a replay against its record: up to the call upTo, or all of it if that is negative.
func (p *Replayer) compare(recorded *traces.Trace, upTo int) (*Comparison, error) {
	replayed, err := derive.Trace(p.runner.Writer.Run(), recorded.ID, 0)
	if err != nil {
		return nil, err
	}
	c := &comparer{
		Comparison: Comparison{Trial: recorded.ID}, record: side{recorded, p.record}, replay: side{replayed, p.runner.Writer.Run()},
		lenient: upTo > 0,
	}
	c.partial = slices.Contains([]traces.Status{traces.Interrupted, traces.Errored, traces.Running}, recorded.Status) ||
		recorded.Cap != nil && *recorded.Cap == traces.CapWall
	if upTo != 0 {
		c.sessions(upTo)
	}
	if upTo < 0 {
		c.ending()
	}
	if replayed.Status == traces.Errored && !c.partial {
		c.note("the replay ended in an error: %s", replayed.Reason)
	}
	c.Same = c.Differences == 0
	return &c.Comparison, c.failed
}

func (c *comparer) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// compareText compares two texts.
func (c *comparer) compareText(what string, call *int, recorded, replayed string) {
	if recorded == replayed || c.lenient && repeat.Compare(recorded, replayed) != traces.InSubstance {
		return
	}
	c.Differences++
	if c.First == nil {
		c.First = &Difference{
			What: what, Call: call, Diff: diff(recorded, replayed), OnlyOrder: slices.Equal(sortedLines(recorded), sortedLines(replayed)),
		}
	}
}

// compareLine compares two things that are said in one line each.
func (c *comparer) compareLine(what string, call *int, recorded, replayed string) {
	c.compareText(what, call, recorded+"\n", replayed+"\n")
}

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n"))
}

func diff(recorded, replayed string) string {
	if !strings.HasSuffix(recorded, "\n") && !strings.HasSuffix(replayed, "\n") {
		recorded, replayed = recorded+"\n", replayed+"\n"
	}
	lines := strings.SplitAfter(udiff.Unified("record", "replay", recorded, replayed), "\n")
	if more := len(lines) - maxDiffLines; more > 0 {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("… and %d more lines\n", more))
	}
	return strings.Join(lines, "")
}

// affectsAgent says that a session can bear on what an agent sees. The others only judge the result,
// and may not have run at all where their inputs were withheld.
func affectsAgent(s traces.Session) bool {
	return s.Started.Role != traces.RoleContract && s.Started.Role != traces.RoleEvaluator
}

func sessionName(s *traces.Session) string {
	if s == nil {
		return "no such session"
	}
	return strings.TrimSpace(fmt.Sprint(s.Started.Role, " ", s.Started.Name))
}

// counterpart finds the session of one side that stands for one of the other.
// A check goes by its name and, where it runs once for each of a task's steps, by its number too.
func (a side) counterpart(of traces.Session) (found *traces.Session) {
	for i, s := range a.Sessions {
		fits := affectsAgent(of) && affectsAgent(s) && s.Number == of.Number || !affectsAgent(of) && sessionName(&s) == sessionName(&of)
		if fits && s.Started.Experiment == of.Started.Experiment && (found == nil || s.Number == of.Number) {
			found = &a.Sessions[i]
		}
	}
	return found
}

// sessions goes through the sessions in order, until the call upTo if that is positive.
func (c *comparer) sessions(upTo int) {
	for _, recorded := range c.record.Sessions {
		replayed := c.replay.counterpart(recorded)
		if !affectsAgent(recorded) {
			continue
		}
		what := fmt.Sprintf("session %d (%s)", recorded.Number, sessionName(&recorded))
		c.compareLine(what, nil, sessionName(&recorded), sessionName(replayed))
		if sessionName(&recorded) != sessionName(replayed) {
			return
		}
		c.compareBlobs("the prompt of "+what, recorded.Started.Prompt, replayed.Started.Prompt)
		if c.calls(recorded, upTo) {
			return
		}
		if recorded.Started.Role == traces.RoleReviewer {
			c.files(trial.SetReview, lastFiles(trial.SetReview, recorded), lastFiles(trial.SetReview, *replayed))
		}
		c.outcome(what, recorded, replayed)
	}
	for _, replayed := range c.replay.Sessions {
		if affectsAgent(replayed) && c.record.counterpart(replayed) == nil && !c.partial {
			c.compareLine(fmt.Sprint("session ", replayed.Number), nil, sessionName(nil), sessionName(&replayed))
		}
	}
}

func (c *comparer) outcome(what string, recorded traces.Session, replayed *traces.Session) {
	describe := func(s *traces.Session) string {
		switch {
		case s == nil || s.Outcome == nil:
			return "no outcome"
		case len(s.Outcome.Scores) > 0:
			return fmt.Sprint("passed: ", s.Outcome.Passed, ", scores: ", s.Outcome.Scores)
		}
		return fmt.Sprint("passed: ", s.Outcome.Passed)
	}
	if recorded.Outcome != nil {
		c.compareLine("the outcome of "+what, nil, describe(&recorded), describe(replayed))
	}
}

// callsOf lists the calls that a session was given.
func (a side) callsOf(session int) (calls []*traces.Call) {
	for _, step := range a.Steps {
		if step.Session == session && step.Call != nil && step.Call.Number > 0 {
			calls = append(calls, step.Call)
		}
	}
	return calls
}

// calls compares the results of a session's calls, and says whether the call upTo was among them.
func (c *comparer) calls(session traces.Session, upTo int) bool {
	replayed := c.replay.callsOf(session.Number)
	calls, lastExchange := c.record.callsOf(session.Number), math.MaxInt
	if at := slices.IndexFunc(calls, func(call *traces.Call) bool { return call.Number == upTo }); at >= 0 {
		lastExchange = cmp.Or(calls[at].ResultExchange, lastExchange)
	}
	for i, recorded := range calls {
		// Calls are paired by id where that is sound: an application's parallel requests come in any order.
		at := slices.IndexFunc(replayed, func(call *traces.Call) bool { return call.ID == recorded.ID })
		if i < len(replayed) && replayed[i].ID == recorded.ID {
			at = i
		}
		what := fmt.Sprintf("call %d (%.200s)", recorded.Number, cmp.Or(recorded.Command.String(), recorded.Tool))
		switch {
		case at < 0:
			c.compareLine(what, &recorded.Number, "it was made", "it was not reached")
		case recorded.ResultExchange > lastExchange: // It was still under way at the stop, as a call that runs a sub-agent is.
		case recorded.Result == nil:
			c.note("the record has no result of call %d", recorded.Number)
		case replayed[at].Result == nil:
			c.compareLine(what, &recorded.Number, "it has a result", "it has none")
		default:
			c.Calls++
			c.compareText("the result of "+what, &recorded.Number, clients.ComparableResult(session.Started.Client, recorded),
				clients.ComparableResult(session.Started.Client, replayed[at]))
		}
		if recorded.Number == upTo {
			return true
		}
	}
	return false
}

// ending compares what the trial left.
func (c *comparer) ending() {
	if c.partial {
		c.note("the recorded trial is %s, so it is compared only as far as its record goes", format.Status(c.record.Trial))
	}
	if workspace := lastFiles(trial.SetWorkspace, c.record.Sessions...); workspace != nil {
		c.files(trial.SetWorkspace, workspace, lastFiles(trial.SetWorkspace, c.replay.Sessions...))
	} else {
		c.note("the record has no workspace")
	}
	switch recorded, replayed := c.record.Answer, c.replay.Answer; {
	case c.partial && (recorded == nil || *recorded == ""):
	case recorded == nil || replayed == nil:
		c.compareLine("the answer", nil, fmt.Sprint("there is one: ", recorded != nil), fmt.Sprint("there is one: ", replayed != nil))
	case c.record.AnswerCut || c.replay.AnswerCut || max(len(*recorded), len(*replayed)) > maxDiffed:
		c.compareLine("the answer", nil, c.answerDigest(c.record), c.answerDigest(c.replay))
	default:
		c.compareText("the answer", nil, *recorded, *replayed)
	}
	for _, recorded := range c.record.Sessions {
		if !affectsAgent(recorded) {
			c.outcome(sessionName(&recorded), recorded, c.replay.counterpart(recorded))
		}
	}
	if !c.partial {
		c.compareLine("the trial's status", nil, format.Status(c.record.Trial), format.Status(c.replay.Trial))
	}
}

func (c *comparer) answerDigest(a side) string {
	text := io.Reader(strings.NewReader(*a.Answer))
	if a.AnswerCut {
		text = a.run.Join(a.AnswerData)
	}
	sum := sha256.New()
	size, err := io.Copy(sum, text)
	c.failed = cmp.Or(c.failed, err)
	return refText(&traces.Ref{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size})
}

func lastFiles(set string, sessions ...traces.Session) (last *traces.Files) {
	for _, s := range sessions {
		for i, files := range s.Files {
			if files.Set == set {
				last = &s.Files[i]
			}
		}
	}
	return last
}

// files compares two lists of changes, each from the same start.
func (c *comparer) files(set string, recorded, replayed *traces.Files) {
	pairs := map[string][2]*traces.File{}
	var incomplete [2]bool
	lost := map[string]bool{} // the recorded paths of the entries whose names the record does not keep
	for index, files := range []*traces.Files{recorded, replayed} {
		if files == nil {
			continue
		}
		if files.Incomplete != "" {
			incomplete[index] = true
			c.note("the %s's list of files is incomplete in the %s: %s", set, []string{"record", "replay"}[index], files.Incomplete)
		}
		for i, file := range files.Files {
			if file.NameLost {
				lost[file.Path] = true
				c.note("%s is not compared: the record does not keep the bytes of its name or target", file.Path)
			}
			if lost[string([]rune(file.Path))] { // This conversion replaces bytes as the record did.
				continue
			}
			pair := pairs[file.Path]
			pair[index] = &files.Files[i]
			pairs[file.Path] = pair
		}
	}
	for _, path := range slices.Sorted(maps.Keys(pairs)) {
		name, was, is := filename.Text(path), pairs[path][0], pairs[path][1]
		if was == nil && incomplete[0] && !incomplete[1] || is == nil && incomplete[1] && !incomplete[0] {
			continue // One side was collected under narrower limits, so its list says nothing of this name.
		}
		c.Files++
		switch {
		case describeEntry(was) != describeEntry(is):
			c.compareLine(name, nil, describeEntry(was), describeEntry(is))
		case was.Data != nil && is.Data != nil:
			c.compareBlobs(name, was.Data, is.Data)
		case was.Kind == wire.EntryFile:
			c.note("%s is compared by its size alone: %s", name, cmp.Or(was.Omitted, is.Omitted))
			c.compareLine(name, nil, fmt.Sprint(was.Size, " bytes"), fmt.Sprint(is.Size, " bytes"))
		}
	}
}

// describeEntry describes a file, but for its contents.
func describeEntry(file *traces.File) string {
	switch {
	case file == nil:
		return "absent, or as it was at the start"
	case file.Target != "":
		return "link to " + filename.Text(file.Target)
	}
	return fmt.Sprintf("%s, mode %04o", file.Kind, file.Mode)
}

func refText(ref *traces.Ref) string {
	if ref == nil {
		return "nothing"
	}
	return fmt.Sprintf("%d bytes with the SHA-256 %s", ref.Size, ref.SHA256)
}

// compareBlobs compares two contents: as text where they are that, and else by size and hash.
func (c *comparer) compareBlobs(what string, recorded, replayed *traces.Ref) {
	if refText(recorded) == refText(replayed) {
		return
	}
	if c.First == nil && recorded != nil && replayed != nil && max(recorded.Size, replayed.Size) <= maxDiffed {
		was, err := c.record.run.Bytes(*recorded)
		is, other := c.replay.run.Bytes(*replayed)
		c.failed = cmp.Or(c.failed, err, other)
		if both := slices.Concat(was, is); utf8.Valid(both) && bytes.IndexByte(both, 0) < 0 {
			c.compareText(what, nil, string(was), string(is))
			return
		}
	}
	c.compareLine(what, nil, refText(recorded), refText(replayed))
}
