package runcmd

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/belljar/belljar/gateway/price"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/orchestrator/reuse"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/scoring/decide"
	"github.com/belljar/belljar/traces/format"
)

// planSummary is what a protocol would do.
type planSummary struct {
	Name     string                `json:"name"`
	Paid     bool                  `json:"paid"`
	Order    protocol.Order        `json:"order"`
	Seed     int64                 `json:"seed"`
	Plan     []protocol.Trial      `json:"plan"`
	Arms     []protocol.ArmSummary `json:"arms"`
	USD      *money.USD            `json:"worst_case_usd"`
	Requests *int                  `json:"worst_case_requests"`
	Design   []string              `json:"design"`
	// Reuse is set with --reuse. The worst case is then that of the trials which are left to run.
	Reuse *reuse.Plan `json:"reuse,omitempty"`
}

func summarizePlan(frozen *freeze.Frozen, reused *reuse.Plan) (planSummary, error) {
	lock, toRun := frozen.Lock, *frozen.Lock
	if reused != nil {
		toRun.Plan = reused.Remaining()
	}
	worst := price.Estimate(&toRun)
	arms, err := lock.CompareArms(frozen.Source)
	return planSummary{
		Name: lock.Protocol.Name, Paid: lock.Paid(), Order: lock.Protocol.Order, Seed: lock.Seed, Plan: lock.Plan, Arms: arms,
		USD: worst.USD, Requests: worst.Requests, Design: append([]string{}, decide.Power(lock)...), Reuse: reused,
	}, err
}

// printPlan shows the plan, how the arms differ and the worst-case cost.
func printPlan(w io.Writer, frozen *freeze.Frozen, reused *reuse.Plan) error {
	summary, err := summarizePlan(frozen, reused)
	if err != nil {
		return err
	}
	var out strings.Builder
	summary.write(&out, frozen)
	_, err = io.WriteString(w, plain.Text(out.String()))
	return err
}

func writeSection(out *strings.Builder, title string, lines ...string) {
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n%s\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(out, "  %s\n", strings.ReplaceAll(line, "\n", `\n`))
	}
}

// firstLines cuts a list to 60 lines, and counts the rest.
func firstLines(lines []string) []string {
	const most = 60
	if len(lines) <= most {
		return lines
	}
	return append(lines[:most:most], fmt.Sprintf("and %d more, which check --json lists", len(lines)-most))
}

func (s planSummary) write(out *strings.Builder, frozen *freeze.Frozen) {
	p := frozen.Protocol
	fmt.Fprintf(out, "%s: %s × %s × %s = %s\n", s.Name,
		format.Plural(len(p.Tasks), "task"), format.Plural(len(p.Arms), "arm"), format.Plural(p.Repetitions, "repetition"),
		format.Plural(len(s.Plan), "trial"))
	if s.Reuse != nil {
		writeSection(out, "Reuse of "+s.Reuse.Run, firstLines(describeReuse(s.Reuse, s.Paid))...)
	}
	writeSection(out, "Setup", describeSetup(p)...)
	writeSection(out, "Arms", describeArms(s.Arms)...)
	title := fmt.Sprintf("Plan, %s", s.Order)
	if s.Order == protocol.Random {
		title += fmt.Sprintf(" from seed %d", s.Seed)
	}
	writeSection(out, title, describeOrder(s.Plan, p.Stages)...)
	writeSection(out, "Design", s.Design...)
	var cost []string
	switch {
	case !s.Paid:
		cost = append(cost, "0 USD: no trial talks to a paid model")
	case s.USD != nil:
		cost = append(cost, fmt.Sprintf("%s USD", s.USD))
	default:
		cost = append(cost, "not bounded in dollars")
	}
	paidScorer := p.Scoring != nil && p.Scoring.Scorer != nil && p.Scoring.Scorer.Model.Paid()
	if paidScorer {
		cost = append(cost, fmt.Sprintf("and later, for `belljar score --model`, up to %s, each within %s",
			format.Plural(len(s.Plan), "paid session"), describeCaps(p.Scoring.Scorer.Caps)))
	}
	if s.Paid || paidScorer && p.Budget != nil {
		cost = append(cost, fmt.Sprintf("budget %s, shared by all runs with this id: %s",
			p.Budget.ID, joinLimits(describeLimit(p.Budget.USD, "USD"), describeLimit(p.Budget.Requests, "requests"))))
	}
	title = "Worst-case cost"
	if s.Reuse != nil {
		title += " of the " + format.Plural(len(s.Reuse.Remaining()), "trial") + " left to run"
	}
	writeSection(out, title, cost...)
}

func describeLimit[T any](value *T, unit string) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value, " ", unit)
}

func joinLimits(each ...string) string {
	return cmp.Or(strings.Join(slices.DeleteFunc(each, func(s string) bool { return s == "" }), ", "), "none")
}

func describeSetup(p *protocol.Protocol) (lines []string) {
	add := func(label, format string, args ...any) {
		if line := fmt.Sprintf("%-8s %s", label, fmt.Sprintf(format, args...)); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, subject := range p.Subjects() {
		model := "no model"
		if m := subject.Model; m.Paid() {
			model = strings.TrimSuffix(fmt.Sprintf("%s from %s at %s", m.Name, m.Provider, m.BaseURL), " at ")
		} else if m != nil {
			model = "the scripted model"
		}
		add("client", "%s, with %s", strings.TrimSpace(subject.Client.Kind+" "+subject.Client.Version), model)
	}
	if c := p.Corpus; c != nil && c.Commit != "" {
		add("corpus", "%s, %d bytes, at commit %s", format.Plural(c.Tree.Files, "file"), c.Tree.Bytes, c.Commit)
	} else if c != nil {
		add("corpus", "%s, %d bytes", format.Plural(c.Tree.Files, "file"), c.Tree.Bytes)
	}
	if p.ReviewedCommit != "" {
		add("reviewed", "commit %s", p.ReviewedCommit)
	}
	add("caps", "%s", describeCaps(p.Caps))
	if gate := p.Gate; gate != nil {
		add("gate", "%s, with at most %s", gate.Check, format.Plural(gate.Cycles, "resume"))
	}
	if review := p.Review; review != nil {
		add("review", "of %s, within %s", strings.Join(review.Paths, ", "), describeCaps(review.Caps))
	}
	lists := protocol.Named[[]string]{
		{Name: "contract", Value: p.Contract}, {Name: "services", Value: p.Services.Names()}, {Name: "persist", Value: p.Persist},
	}
	for _, list := range lists {
		if len(list.Value) > 0 {
			add(list.Name, "%s", strings.Join(list.Value, ", "))
		}
	}
	if p.Resources.Root {
		add("root", "subjects run as root, on a writable root file system")
	} else if slices.ContainsFunc(p.Tasks, func(task protocol.Item[protocol.Task]) bool { return task.Value.Harbor != nil }) {
		add("root", "Harbor tasks run as their own user, by default root, on a writable root file system")
	}
	return lines
}

func describeCaps(c protocol.Caps) string {
	return joinLimits(describeLimit(c.Calls, "calls"), describeLimit(c.Words, "words"), describeLimit(c.Turns, "turns"),
		describeLimit(c.Wall, "wall"), describeLimit(c.Idle, "idle"), describeLimit(c.USD, "USD"), describeLimit(c.Output, "output"))
}

func describeArms(arms []protocol.ArmSummary) (lines []string) {
	baseline := arms[slices.IndexFunc(arms, func(arm protocol.ArmSummary) bool { return arm.Baseline })].Arm
	for _, arm := range arms {
		lines = append(lines, fmt.Sprintf("%s: adds %s to the system prompt (protocol_hash %.12s)",
			arm.Arm, format.Plural(arm.Words, "word"), arm.ProtocolHash))
		if arm.SameAs != "" {
			lines = append(lines, "  has the same set-up as "+arm.SameAs+", so comparing the two is an A/A test")
		}
		if arm.Baseline {
			continue
		}
		if len(arm.Changes) == 0 {
			lines = append(lines, "  differs from "+baseline+" in nothing")
			continue
		}
		lines = append(lines, "  differs from "+baseline+" only in")
		for _, change := range arm.Changes {
			lines = append(lines, "    "+change.String())
		}
		var diff []string
		for line := range strings.Lines(arm.Diff) {
			diff = append(diff, "      "+strings.TrimSuffix(line, "\n"))
		}
		lines = append(lines, firstLines(diff)...)
	}
	return lines
}

func describeOrder(plan []protocol.Trial, stages []protocol.Stage) (lines []string) {
	if len(stages) == 0 {
		stages = []protocol.Stage{{}}
	}
	next, width := 0, len(fmt.Sprint(len(plan)))
	for i, stage := range stages {
		var trials []string
		for ; next < len(plan) && plan[next].Stage == stage.Name; next++ {
			trials = append(trials, fmt.Sprintf("%*d  %s", width, next+1, plan[next].ID))
		}
		switch title := fmt.Sprintf("stage %s, %s", stage.Name, format.Plural(len(trials), "trial")); {
		case stage.Name == "":
		case i == 0:
			lines = append(lines, title)
		case stage.When != "":
			lines = append(lines, title+", held until "+strings.Join(strings.Fields(stage.When), " "))
		default:
			lines = append(lines, title+", held until a person releases it")
		}
		lines = append(lines, firstLines(trials)...)
	}
	return lines
}
