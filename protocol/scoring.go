package protocol

import (
	"slices"

	"github.com/belljar/belljar/protocol/tasks"
)

// Grader scores an answer mechanically when its trial ends. The score is 1 if all that it
// sets holds, else 0. Check stands alone.
type Grader struct {
	// Match must match the answer.
	Match string `json:"match,omitempty" key:"regexp" guess:"regex,grade.pattern"`
	// All, Any and None need all, one or none of their patterns to match.
	All  []string `json:"all,omitempty" key:"regexp"`
	Any  []string `json:"any,omitempty" key:"regexp"`
	None []string `json:"none,omitempty" key:"regexp"`
	// Keywords, AnyKeywords and NoKeywords do the same for words, in any letter case.
	Keywords    []string `json:"keywords,omitempty" guess:"contains"`
	AnyKeywords []string `json:"any_keywords,omitempty"`
	NoKeywords  []string `json:"no_keywords,omitempty"`
	// Schema is a JSON Schema that the answer must meet.
	Schema *Text `json:"schema,omitempty"`
	// Oracle compares the answer with the task's oracle.
	Oracle string `json:"oracle,omitempty" enum:"exact,normalised,numeric"`
	// Extract picks the part to compare: its last match, or that match's first group.
	Extract string `json:"extract,omitempty" key:"regexp"`
	// Tolerance and RelativeTolerance let a number differ by this amount or share.
	//
	// A number passes if it is within either.
	Tolerance         float64 `json:"tolerance,omitempty"`
	RelativeTolerance float64 `json:"relative_tolerance,omitempty"`
	// Check takes the score from this check instead.
	Check string `json:"check,omitempty"`
	// Template says that {{column}} in a pattern or keyword stands for a cell. Without it, the braces are matched.
	Template bool `json:"template,omitempty" key:"locked"`
}

// The ways to compare an answer with the oracle, beside exactly.
const (
	OracleNormalised = "normalised"
	OracleNumeric    = "numeric"
)

// Scoring configures blinded scoring.
type Scoring struct {
	// Marks are the questions that scorers answer for each criterion of a rubric. Default: one, named `met`.
	Marks Named[string] `json:"marks,omitempty"`
	// Flags are questions about the whole answer.
	Flags Named[string] `json:"flags,omitempty"`
	// Scales gives a mark a highest score above 1, up to 10.
	Scales Named[int] `json:"scales,omitempty"`
	// Show lets scorers see more than the answer.
	Show []string `json:"show,omitempty" key:"one" enum:"diff,checks,calls"`
	// Instructions are shown to scorers.
	Instructions *Text `json:"instructions,omitempty"`
	// Scorer is a model that does the marking.
	Scorer *Scorer `json:"scorer,omitempty"`
}

// Scorer is a model that fills in the packets. After Load, Client and Model are complete.
type Scorer struct {
	// Client and Model override the top level, key by key.
	Client *Client `json:"client,omitempty"`
	Model  *Model  `json:"model,omitempty"`
	// Caps limit the marking of one answer.
	Caps Caps `json:"caps"`
}

// Decision is the frozen rule that turns scores into an outcome. Without clauses it only says what to compare.
type Decision struct {
	// Baseline is the arm to compare with.
	Baseline string `json:"baseline" key:"required"`
	// Candidate is the arm to judge. Default: every other arm.
	Candidate string `json:"candidate,omitempty"`
	// Score names the primary score.
	Score string `json:"score,omitempty"`
	// Stages are the stages that count. Default: all.
	Stages []string `json:"stages,omitempty"`
	// Clauses are expressions that must all hold.
	Clauses Named[string] `json:"clauses,omitempty"`
	// Treat says how a trial counts if it is not both completed and clean. It can disqualify its arm, leave the decision incomplete, score
	// zero or keep its score.
	Treat Treat `json:"treat,omitzero" key:"aside"`
	// Stop ends the run once the effect on the primary score is clear.
	Stop *Stop `json:"stop,omitempty"` // It makes the order random, with each task's arms together.
}

// Stop ends a batch once the interval of the effect on the primary score lies above WinAbove or below LoseBelow.
type Stop struct {
	// WinAbove is the effect that a winner must exceed. Default: `0`.
	WinAbove float64 `json:"win_above" min:"-0.99" max:"0.99"`
	// LoseBelow is the effect below which a candidate loses. Default: `win_above`.
	//
	// After Load it is not nil.
	LoseBelow *float64 `json:"lose_below,omitempty" min:"-0.99" max:"0.99"`
	// Alpha is the chance that the interval ever misses the true effect.
	//
	// Half of it bounds the chance of a false win.
	Alpha float64 `json:"alpha" min:"0.0001" max:"0.5" default:"0.05"`
}

// StopRule returns the stopping rule, or nil if there is none or no lock.
func (l *Lock) StopRule() *Stop {
	if l == nil || l.Protocol.Decision == nil {
		return nil
	}
	return l.Protocol.Decision.Stop
}

// Treat says what becomes of a trial that is not both completed and clean. An empty field has its default.
type Treat struct {
	// Contaminated is for trials with that verdict. Default: `disqualify`.
	Contaminated string `json:"contaminated,omitempty" enum:"disqualify,incomplete,zero"`
	// Suspect and Unknown are for those verdicts. Default: `incomplete`.
	Suspect string `json:"suspect,omitempty" enum:"disqualify,incomplete,zero,keep"`
	Unknown string `json:"unknown,omitempty" enum:"disqualify,incomplete,zero,keep"`
	// Errored and Interrupted are for those statuses. Default: `incomplete`.
	Errored     string `json:"errored,omitempty" enum:"disqualify,incomplete,zero"`
	Interrupted string `json:"interrupted,omitempty" enum:"disqualify,incomplete,zero"`
	// Budget is for trials that the budget stopped. Default: `incomplete`.
	Budget string `json:"budget,omitempty" enum:"disqualify,incomplete,zero"`
	// Capped and Failed are for those statuses. Default: `zero`.
	Capped string `json:"capped,omitempty" enum:"disqualify,incomplete,zero"`
	Failed string `json:"failed,omitempty" enum:"disqualify,incomplete,zero"`
	// Rejected is for trials whose client output was unreadable. Default: `incomplete`.
	Rejected string `json:"rejected,omitempty" enum:"disqualify,incomplete,zero"`
}

// patterns and keywords list each text of a grader that may hold a {{column}}.
func (g *Grader) patterns() []string { return slices.Concat([]string{g.Match}, g.All, g.Any, g.None) }
func (g *Grader) keywords() []string { return slices.Concat(g.Keywords, g.AnyKeywords, g.NoKeywords) }

// Columns lists the columns whose cells a grader needs, as Task.Cells names them.
func (g *Grader) Columns() []string {
	if !g.Template {
		return nil
	}
	return tasks.Columns(slices.Concat(g.patterns(), g.keywords())...)
}

// Filled returns a grader with each {{column}} replaced by its cell. In a pattern the cell is plain text, and one group.
func (g *Grader) Filled(cells map[string]string) *Grader {
	if !g.Template {
		return g
	}
	each := func(fill func(string, map[string]string) string, templates []string) (filled []string) {
		for _, template := range templates {
			filled = append(filled, fill(template, cells))
		}
		return filled
	}
	return &Grader{
		Match: tasks.FillPattern(g.Match, cells), Schema: g.Schema, Check: g.Check,
		Oracle: g.Oracle, Extract: g.Extract, Tolerance: g.Tolerance, RelativeTolerance: g.RelativeTolerance,
		All: each(tasks.FillPattern, g.All), Any: each(tasks.FillPattern, g.Any), None: each(tasks.FillPattern, g.None),
		Keywords: each(tasks.Fill, g.Keywords), AnyKeywords: each(tasks.Fill, g.AnyKeywords), NoKeywords: each(tasks.Fill, g.NoKeywords),
	}
}
