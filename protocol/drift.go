package protocol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/internal/cache"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// Change is one difference between two locks, or between two arms.
type Change struct {
	Key string `json:"key"`
	// File is the path that the protocol gives for the input, if it is one.
	File string `json:"file,omitempty"`
	// From and To are JSON, or the start of an input's hash. Each is empty where the key is absent.
	From string `json:"from"`
	To   string `json:"to"`
	// Files names what differs within a folder, where both of its manifests are at hand.
	Files []string `json:"files,omitempty"`

	fromHash, toHash string
}

func (c Change) String() string {
	name := c.Key
	if c.File != "" {
		name += " (" + c.File + ")"
	}
	switch {
	case len(c.Files) > 0:
		return name + ": " + fault.FirstFew(c.Files, 10)
	case c.From == "":
		return name + ": added, " + fault.Brief(c.To)
	case c.To == "":
		return name + ": removed, was " + fault.Brief(c.From)
	}
	return fmt.Sprintf("%s: %s → %s", name, fault.Brief(c.From), fault.Brief(c.To))
}

// Drift lists how a lock that Resolve returned differs from an earlier one, leaving out images and the supervisor.
// A default that has changed since the earlier one was frozen is no drift: that lock keeps its own.
func (l *Lock) Drift(earlier *Lock) []Change {
	var changes []Change
	if digestOf(&l.Protocol) != digestOf(&earlier.Protocol) {
		changes = compare(nil, "", toGeneric(&earlier.Protocol), toGeneric(&l.Protocol))
		if earlier.Version == 1 {
			changes = slices.DeleteFunc(changes, l.Protocol.isNewDefault)
		}
		from, to := nameOrder(&earlier.Protocol), nameOrder(&l.Protocol)
		if len(changes) == 0 && (from != to || earlier.Version == l.Version) {
			return []Change{{Key: "the order of the names", From: from, To: to}}
		}
	}
	if len(changes) == 0 {
		if l.Seed == earlier.Seed && slices.Equal(l.Plan, earlier.Plan) {
			return nil
		}
		return []Change{{Key: "plan", From: "sha256 " + digestOf(earlier.Plan)[:12], To: "sha256 " + digestOf(l.Plan)[:12]}}
	}
	inputAt := map[string]*Input{}
	yamlfile.Walk(&l.Protocol, func(at yamlfile.Place, value any) bool {
		if input, ok := value.(*Input); ok {
			inputAt[at.Key] = input
		}
		return true
	})
	for i, change := range changes {
		input := inputAt[change.Key]
		if input == nil || l.Protocol.loader == nil {
			continue
		}
		if input.from != nil {
			changes[i].File = input.from.Path
		}
		var manifest []byte
		if hexSHA256.MatchString(change.fromHash) && cache.Load("manifest-"+change.fromHash, &manifest) {
			old := Memory{}
			changes[i].Files = changedFiles(Tree{Input: old.Add(manifest)}, old, Tree{Input: *input}, l.Protocol.loader.source)
		}
	}
	return changes
}

// Differences lists how the JSON of two values differs, key by key.
func Differences(from, to any) []Change { return compare(nil, "", toGeneric(from), toGeneric(to)) }

func nameOrder(p *Protocol) string {
	return strings.Join(slices.Concat(p.Arms.Names(), p.Tasks.Names(), p.Checks.Names(), p.Grade.Names()), ", ")
}

// toGeneric turns a value into the maps, lists and scalars of its JSON.
func toGeneric(value any) (out any) {
	decoder := json.NewDecoder(bytes.NewReader(encode(value, "")))
	decoder.UseNumber()
	_ = decoder.Decode(&out) // encode writes valid JSON.
	return out
}

// hashOf returns the hash of a generic value that is an input.
func hashOf(value any) string {
	members, _ := value.(map[string]any)
	if _, sized := members["size"].(json.Number); !sized {
		return ""
	}
	hash, _ := members["sha256"].(string)
	return hash
}

func compare(changes []Change, key string, from, to any) []Change {
	if reflect.DeepEqual(from, to) {
		return changes
	}
	a, isMap := from.(map[string]any)
	b, bothMaps := to.(map[string]any)
	if isMap && bothMaps && (hashOf(a) == "" || hashOf(a) == hashOf(b)) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(keys)
		for _, name := range slices.Compact(keys) {
			changes = compare(changes, fault.Key(key, name), a[name], b[name])
		}
		return changes
	}
	x, _ := from.([]any)
	if y, _ := to.([]any); len(x) > 0 && len(x) == len(y) && reflect.ValueOf(x[0]).Kind() == reflect.Map {
		for i := range x {
			changes = compare(changes, fault.Key(key, strconv.Itoa(i)), x[i], y[i])
		}
		return changes
	}
	show := func(value any) string {
		if value == nil {
			return ""
		} else if hash := hashOf(value); hash != "" {
			return fmt.Sprintf("sha256 %.12s", hash)
		}
		return string(compact(value))
	}
	return append(changes, Change{Key: key, From: show(from), To: show(to), fromHash: hashOf(from), toHash: hashOf(to)})
}

// changedFiles names what differs between two trees, or nothing if a manifest cannot be read.
func changedFiles(from Tree, fromSource Source, to Tree, toSource Source) (names []string) {
	before, err := from.Entries(fromSource)
	after, failed := to.Entries(toSource)
	if err != nil || failed != nil {
		return nil
	}
	for _, entry := range after {
		if i, ok := FindEntry(before, entry.Path); !ok {
			names = append(names, filename.Text(entry.Path)+" added")
		} else if before[i] != entry && entry.Path != "." {
			names = append(names, filename.Text(entry.Path)+" changed")
		}
	}
	for _, entry := range before {
		if _, ok := FindEntry(after, entry.Path); !ok {
			names = append(names, filename.Text(entry.Path)+" removed")
		}
	}
	return names
}

// ArmSummary says how an arm differs from the baseline: the decision rule's, or else the first arm.
type ArmSummary struct {
	Arm      string `json:"arm"`
	Baseline bool   `json:"baseline"`
	// Words counts the arm's own text.
	Words        int      `json:"words"`
	ProtocolHash string   `json:"protocol_hash"`
	Changes      []Change `json:"changes"`
	// SameAs names an earlier arm whose whole set-up is the same, so that comparing the two is an A/A test.
	SameAs string `json:"same_as,omitempty"`
	// Diff is the unified diff from the baseline's text to this arm's.
	Diff string `json:"diff,omitempty"`
}

// CompareArms lists everything in which each arm differs from the baseline.
func (l *Lock) CompareArms(source Source) ([]ArmSummary, error) {
	p := &l.Protocol
	baseName := p.Arms[0].Name
	if p.Decision != nil && p.Arms.Get(p.Decision.Baseline) != nil {
		baseName = p.Decision.Baseline
	}
	base := p.Arms.Get(baseName)
	baseText, err := base.Append.Content(source)
	if err != nil {
		return nil, err
	}
	var summaries []ArmSummary
	for name, arm := range p.Arms.All() {
		prompt, err := p.setup(&Task{}, arm).Prompt(source)
		if err != nil {
			return nil, err
		}
		text, err := arm.Append.Content(source)
		if err != nil {
			return nil, err
		}
		summary := ArmSummary{
			Arm: name, Baseline: arm == base, Words: prompt.ArmWords, ProtocolHash: prompt.ProtocolHash,
			Changes: l.ArmChanges(source, baseName, name), SameAs: l.SameAs(name), Diff: udiff.Unified(baseName, name, baseText, text),
		}
		summaries = append(summaries, summary)
	}
	return summaries, nil
}

// ArmChanges lists everything in which one arm of the lock differs from another.
func (l *Lock) ArmChanges(source Source, fromArm, toArm string) []Change {
	p := &l.Protocol
	effective := func(arm *Arm) any {
		s := p.setup(&Task{}, arm)
		return toGeneric(Arm{
			Prompt: arm.Prompt, Remove: arm.Remove, Caps: &s.Caps,
			Append: arm.Append, Files: arm.Files, Env: s.Env, Image: cmp.Or(arm.Image, &p.Image),
			Client: &s.Client, Model: s.Model, Workflow: s.Workflow, Solution: arm.Solution,
		})
	}
	base, arm := cmp.Or(p.Arms.Get(fromArm), &Arm{}), cmp.Or(p.Arms.Get(toArm), &Arm{})
	changes := compare([]Change{}, "", effective(base), effective(arm))
	// The catalog's row follows from the model's name.
	changes = slices.DeleteFunc(changes, func(c Change) bool { return strings.HasPrefix(c.Key, "model.known") })
	from, to := p.setup(&Task{}, base).Treatments.byKey(), p.setup(&Task{}, arm).Treatments.byKey()
	changes = compare(changes, "", toGeneric(from), toGeneric(to))
	for i, change := range changes {
		before, _ := from[change.Key].(Tree)
		if after, isTree := to[change.Key].(Tree); isTree && before.SHA256 != "" {
			changes[i].Files = changedFiles(before, source, after, source)
		}
		if change.Key == "files" {
			none := Memory{}
			from, fromSource, to, toSource := none.NewTree(nil), Source(none), none.NewTree(nil), Source(none)
			if base.Files != nil {
				from, fromSource = *base.Files, source
			}
			if arm.Files != nil {
				to, toSource = *arm.Files, source
			}
			changes[i].Files = changedFiles(from, fromSource, to, toSource)
		}
	}
	return changes
}

// sameSetups says whether two arms have equal set-ups in every task, once each has been changed in the same way.
func (l *Lock) sameSetups(a, b string, change func(*Setup)) bool {
	hash := func(task, arm string) string {
		s := l.Setup(task, arm)
		s.Arm, s.Canaries = "", nil // Another arm's canaries change nothing that a subject meets.
		change(&s)
		return digestOf(s)
	}
	return !slices.ContainsFunc(l.Protocol.Tasks, func(task Item[Task]) bool { return hash(task.Name, a) != hash(task.Name, b) })
}

// SameAs names the first arm before this one whose whole frozen set-up is the same, if there is one.
func (l *Lock) SameAs(arm string) string {
	for _, other := range l.Protocol.Arms.Names() {
		if other == arm {
			break
		} else if l.sameSetups(other, arm, func(*Setup) {}) {
			return other
		}
	}
	return ""
}

// ControlOf names the arm against which an arm's treatments are measured. Of the arms that differ from it in nothing else, that is
// the baseline, or else the first with the fewest treatments, which can be the arm itself. Where there is none, it is the baseline.
func (l *Lock) ControlOf(arm, baseline string) string {
	alike := slices.DeleteFunc(l.Protocol.Arms.Names(), func(other string) bool {
		return other != arm && !l.sameSetups(other, arm, func(s *Setup) {
			if s.Treatments = (Treatments{}); s.Client.Stock {
				s.Client.Tools = nil // They include those of the treatments.
			}
		})
	})
	if len(alike) == 1 || slices.Contains(alike, baseline) {
		return baseline
	}
	return slices.MinFunc(alike, func(a, b string) int {
		return len(l.Setup("", a).Treatments.byKey()) - len(l.Setup("", b).Treatments.byKey())
	})
}

// compact writes JSON on one line.
func compact(value any) []byte { return bytes.TrimSpace(encode(value, "")) }
