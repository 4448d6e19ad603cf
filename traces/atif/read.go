package atif

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// maxNesting is how deep sub-agents can be embedded.
const maxNesting = 32

var knownVersion = regexp.MustCompile(`^ATIF-v1\.([0-8])$`)

// Links are the other files that a trajectory names, as it names them.
type Links struct {
	Subagents    []string
	Continuation string
}

// Is says whether a file begins with an object that claims to be a trajectory, of any version.
func Is(in io.Reader) bool {
	d := jsontext.NewDecoder(in, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return false
	}
	for {
		name, err := d.ReadToken()
		if err != nil || name.Kind() != '"' {
			return false
		}
		if name.String() == "schema_version" {
			version, err := d.ReadToken()
			return err == nil && strings.HasPrefix(version.String(), "ATIF-")
		}
		if d.SkipValue() != nil {
			return false
		}
	}
}

// Read reads one file, a step at a time. The log holds the steps only if there is a store for their texts.
// A file that is not valid is no error: see Log.Rejection.
func Read(started traces.SessionStarted, in io.Reader, store *spill.Store) (*traces.Log, Links, error) {
	source := &errorRecorder{Reader: in}
	decoder := jsontext.NewDecoder(source, jsontext.AllowInvalidUTF8(true))
	r := reader{store: store, log: &traces.Log{Format: started.Client, Terminal: true}, decoder: decoder}
	root, err := r.trajectory(0)
	if err == nil {
		if _, end := r.decoder.ReadToken(); end != io.EOF { //nolint:errorlint // A wrapped EOF is a cut value.
			err = errors.New("more follows the trajectory")
		}
	}
	if err == nil && root.Extra.belljar().Version > extraVersion { // To pass over it could turn a failed trial into a completed one.
		err = fmt.Errorf("its extra.belljar has version %d, and this belljar reads version %d: use a later belljar",
			root.Extra.belljar().Version, extraVersion)
	}
	if source.err != nil {
		return nil, Links{}, source.err
	}
	if err != nil {
		r.log.Rejection = err.Error()
		return r.log, Links{}, nil
	}
	r.finish(root, started)
	return r.log, r.links, nil
}

// errorRecorder tells a failure to read from a fault of the file.
type errorRecorder struct {
	io.Reader
	err error
}

func (w *errorRecorder) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != io.EOF {
		w.err = cmp.Or(w.err, err)
	}
	return n, err
}

type reader struct {
	decoder *jsontext.Decoder
	store   *spill.Store
	log     *traces.Log
	links   Links

	steps, turn, turns int
	summed             metrics // over all steps
	copied             bool
}

// document is a trajectory as far as it has been read.
type document struct {
	trajectory
	count    int
	steps    []traces.Step
	final    *string
	wanted   map[string]int // the embedded sub-agents that are named, and how many steps precede each
	embedded []*document
	unnamed  bool // a reference has neither id nor path
}

func (r *reader) trajectory(depth int) (*document, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("sub-agents nest deeper than %d levels", maxNesting)
	}
	doc := &document{wanted: map[string]int{}}
	continuation, hasSteps := "", false
	fields := map[string]any{
		"schema_version": &doc.Version, "session_id": &doc.SessionID, "trajectory_id": &doc.ID, "agent": &doc.Agent,
		"final_metrics": &doc.Totals, "extra": &doc.Extra, "continued_trajectory_ref": &continuation,
	}
	err := r.each('{', "a trajectory", func() error {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		switch name := token.String(); {
		case name == "steps":
			hasSteps = true
			return r.each('[', "steps", func() error { return r.step(doc) })
		case name == "subagent_trajectories" && r.decoder.PeekKind() != 'n':
			return r.each('[', "subagent_trajectories", func() error {
				sub, err := r.trajectory(depth + 1)
				doc.embedded = append(doc.embedded, sub)
				return err
			})
		case fields[name] != nil:
			if err := json.UnmarshalDecode(r.decoder, fields[name]); err != nil {
				return err
			}
			return doc.checkVersion(false)
		}
		return r.decoder.SkipValue()
	})
	switch {
	case err != nil:
		return nil, err
	case doc.checkVersion(true) != nil:
		return nil, doc.checkVersion(true)
	case doc.Agent.Name == nil || doc.Agent.Version == nil:
		return nil, errors.New("agent, with its name and version, is missing")
	case !hasSteps:
		return nil, errors.New("steps is missing")
	case doc.unnamed && doc.Version >= writtenVersion:
		return nil, errors.New("a subagent_trajectory_ref has neither trajectory_id nor trajectory_path")
	case depth == 0:
		r.links.Continuation = continuation
	case continuation != "":
		r.links.Subagents = append(r.links.Subagents, continuation)
	}
	return doc, r.embed(doc)
}

func (d *document) checkVersion(required bool) error {
	if (required || d.Version != "") && !knownVersion.MatchString(d.Version) {
		return fmt.Errorf("schema_version is %.40q, and belljar reads ATIF-v1.0 to ATIF-v1.8", d.Version)
	}
	return nil
}

// each calls read until the array or object that comes next is at its end.
func (r *reader) each(open jsontext.Kind, what string, read func() error) error {
	token, err := r.decoder.ReadToken()
	if err == nil && token.Kind() != open {
		return fmt.Errorf("%s should begin with %c", what, open)
	}
	for err == nil && r.decoder.PeekKind() != '}' && r.decoder.PeekKind() != ']' {
		err = read()
	}
	if err == nil {
		_, err = r.decoder.ReadToken()
	}
	return err
}

// embed puts each sub-agent's steps after the step that names it, or else at the end.
func (r *reader) embed(doc *document) error {
	after, known := map[int][]traces.Step{}, map[string]bool{}
	for _, sub := range doc.embedded {
		if sub.ID == "" || known[sub.ID] {
			return errors.New("each of subagent_trajectories needs a trajectory_id of its own")
		}
		known[sub.ID] = true
		at, named := doc.wanted[sub.ID]
		if !named {
			at = len(doc.steps)
		}
		for _, step := range sub.steps {
			step.Agent = strings.TrimSuffix(sub.ID+"/"+step.Agent, "/")
			after[at] = append(after[at], step)
		}
	}
	missing := ""
	for id := range doc.wanted {
		if !known[id] && (missing == "" || id < missing) {
			missing = id
		}
	}
	if missing != "" {
		return fmt.Errorf("the sub-agent %.80q is not among subagent_trajectories", missing)
	}
	if len(after) > 0 {
		steps := after[0]
		for i, step := range doc.steps {
			steps = append(append(steps, step), after[i+1]...)
		}
		doc.steps = steps
	}
	return nil
}

func (r *reader) finish(root *document, started traces.SessionStarted) {
	log := r.log
	log.Version, log.Model, log.SessionID = *root.Agent.Version, root.Agent.Model, root.SessionID
	log.Steps, log.Final, log.Turns = root.steps, root.final, &r.turns

	// The totals of one file can cover the files before it and its sub-agents', which count for themselves.
	used := r.summed
	alone := started.Resumes == 0 && !r.copied && started.Client == Format && r.links.Subagents == nil && r.links.Continuation == ""
	if t := root.Totals; t != nil && (alone || started.Resumes == 0 && started.Client == Format && used == metrics{}) {
		used = metrics{
			cmp.Or(t.Prompt, used.Prompt), cmp.Or(t.Completion, used.Completion), cmp.Or(t.Cached, used.Cached), cmp.Or(t.USD, used.USD),
		}
	}
	if used.Prompt != nil && used.Completion != nil {
		cached := *cmp.Or(used.Cached, new(int64))
		log.Tokens = &traces.Tokens{Input: max(0, *used.Prompt-cached), CacheRead: cached, Output: *used.Completion}
	}
	if usd := used.USD; usd != nil && *usd >= 0 && *usd < 1e9 {
		log.USD = new(money.USD(math.Round(*usd * 1e9)))
	}

	if ours := root.Extra.belljar(); ours.Version == extraVersion {
		log.Final, log.Turns, log.Tokens, log.ElapsedMS = ours.Answer, ours.Trial.Turns, ours.Trial.Tokens, ours.Trial.ElapsedMS
		if ours.Trial.Status != traces.Completed { // it must not come back as a success
			log.Failure = fmt.Sprintf("it was exported as %s: %s", ours.Trial.Status, ours.Trial.Reason)
		}
	}
	if started.Client == SubagentFormat {
		log.Final = nil
		for i := range log.Steps {
			log.Steps[i].Agent = strings.TrimSuffix(started.Name+"/"+log.Steps[i].Agent, "/")
		}
	}
}
