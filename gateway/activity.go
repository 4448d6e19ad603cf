package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belljar/belljar/modelapi"
)

// Activity is what a session is spending its time on. Two that are equal are the same stretch of time.
type Activity struct {
	// Text is for the user, and may quote the model. It is empty if the gateway knows of nothing.
	Text    string
	version int
}

// Activity says what the session's requests are waiting for, or else which calls its client was last given.
func (g *Gateway) Activity() Activity {
	stages, version := g.times.waitingFor()
	g.mu.Lock()
	calls := g.lastCalls
	g.mu.Unlock()
	activity := Activity{version: version}
	switch {
	case slices.Contains(stages, atProvider):
		activity.Text = "waiting for the model"
	case slices.Contains(stages, queued):
		activity.Text = "waiting for the budget or the rate limit"
	case slices.Contains(stages, backingOff):
		activity.Text = "waiting to ask again, since the provider is busy or failing"
	case calls != nil:
		activity.Text = calls()
	}
	return activity
}

// describeCalls names the calls of a delivered response. Most are over before anyone asks, so it reads the response only then.
func describeCalls(api modelapi.API, delivered []byte) func() string {
	return sync.OnceValue(func() string {
		var calls []string
		for _, step := range modelapi.ParseResponse(api, delivered).Steps {
			if call := step.Call; call != nil {
				calls = append(calls, cmp.Or(call.Command.String(), fmt.Sprintf("%s %s", call.Tool, call.Input)))
			}
		}
		switch len(calls) {
		case 0:
			return ""
		case 1:
			return "running " + calls[0]
		}
		return fmt.Sprintf("running %d calls: %s", len(calls), strings.Join(calls, "; "))
	})
}
