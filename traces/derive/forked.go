package derive

import (
	"fmt"
	"slices"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/lineage"
)

// describeFork says where a fork's trial comes from, and adds the messages that its model was given to the steps.
func (d *deriver) describeFork() {
	fork := d.run.Started.Fork
	if fork == nil {
		return
	}
	point := fork.PointOf(d.Repetition)
	d.Forked = &lineage.Origin{Trial: fork.Trial, Call: point.Call}
	inherited := map[int]bool{}
	for _, replay := range d.replays {
		inherited[replay.Exchange] = fork.IsCopy(replay.FromAttempt)
	}
	said := make([]bool, len(point.Messages))
	for _, s := range d.Sessions {
		for _, x := range s.Exchanges {
			if (fork.IsCopy(d.Attempt) || inherited[x.Request.Exchange]) && x.Response != nil && x.Response.Charged != nil {
				d.Forked.InheritedUSD += *x.Response.Charged
			}
			for i, message := range point.Messages {
				if !said[i] && slices.Contains(x.Request.Changes, message.Change()) {
					said[i] = true
					d.addMessage(message)
				}
			}
		}
	}
}

// addMessage puts a message after its call, and after those that are there already.
func (d *deriver) addMessage(message lineage.Message) {
	at := slices.IndexFunc(d.Steps, func(step traces.Step) bool { return step.Call != nil && step.Call.Number == message.Call })
	if at < 0 {
		return
	}
	step := traces.Step{Session: d.Steps[at].Session, Kind: traces.StepPrompt, Agent: d.Steps[at].Agent, Text: spill.TextOf(message.Text)}
	for at+1 < len(d.Steps) && d.Steps[at+1].Kind == traces.StepPrompt && d.Steps[at+1].Session == step.Session {
		at++
	}
	d.Steps = slices.Insert(d.Steps, at+1, step)
}

// divergence is the reason why an attempt whose replay differs in substance has no result.
func (d *deriver) divergence(what string) string {
	if fork := d.run.Started.Fork; fork.IsCopy(d.started.Continues) {
		return fmt.Sprintf("it cannot be forked at call %d, as its replay differs from %s in %s",
			fork.PointOf(d.Repetition).Call, fork.Trial, what)
	}
	return "it cannot be continued, as its replay differs from the first time in " + what
}
