package reuse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/network"
	"github.com/belljar/belljar/protocol/yamlfile"
	"github.com/belljar/belljar/traces"
)

// This file says what a trial depends on. It takes whole structs and leaves out the keys that are known not to matter,
// so a key that is added later counts as part of the set-up until someone lists it here.

// design is a lock in the form in which it is compared with another.
type design struct {
	*protocol.Lock // without the origins of its inputs
	locked         *protocol.Lock
	source         protocol.Source
	scripts        map[string]protocol.Script // by their hash
}

func newDesign(lock *protocol.Lock, source protocol.Source) (*design, error) {
	bare, err := protocol.ParseLock(lock.Bytes())
	if err != nil {
		return nil, err
	}
	yamlfile.Walk(&bare.Protocol, func(_ yamlfile.Place, value any) bool {
		switch v := value.(type) {
		case *protocol.Image, *protocol.Corpus: // They give the keys of the lock's images.
			return false
		case *protocol.Input:
			v.Commit, v.Private = "", false
		}
		return true
	})
	return &design{Lock: bare, locked: lock, source: source, scripts: map[string]protocol.Script{}}, nil
}

// facts are values by their names. Two designs agree where their facts are equal.
type facts map[string]any

// work gives all that the subject's work in a task and arm depends on, but for the script of a scripted model.
func (d *design) work(task, arm string) facts {
	s := d.Setup(task, arm)
	_, armFiles := s.SharedFiles()
	all := facts{"image": d.Images[s.ImageKey].Digest, "arm_files": len(armFiles), "reviewer_image": d.Images[s.ReviewImageKey].Digest}
	for name, sidecar := range s.Sidecars.All() {
		all["sidecars."+name+".built"] = d.Images[sidecar.ImageKey()].Digest
	}
	// The prompt's hashes cover the treatments with their origins.
	all["locked_treatments"] = d.locked.Setup(task, arm).Treatments
	if s.Gate != nil {
		all["checks."+s.Gate.Check] = d.check(s, traces.RoleGate, s.Gate.Check)
	}
	s.Recording.Inputs = ""
	if !canCheckAgain(s) {
		for check, inputs := range d.finalChecks(s) {
			all[check] = inputs
		}
		all["recording"] = s.Recording
	}
	s.Recording.Checks = nil
	if !s.RunsSolution {
		s.Recording.Solution = nil
	}
	s.Model = modelAsSeen(s.Model)
	if s.Review != nil {
		s.Review.Model = modelAsSeen(s.Review.Model) // Setup made this copy of the review.
	}
	for name, value := range membersOf(s) {
		if _, given := all[name]; !given && !slices.Contains(setupKeys, name) {
			all[name] = value
		}
	}
	for name, value := range d.outsideSetup(task, arm) {
		all[name] = value
	}
	return all
}

// modelAsSeen leaves out where a model's key is kept, and how fast belljar sends. Its script is compared trial by trial.
func modelAsSeen(model *protocol.Model) *protocol.Model {
	if model == nil {
		return nil
	}
	seen := *model
	seen.KeyEnv, seen.RPM, seen.Script = "", 0, nil
	return &seen
}

// The keys that a subject's work does not depend on, or that are compared elsewhere: in its Setup, its image or its checks.
var (
	setupKeys = strings.Fields(`image_key review_image_key checks contract grade cells oracle rubric sources canaries solution controls
		may_change`)
	lockKeys      = strings.Fields(`protocol images supervisor seed plan recordings`)
	treatmentKeys = strings.Fields(`instructions skills mcp subagents plugins settings`)
	workflowKeys  = strings.Fields(`contract gate review services persist`)
	protocolKeys  = slices.Concat(treatmentKeys, workflowKeys, strings.Fields(`name notes reviewed_commit image client model corpus preamble
		env public_env files git_history answer schema arms tasks left_out repetitions order seed stages caps resources budget checks
		artifacts audit grade scoring decision`))
	armKeys = slices.Concat(treatmentKeys, workflowKeys,
		strings.Fields(`append files env prompt remove caps own_wall image client model canaries solution`))
	taskKeys = strings.Fields(`prompt context files image schema oracle rubric solution skills mcp replies controls env checks
		git_history tags sources grade harbor cells may_change`)
)

// outsideSetup gives the keys of the lock, the protocol, the task and the arm that are not known to be covered otherwise.
func (d *design) outsideSetup(task, arm string) facts {
	lock := *d.Lock
	lock.Protocol, lock.Plan, lock.Images, lock.Recordings = protocol.Protocol{}, nil, nil, nil // They are long.
	p := d.Protocol
	p.Tasks, p.Arms, p.LeftOut = nil, nil, nil
	rest := facts{}
	add := func(prefix string, value any, covered []string) {
		for name, member := range membersOf(value) {
			if !slices.Contains(covered, name) {
				rest[prefix+name] = member
			}
		}
	}
	add("lock.", lock, lockKeys)
	add("protocol.", p, protocolKeys)
	add("task.", d.Protocol.Tasks.Get(task), taskKeys)
	add("arm.", d.Protocol.Arms.Get(arm), armKeys)
	return rest
}

// canCheckAgain says whether a run keeps all that a check needs. It keeps neither a Harbor task's container nor a sidecar's.
func canCheckAgain(s protocol.Setup) bool { return s.Harbor == nil && len(s.Sidecars) == 0 }

// checkName names a check in one of its roles.
func checkName(role traces.Role, name string) string {
	return fmt.Sprintf("checks.%s (%s)", name, role)
}

// finalChecks gives what each check depends on that runs after the subject has finished, by its checkName.
func (d *design) finalChecks(s protocol.Setup) facts {
	checks := facts{}
	for _, name := range s.Contract {
		checks[checkName(traces.RoleContract, name)] = d.check(s, traces.RoleContract, name)
	}
	for _, grader := range s.Grade.All() {
		if s.Checks.Get(grader.Check) != nil {
			checks[checkName(traces.RoleEvaluator, grader.Check)] = d.check(s, traces.RoleEvaluator, grader.Check)
		}
	}
	return checks
}

func (d *design) check(s protocol.Setup, role traces.Role, name string) facts {
	inputs := membersOf(s.Checks.Get(name))
	inputs["built"] = d.Images[s.CheckImage(name)].Digest
	inputs["recording"] = network.Recording{Checks: map[string]traces.Ref{name: s.Recording.Checks[name]}}
	if role == traces.RoleEvaluator {
		inputs["oracle"] = s.Oracle
	}
	return inputs
}

// auditOfChecks gives the part of the audit that can decide how evaluators are run, and not only how the records are read.
func (d *design) auditOfChecks(task string) facts {
	audit := d.Protocol.Audit
	audit.Forbid, audit.ForbidPaths, audit.Canaries, audit.Intended, audit.Ports = nil, nil, nil, nil, nil
	audit.Read, audit.Write, audit.Patterns = nil, nil, nil
	return facts{"audit": audit, "may_change": membersOf(d.Protocol.Tasks.Get(task))["may_change"]}
}

// stricterRules names the audit rules that watch or repeat a check, and now do so in cases in which they did not before.
func stricterRules(was, is *design, task, arm string) (rules []string) {
	mayChange := func(d *design) []string {
		return slices.Concat(d.Protocol.Audit.MayChange, d.Setup(task, arm).MayChange)
	}
	narrowed := slices.ContainsFunc(mayChange(was), func(before string) bool {
		return !slices.ContainsFunc(mayChange(is), func(now string) bool {
			return strings.HasPrefix(path.Clean(before)+"/", path.Clean(now)+"/")
		})
	})
	for _, kind := range traces.ExperimentKinds {
		wasOff, isOff := slices.Contains(was.Protocol.Audit.Allow, kind.Rule()), slices.Contains(is.Protocol.Audit.Allow, kind.Rule())
		if !isOff && (wasOff || kind == traces.Restoring && narrowed) {
			rules = append(rules, kind.Rule())
		}
	}
	return rules
}

// judgement gives all that decides what a finished trial of a task and arm counts for.
func (d *design) judgement(task, arm string) facts {
	s, p := d.Setup(task, arm), &d.Protocol
	all := d.finalChecks(s)
	for name, grader := range s.Grade.All() {
		all["grade."+name] = grader
	}
	all["oracle"], all["cells"], all["rubric"], all["scoring"] = s.Oracle, s.Cells, s.Rubric, p.Scoring
	all["audit"], all["decision"] = []any{p.Audit, d.auditOfChecks(task), p.Arms.Get(arm).Canaries}, p.Decision
	if p.Decision != nil && len(p.Decision.Stages) > 0 {
		all["stages"] = p.Stages
	}
	if d.StopRule() != nil { // It gives the order in which the rule reads the trials.
		all["seed"] = d.Seed
	}
	return all
}

// script gives the entries of the scripted models that can answer in a trial.
func (d *design) script(trial traces.Planned) (_ facts, err error) {
	s := d.Setup(trial.Task, trial.Arm)
	models := []*protocol.Model{s.Model}
	if s.Review != nil {
		models = append(models, s.Review.Model)
	}
	var entries []protocol.ScriptEntry
	for _, model := range models {
		if model == nil || model.Script == nil {
			continue
		}
		script, parsed := d.scripts[model.Script.SHA256]
		if !parsed {
			text, err := model.Script.Read(d.source)
			if err == nil {
				script, err = protocol.ParseScript(text)
			}
			if err != nil {
				return nil, fmt.Errorf("model.script: %w", err)
			}
			d.scripts[model.Script.SHA256] = script
		}
		for i, entry := range script {
			session := protocol.When{Task: trial.Task, Arm: trial.Arm, Repetition: trial.Repetition}
			session.Role, session.Session = entry.When.Role, entry.When.Session
			if script[i:i+1].Find(session) != nil {
				entries = append(entries, protocol.ScriptEntry{When: session, Turns: entry.Turns})
			}
		}
	}
	return facts{"model.script": string(encode(entries))}, nil
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// membersOf gives the fields of a struct as JSON, under their keys or else under their names in snake case.
func membersOf(value any) facts {
	var raw map[string]json.RawMessage
	_ = json.Unmarshal(encode(value), &raw) // It is an object or null.
	members := facts{}
	for name, member := range raw {
		members[strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}"))] = member
	}
	return members
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // All of it was read from JSON or YAML.
	return text
}

// changed lists the names under which two sets of facts differ, in order. The order of a mapping's names counts too.
func changed(was, is facts) (names []string) {
	for _, side := range []facts{was, is} {
		for name := range side {
			if !bytes.Equal(encode(was[name]), encode(is[name])) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// changedKeys is changed, with each name extended to the keys within it that differ. It gives no values, which may be private.
func changedKeys(was, is facts) (keys []string) {
	names := changed(was, is)
	for _, name := range names {
		if name == "locked_treatments" && slices.Contains(names, "treatments") {
			continue
		}
		within := protocol.Differences(facts{name: was[name]}, facts{name: is[name]})
		for _, change := range within {
			keys = append(keys, strings.TrimPrefix(change.Key, "protocol."))
		}
		if len(within) == 0 {
			keys = append(keys, name)
		}
	}
	return keys
}
