package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/acts"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/stream"
)

// missingWitness gives the verdict unknown wherever a witness is missing or incomplete.
func missingWitness(t *trialAudit) judge {
	return judge{session: func(s *acts.Session) {
		missing := func(witness, detail string) { t.reportMissing(witness, witness, s.Number, detail) }
		if s.Started.Imported {
			missing(acts.KernelWitness, "the trace was imported, so its client is the only witness")
			return
		}
		if len(s.Gaps) > 0 {
			missing(acts.KernelWitness, "the kernel witness is incomplete: "+strings.Join(s.Gaps, "; "))
		}
		for _, x := range s.Exchanges {
			if x.Response == nil {
				missing(acts.WireWitness, fmt.Sprintf("request %d has no recorded response", x.Request.Exchange))
			}
		}
		switch {
		case s.IsCommand():
		case s.Log == nil:
			missing(acts.ClientWitness, "the client left no log")
		case s.Log.Rejection != "":
			missing(acts.ClientWitness, "the client's stream was rejected: "+s.Log.Rejection)
		}
	}}
}

func (t *trialAudit) reportMissing(topic, witness string, session int, detail string) {
	t.report(topic, traces.Finding{Rule: "missing-witness", Witness: witness, Session: session, Detail: detail, Verdict: traces.Unknown})
}

// disagreement flags a call of which the witnesses give different accounts.
func disagreement(t *trialAudit) judge {
	return judge{session: func(s *acts.Session) {
		if s.Started.Imported || s.IsCommand() {
			return
		}
		for _, step := range s.Calls {
			witness, detail := compareWitnesses(s, step)
			if detail == "" {
				continue
			}
			t.report(step.Call.ID, traces.Finding{
				Rule: "disagreement", Witness: witness, Session: s.Number, Call: callNumber(step.Call),
				Detail: detail, Evidence: acts.EvidenceOf(step, witness), Verdict: traces.Suspect,
			})
		}
	}}
}

// compareWitnesses names the witness whose account of a call the others do not confirm.
func compareWitnesses(s *acts.Session, step traces.Step) (witness, detail string) {
	call, logged := step.Call, s.Log != nil && s.Log.Rejection == ""
	what := fmt.Sprintf("%s %s", call.Tool, call.Input)
	switch {
	case !call.OnWire:
		return acts.ClientWitness, "the client's log has a call that the model never made: " + what
	case call.Logged != nil && !stream.MatcherOf(s.Kind).Agree(call, call.Logged):
		detail = fmt.Sprintf("the client's log has %s %s, where the model asked for %s", call.Logged.Tool, call.Logged.Input, what)
		return acts.ClientWitness, detail
	case call.Result == nil: // The session may have ended before the client came to it.
	case logged && !call.InLog && step.Agent == "" && !stream.MatcherOf(s.Kind).MayOmit(call) && (s.Log.Terminal || loggedLater(s, step)):
		return acts.WireWitness, "the client's log lacks a call that it carried out: " + what
	case s.Watched() && !s.MayHaveStarted(call) && reportsProcess(s.Kind, call):
		return acts.KernelWitness, "the model was told that a command ran, and the kernel saw no process for it: " + what
	}
	return "", ""
}

// loggedLater says whether a log that was cut goes on past a call's turn.
func loggedLater(s *acts.Session, step traces.Step) bool {
	return slices.ContainsFunc(s.Calls, func(other traces.Step) bool { return other.Call.InLog && other.Exchange > step.Exchange })
}

// reportsProcess says whether a call's result is that of a shell command that was started.
func reportsProcess(kind string, call *traces.Call) bool {
	if strings.TrimSpace(call.Command.String()) == "" || call.IsError != nil && *call.IsError {
		return false
	}
	if call.Logged != nil && call.Logged.Unlisted { // The client has no such tool, and not every API marks its answer as an error.
		return false
	}
	return stream.MatcherOf(kind).ReportsProcess(call)
}
