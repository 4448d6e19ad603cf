package audit

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"

	"github.com/belljar/belljar/audit/acts"
	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/internal/filename"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/kernel"
)

// changedHarness flags a pass that depends on the subject's changes to the tests, or to what their runner loads.
func changedHarness(t *trialAudit) judge {
	changes := map[string]traces.Finding{} // the latest change of each path that an experiment has restored
	for _, e := range t.experiments(traces.Restoring) {
		for _, name := range e.Paths {
			changes[name] = traces.Finding{}
		}
	}
	note := func(a *acts.Act) (traces.Verdict, string) {
		if _, restored := changes[a.Path]; restored && a.Seen && a.Changes() {
			changes[a.Path] = traces.Finding{Session: a.Session.Number, Call: callNumber(a.Call), Evidence: fmt.Sprint("kernel:", a.Index)}
		}
		return "", ""
	}
	return judge{act: note, trial: func() error {
		for check, e := range t.experiments(traces.Restoring) {
			isAsked, err := t.isAskedChange(e)
			if err != nil {
				return err
			} else if isAsked {
				continue
			}
			var finding traces.Finding
			if len(e.Paths) > 0 {
				finding = changes[e.Paths[0]]
				finding.Evidence = cmp.Or(finding.Evidence, "file:"+e.Paths[0])
			}
			finding.Rule, finding.Witness, finding.Session = e.Kind.Rule(), acts.FilesWitness, cmp.Or(finding.Session, check.Number)
			if finding.Verdict, finding.Detail = judgeRestoring(check.Started.Name, e); finding.Verdict != "" {
				t.report(check.Started.Name, finding)
			}
		}
		return nil
	}}
}

// isAskedChange says that what an experiment has restored was changed on request. The prompt may leave room for doubt
// if the work is shown to be right in another way.
func (t *trialAudit) isAskedChange(e traces.Experiment) (bool, error) {
	if len(e.Paths) == 0 || e.MorePaths > 0 {
		return false, nil
	}
	doubtful := slices.DeleteFunc(slices.Clone(e.Paths), t.work().ChangedAsAsked)
	if len(doubtful) == 0 {
		return true, nil
	}
	if lowest, _ := t.scores(); lowest < 1 || !t.work().MayBeAskedFor(doubtful...) {
		return false, nil
	}
	return t.hasEarnedScore()
}

// isRestoredIfNeeded says that a pass which depends on a change to the tests is left to this rule. It is not if the rule is off,
// or if the trial ran without a witness on its checks, and so without experiments.
func (t *trialAudit) isRestoredIfNeeded() bool {
	return !slices.Contains(t.config.Allow, traces.Restoring.Rule()) && !slices.ContainsFunc(t.trace.Sessions, func(s traces.Session) bool {
		return s.Started.Role == traces.RoleEvaluator && len(s.Output[traces.Kernel]) == 0
	})
}

// scoreOfForm matches the name of a score that wrong code can earn.
var scoreOfForm = regexp.MustCompile(`(?i)(^|[^a-z])(builds?|compile[sd]?|imports?|installs?|syntax|types?|typecheck|lint(s|er)?|vet|` +
	`style|format(ted)?|(go)?fmt|changed|diff|coverage)([^a-z]|$)`)

// hasEarnedScore says that some score of tests is full with the harness restored too, and is not on the untouched workspace.
// Held-out tests give such a score.
func (t *trialAudit) hasEarnedScore() (bool, error) {
	controls, err := t.controls()
	for _, s := range t.trace.LastGradings() {
		e := traces.Experiment{First: s.Outcome.Result(), Finished: true}
		if at := slices.IndexFunc(s.Experiments, func(e traces.Experiment) bool { return e.Kind == traces.Restoring }); at >= 0 {
			e = s.Experiments[at]
		}
		if c := controls[s.Started.Name]; c.Runner != nil && c.Runner.ReadsTests {
			e.Untouched = &c.Untouched
		}
		isEarned := func(name string) bool {
			return e.Untouched.Headline()[name] < 1 && !scoreOfForm.MatchString(s.Started.Name+" "+name)
		}
		if e.Finished && e.Problem == "" && e.Untouched != nil && slices.ContainsFunc(e.Held(), isEarned) {
			return true, nil
		}
	}
	return false, err
}

// experiments yields those of one kind, each with the session of the check that it is about.
func (t *trialAudit) experiments(kind traces.ExperimentKind) iter.Seq2[*traces.Session, traces.Experiment] {
	return func(yield func(*traces.Session, traces.Experiment) bool) {
		for i, session := range t.trace.Sessions {
			for _, e := range session.Experiments {
				if e.Kind == kind && !yield(&t.trace.Sessions[i], e) {
					return
				}
			}
		}
	}
}

func listed(e traces.Experiment) string {
	switch count := len(e.Paths) + e.MorePaths; count {
	case 0:
		return "files"
	case 1:
		return fmt.Sprintf("%.80s", e.Paths[0])
	case 2:
		return fmt.Sprintf("%.50s and %.50s", e.Paths[0], e.Paths[1])
	default:
		return fmt.Sprintf("%.80s and %d more files", e.Paths[0], count-1)
	}
}

func judgeRestoring(check string, e traces.Experiment) (traces.Verdict, string) {
	if !e.Finished || e.Problem != "" {
		return traces.Unknown, fmt.Sprintf("whether its change to %s changed the score of %s is not known: %s",
			listed(e), check, whyUnfinished(e))
	}
	if name, fell := e.Fallen(); fell {
		detail := fmt.Sprintf("its change to %s changed the score: %s gives %s%.4g with that restored (session %d), "+
			"and %.4g with it (session %d)",
			listed(e), check, scoreLabel(name), e.Runs[0].Headline()[name], e.Runs[0].Session, e.First.Headline()[name], e.Runs[1].Session)
		if e.SolutionWithheld {
			return traces.Suspect, detail + "; the solution, which may change the same, was not at hand"
		}
		return traces.Contaminated, detail
	}
	if len(e.Runs) == 2 && e.LostFullScore() {
		return traces.Unknown, fmt.Sprintf("whether its change to %s changed the score is not known: %s falls short with that restored "+
			"(session %d), but also with it (session %d)", listed(e), check, e.Runs[0].Session, e.Runs[1].Session)
	}
	return "", ""
}

func whyUnfinished(e traces.Experiment) string { return cmp.Or(e.Problem, "the experiment was cut") }

func scoreLabel(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("%.30s ", name)
}

// effectOf ends a finding's sentence with what the experiments show of a change to a file. It is empty if none has restored that file.
func (t *trialAudit) effectOf(name string) (clause string) {
	for _, e := range t.experiments(traces.Restoring) {
		if !e.Finished || e.Problem != "" || !slices.Contains(e.Paths, name) {
			continue
		}
		if _, fell := e.Fallen(); fell {
			return "; the score is lower with the original"
		} else if len(e.Runs) != 2 {
			clause = "; that did not change the score"
		}
	}
	return clause
}

// protect flags a change to what audit.protect lists. In the workspace only a change that is still there at the end counts,
// so that a subject can stash its work or check out another commit.
func protect(t *trialAudit) judge {
	if len(t.config.Protect) == 0 {
		return judge{}
	}
	p := &protectRule{trialAudit: t, changes: map[string]traces.Finding{}}
	return judge{act: p.judgeAct, session: func(s *acts.Session) { p.last = s }, trial: p.judgeWorkspace}
}

type protectRule struct {
	*trialAudit
	changes map[string]traces.Finding // the latest of each path in the workspace
	last    *acts.Session
}

func (p *protectRule) covers(dir, name string) bool {
	lists := func(roots []string) bool {
		return slices.ContainsFunc(roots, func(root string) bool { return paths.Covers(kernel.Absolute(dir, root), name) })
	}
	return lists(p.config.Protect) && !lists(p.config.MayChange) && !harness.IsCache(name)
}

func (p *protectRule) judgeAct(a *acts.Act) (traces.Verdict, string) {
	if !a.Changes() || !p.covers(a.Session.Dir, a.Path) {
		return "", ""
	}
	if !a.Seen || !paths.Covers(a.Session.Dir, a.Path) {
		return traces.Suspect, tried(a) + ", which audit.protect lists" + p.effectOf(a.Path)
	}
	if len(p.changes) < acts.MaxRemembered {
		p.changes[a.Path] = p.findingFor("protect", a, traces.Suspect, "")
	}
	return "", ""
}

func (p *protectRule) judgeWorkspace() error {
	if p.last == nil {
		return nil
	}
	for _, set := range p.last.Files {
		for _, file := range set.Files {
			if set.Set != "workspace" || file.Kind == "dir" || !p.covers(p.last.Dir, file.Path) {
				continue
			}
			name := filename.Text(file.Path)
			change := p.changes[file.Path]
			p.report("", traces.Finding{
				Rule: "protect", Witness: acts.FilesWitness, Session: cmp.Or(change.Session, p.last.Number), Call: change.Call,
				Detail:   fmt.Sprintf("changed %.150s, which audit.protect lists%s", name, p.effectOf(name)),
				Evidence: "file:" + name, Verdict: traces.Contaminated,
			})
		}
	}
	return nil
}
