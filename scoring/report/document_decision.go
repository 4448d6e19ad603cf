package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belljar/belljar/scoring/blind"
	"github.com/belljar/belljar/scoring/decide"
	"github.com/belljar/belljar/scoring/tally"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

func (r *report) decisionSection(s *section) {
	decision := r.Decision
	if decision == nil {
		s.Title = "No decision"
		if r.Imported {
			s.addText("Imported traces have no protocol, and so no decision rule.")
		} else {
			s.addText("The protocol has no decision rule, so the report only describes the results.")
		}
		s.list(r.checkCaveats())
		return
	}
	s.Title, s.Outcome = "Decision: "+string(decision.Outcome), decision.Outcome
	rule := "frozen rule"
	if decision.PostHoc {
		s.Title, rule = s.Title+" (post hoc)", "rule"
	}
	s.list(slices.Concat(decision.Reasons, r.checkCaveats()))
	for i, candidate := range decision.Candidates {
		var failed []string
		for _, clause := range candidate.Clauses {
			if clause.Holds != nil && !*clause.Holds {
				failed = append(failed, clause.Name)
			}
		}
		switch pair := candidate.Arm + " against " + decision.Baseline; {
		case candidate.Outcome == decide.Pass:
			s.addText("Every clause of the %s holds for %s.", rule, pair)
		case candidate.Outcome == decide.Fail:
			s.addText("The %s fails for %s, on %s.", rule, pair, strings.Join(failed, ", "))
		case len(candidate.Clauses) > 0:
			s.addText("For %s, the full report works out each clause on the trials that count so far. That is no decision.", pair)
		}
		if caveats := r.caveats(); i == 0 && len(caveats) > 0 {
			s.addText("%s", strings.Join(caveats, " "))
		}
		for _, clause := range candidate.Clauses {
			clauseBlocks(s, clause)
		}
	}
	r.regradedBlocks(s)
}

// caveats is what a reader who stops at the decision must still know of how it was reached.
func (r *report) caveats() (caveats []string) {
	add := func(n int, sentence string) {
		if n > 0 {
			caveats = append(caveats, fmt.Sprintf(sentence, format.Plural(n, "trial")))
		}
	}
	stages := r.Decision.Stages
	if len(stages) > 0 {
		caveats = append(caveats, fmt.Sprintf("The rule reads only the trials of these stages: %s.", strings.Join(stages, ", ")))
	}
	audited, zero := map[string]bool{}, map[string]int{}
	for _, e := range r.Deviations {
		audited[e.Trial] = audited[e.Trial] || e.Kind == laterAudit
	}
	var overridden, changed, kept int
	for _, t := range r.Trials {
		if t.Attempt == 0 || len(stages) > 0 && !slices.Contains(stages, t.Stage) {
			continue
		}
		if t.Counts == tally.AsZero {
			zero[t.Arm]++
		}
		if t.Override != nil {
			overridden++
		} else if audited[t.ID] {
			changed++
		}
		if t.Verdict != traces.Clean && t.Forces == "" {
			kept++
		}
	}
	var zeros []string
	for _, arm := range r.results.Arms {
		if zero[arm] > 0 {
			zeros = append(zeros, format.Plural(zero[arm], "trial")+" of "+arm)
		}
	}
	if len(zeros) > 0 {
		caveats = append(caveats, "Counted as zero, whatever the answer: "+strings.Join(zeros, ", ")+".")
	}
	add(kept, "The protocol lets the decision stand although the verdict on %s is not clean.")
	add(overridden, "A person has overridden the verdict of %s: see the deviations.")
	add(changed, "A later audit has changed the verdict of %s: see the deviations.")
	if r.Scoring.has(func(s sheetSummary) bool { return s.AfterUnblinded }) {
		caveats = append(caveats, "Some marks or rulings came after an unblinding.")
	}
	if r.Scoring != nil && slices.ContainsFunc(r.Scoring.Disputes, overturned) {
		caveats = append(caveats, "A ruling has overturned a mark that no scorer disputed.")
	}
	return caveats
}

// overturned says whether an item's latest ruling differs from every scorer's mark.
func overturned(d blind.Dispute) bool {
	ruled := -1
	for _, o := range d.Opinions {
		if o.By.Adjudicator {
			ruled = o.Score
		}
	}
	return !d.Open && !slices.ContainsFunc(d.Opinions, func(o blind.Opinion) bool { return !o.By.Adjudicator && o.Score == ruled })
}

func clauseState(clause decide.Clause) string {
	if clause.Holds == nil {
		return "not known"
	}
	return map[bool]string{true: "holds", false: "does not hold"}[*clause.Holds]
}

func clauseBlocks(s *section, clause decide.Clause) {
	s.Blocks = append(s.Blocks, block{Heading: clause.Name, State: clauseState(clause)})
	s.Blocks = append(s.Blocks, block{Code: strings.Join(strings.Fields(clause.Rule), " ")})
	// Each comparison of the rule is a column, in its order, so that a task or criterion is one row.
	var comparisons []string
	for _, n := range clause.Numbers {
		if !slices.Contains(comparisons, n.Comparison) {
			comparisons = append(comparisons, n.Comparison)
		}
	}
	t := newTable("Of")
	for _, title := range comparisonTitles(comparisons) {
		t.Columns = append(t.Columns, column{Title: title})
	}
	for _, n := range clause.Numbers {
		i := 1 + slices.Index(comparisons, n.Comparison)
		row := slices.IndexFunc(t.Rows, func(row []string) bool { return row[0] == n.Of && row[i] == "" })
		if row < 0 {
			row = len(t.Rows)
			t.add(append([]string{n.Of}, make([]string, len(comparisons))...)...)
		}
		t.Rows[row][i] = fmt.Sprintf("%s is %t", n.Values, n.Holds)
	}
	s.table(t)
	if clause.Omitted > 0 {
		s.aside(format.Plural(clause.Omitted, "more comparison") + " not shown.")
	}
}

// comparisonTitles names comparisons by their text or, if that is long, by the first score that each reads or by number.
func comparisonTitles(comparisons []string) []string {
	if len(strings.Join(comparisons, "")) <= 70 {
		return comparisons
	}
	var short []string
	for i, comparison := range comparisons {
		title := fmt.Sprintf("Comparison %d", i+1)
		if quoted := strings.Split(comparison, `"`); len(quoted) > 2 && !slices.Contains(short, quoted[1]) {
			title = quoted[1]
		}
		short = append(short, title)
	}
	return short
}

// regradedBlocks puts the outcome under each post hoc grading beside the frozen one.
func (r *report) regradedBlocks(s *section) {
	for _, regraded := range r.Decision.Regraded {
		s.heading(fmt.Sprintf("Post hoc, with grading %d: %s", regraded.Grading, regraded.Outcome))
		s.addText("This is the same rule on the scores that the grading gives for %s. Its graders were written when the answers "+
			"could be read, so the frozen outcome stands.", strings.Join(regraded.Scores, ", "))
		s.list(regraded.Reasons)
		t := newTable("Arm", "Clause", "Frozen", "Post hoc", "With")
		for i, candidate := range regraded.Candidates {
			for j, clause := range candidate.Clauses {
				var values []string
				for _, n := range clause.Numbers {
					values = append(values, strings.TrimSpace(n.Of+" "+n.Values))
				}
				t.add(candidate.Arm, clause.Name, clauseState(r.Decision.Candidates[i].Clauses[j]), clauseState(clause),
					format.FirstFew(values))
			}
		}
		s.table(t)
	}
}
