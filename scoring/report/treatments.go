package report

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/scoring/estimate"
	"github.com/belljar/belljar/scoring/stats"
	"github.com/belljar/belljar/scoring/summary"
	"github.com/belljar/belljar/scoring/tally"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// treatedArm is what became of an arm's treatments, and what they changed.
type treatedArm struct {
	Arm        string    `json:"arm"`
	Treatments []*uptake `json:"treatments"`
	// Control is the arm that differs only in its treatments, or else the baseline. It is empty where that is this arm.
	Control string `json:"control,omitempty"`
	// The figures below are differences from the control, in which each task has the same weight.
	// AddedTokens is that of the first request's input, and AddedUSD that of a trial's cost.
	AddedTokens *number `json:"added_tokens"`
	AddedUSD    *number `json:"added_usd"`
	// Effect is that on Score, which is the primary score, or else the first.
	Score    string          `json:"score,omitempty"`
	Effect   *number         `json:"effect"`
	Interval *stats.Interval `json:"interval_within"`
	Within   *test           `json:"within_tasks"`
}

// uptake counts, for one treatment, the trials of an arm that got as far as a response.
type uptake struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Trials    int    `json:"trials"`
	Delivered int    `json:"delivered"`
	// UsedIn counts trials, and Uses their calls. Both are nil for what the model does not call.
	UsedIn *int `json:"used_in"`
	Uses   *int `json:"uses"`
}

func (u *uptake) add(t traces.Treatment) {
	u.Trials++
	if t.Delivered {
		u.Delivered++
	}
	if t.Used != nil {
		u.UsedIn, u.Uses = cmp.Or(u.UsedIn, new(int)), cmp.Or(u.Uses, new(int))
		*u.UsedIn, *u.Uses = *u.UsedIn+min(*t.Used, 1), *u.Uses+*t.Used
	}
}

func treatmentName(kind, name string) string {
	return strings.Join(slices.Compact([]string{kind, name}), " ")
}

// addTreatments sums up each arm's treatments, and lists what did not reach the model among the deviations.
func (r *report) addTreatments(run *traces.Run) error {
	lock := r.results.Lock
	if lock == nil {
		return nil
	}
	baseline, _ := estimate.Family(lock.Protocol.Decision, r.results.Arms)
	for i, name := range r.results.Arms {
		r.Arms[i].SameAs = lock.SameAs(name)
		arm := treatedArm{Arm: name, Treatments: r.uptakes(name)}
		if arm.Treatments == nil {
			continue
		}
		if control := lock.ControlOf(name, baseline); control != name {
			arm.Control = control
			if err := r.compareWithControl(run, &arm); err != nil {
				return err
			}
		}
		r.Treatments = append(r.Treatments, arm)
	}
	return nil
}

func (r *report) uptakes(arm string) (all []*uptake) {
	byName, noEffort := map[string]*uptake{}, 0
	for _, trial := range r.Trials {
		if trial.Arm != arm || trial.Turns == nil || *trial.Turns == 0 {
			continue
		}
		if trial.EffortMissing {
			noEffort++
		}
		for _, t := range trial.Treatments {
			name := treatmentName(t.Kind, t.Name)
			if byName[name] == nil {
				byName[name] = &uptake{Kind: t.Kind, Name: t.Name}
				all = append(all, byName[name])
			}
			byName[name].add(t)
			if !t.Delivered {
				r.Deviations = append(r.Deviations, event{Kind: "not delivered", Trial: trial.ID, Text: name + " did not reach the model"})
			}
		}
	}
	if noEffort > 0 {
		r.Deviations = append(r.Deviations, event{Kind: "effort", Text: fmt.Sprintf("the effort %s never reached the wire in %s of %s",
			r.results.Lock.Setup("", arm).Model.Effort, format.Plural(noEffort, "trial"), arm)})
	}
	return all
}

func (r *report) compareWithControl(run *traces.Run, arm *treatedArm) (err error) {
	arm.AddedTokens = r.difference(arm, func(t *tally.Scored) *big.Rat {
		if t.FirstTurnInputTokens == nil {
			return nil
		}
		return big.NewRat(*t.FirstTurnInputTokens, 1)
	})
	arm.AddedUSD = r.difference(arm, func(t *tally.Scored) *big.Rat {
		cost, failed := r.costOf(run, t)
		if err = cmp.Or(err, failed); cost == nil {
			return nil
		}
		return big.NewRat(int64(*cost), int64(money.Dollar))
	})
	if i := slices.IndexFunc(r.Scores, func(s scoreTable) bool { return s.Primary || s.Kind != tally.ByStatus }); i >= 0 {
		compared := r.Scores[i].comparePair(arm.Control, arm.Arm, r.results.Lock.Seed)
		arm.Score, arm.Effect, arm.Within = r.Scores[i].Name, compared.Effect, compared.Within
		_, arm.Interval = r.results.Study().Effect(arm.Score, arm.Control, arm.Arm)
	}
	return err
}

// costOf is what a trial cost or, with a scripted model that has a price, what its tokens would have cost.
func (r *report) costOf(run *traces.Run, t *tally.Scored) (*money.USD, error) {
	model := r.results.Lock.Setup(t.Task, t.Arm).Model
	if !model.Rehearsed() {
		return t.USD, nil
	}
	scope := traces.Scope{Trial: t.ID, Attempt: t.Attempt}
	requests, err := traces.All[traces.Request](run, scope)
	if err != nil {
		return nil, err
	}
	named := map[int]string{}
	for _, request := range requests {
		named[request.Payload.Exchange] = request.Payload.SubagentModel
	}
	responses, err := traces.All[traces.Response](run, scope)
	var sum money.USD
	for _, response := range responses {
		if tokens := response.Payload.Tokens; tokens != nil {
			cost, _ := price.Of(model.Named(named[response.Payload.Exchange])).Charge(*tokens, nil) // It needs no tier's rate.
			sum = sum.Plus(cost)
		}
	}
	return &sum, err
}

// difference is the mean, over the tasks that have a value in both arms, of the arm's mean less its control's.
// It leaves out the trials that have not ended, and those that belljar, the engine or the provider cut short.
func (r *report) difference(arm *treatedArm, valueOf func(*tally.Scored) *big.Rat) *number {
	values := func(task, arm string) (known []*big.Rat) {
		for _, trial := range r.results.Cell(task, arm) {
			if !trial.HasEnded() || trial.AnswerLost() {
				continue
			}
			if value := valueOf(trial); value != nil {
				known = append(known, value)
			}
		}
		return known
	}
	var effects []*big.Rat
	for _, task := range r.results.Tasks {
		if pair := (stats.Task{A: values(task, arm.Control), B: values(task, arm.Arm)}); pair.A != nil && pair.B != nil {
			effects = append(effects, pair.Effect())
		}
	}
	return newNumber(stats.Mean(effects))
}

// treatmentWarnings is what a reader must know before any effect.
func (r *report) treatmentWarnings() (warnings []string) {
	for _, arm := range r.Arms {
		if arm.SameAs != "" {
			warnings = append(warnings, fmt.Sprintf("%s and %s have the same frozen set-up, so their comparison is an A/A test: "+
				"any difference between them is noise.", arm.SameAs, arm.Name))
		}
	}
	for _, arm := range r.Treatments {
		for _, u := range arm.Treatments {
			if u.Delivered < u.Trials {
				warnings = append(warnings, fmt.Sprintf("In %s, %s did not reach the model in %d of %s. They count all the same.",
					arm.Arm, treatmentName(u.Kind, u.Name), u.Trials-u.Delivered, format.Plural(u.Trials, "trial")))
			}
		}
	}
	return warnings
}

func (r *report) treatmentSection(s *section) {
	t := newTable("Arm", "Treatment", "#Delivered", "#Used in", "#Uses")
	effects := newTable("Arm", "Against", "#Effect", "#95% on these tasks", "#p", "#Tokens added", "#Cost added")
	rehearsed := false
	for _, arm := range r.Treatments {
		for _, u := range arm.Treatments {
			usedIn := ""
			if u.UsedIn != nil {
				usedIn = fmt.Sprintf("%d of %d", *u.UsedIn, u.Trials)
			}
			t.add(arm.Arm, treatmentName(u.Kind, u.Name), fmt.Sprintf("%d of %d", u.Delivered, u.Trials), usedIn, orEmpty(u.Uses))
		}
		if arm.Control == "" {
			continue
		}
		row := []string{arm.Arm, arm.Control, "", summary.Range(arm.Interval, summary.Signed), "", "", ""}
		if arm.Effect != nil {
			effects.Columns[2].Title, row[2], row[4] = "Effect on "+arm.Score, signed(arm.Effect), probability(arm.Within.P)
		}
		if arm.AddedTokens != nil {
			row[5] = fmt.Sprintf("%+.0f", arm.AddedTokens.Value)
		}
		if arm.AddedUSD != nil {
			row[6] = fmt.Sprintf("%+.4f USD", arm.AddedUSD.Value)
		}
		effects.add(row...)
		rehearsed = rehearsed || r.results.Lock.Setup("", arm.Arm).Model.Rehearsed()
	}
	if rehearsed {
		effects.Columns[6].Title = "Cost added if paid"
	}
	t.Detail = true
	s.table(t)
	s.table(effects)
	legend := "Delivered counts the trials whose first request showed the treatment. " +
		"Each arm is set against the one that differs from it only in treatments, or else against the baseline. " +
		"The effect covers all trials, whether or not they used the treatment, " +
		"and its interval and p speak of these tasks and are not corrected. " +
		"Tokens are those added to the first request, and cost is that added to a trial."
	if rehearsed {
		legend += " Nothing was paid: the cost is that of the scripted model's estimated tokens, at the named model's price."
	}
	s.aside(legend)
}

// behaviour is how often the trials of one arm matched a pattern that only counts.
type behaviour struct {
	Pattern string `json:"pattern"`
	Arm     string `json:"arm"`
	// Trials counts those that ran, In those with a match, and Calls the calls with one.
	Trials int `json:"trials"`
	In     int `json:"in"`
	Calls  int `json:"calls"`
}

// countedPatterns names the protocol's patterns that count, and then those that a later audit has added.
func (r *report) countedPatterns() (names []string) {
	if lock := r.results.Lock; lock != nil {
		for name, pattern := range lock.Protocol.Audit.Patterns.All() {
			if pattern.Count {
				names = append(names, name)
			}
		}
	}
	for _, trial := range r.Trials {
		for _, f := range trial.Findings {
			if f.Counted && !slices.Contains(names, f.Rule) {
				names = append(names, f.Rule)
			}
		}
	}
	return names
}

func (r *report) addBehaviours() {
	for _, name := range r.countedPatterns() {
		for _, arm := range r.results.Arms {
			b := behaviour{Pattern: name, Arm: arm}
			for _, trial := range r.Trials {
				if trial.Arm != arm || trial.Attempt == 0 {
					continue
				}
				calls := 0
				for _, f := range trial.Findings {
					if f.Counted && f.Rule == name {
						calls++
					}
				}
				b.Trials, b.In, b.Calls = b.Trials+1, b.In+min(calls, 1), b.Calls+calls
			}
			r.Behaviours = append(r.Behaviours, b)
		}
	}
}

func (r *report) behaviourSection(s *section) {
	if len(r.Behaviours) == 0 {
		return
	}
	t := newTable("Pattern", "Arm", "#Trials", "#With a match", "#Calls")
	for _, b := range r.Behaviours {
		t.add(b.Pattern, b.Arm, fmt.Sprint(b.Trials), fmt.Sprint(b.In), fmt.Sprint(b.Calls))
	}
	s.heading("Counted behaviours")
	s.table(t)
}
