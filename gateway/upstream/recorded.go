package upstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/modelapi"
	"github.com/belljar/belljar/modelapi/apis"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
	"github.com/belljar/belljar/traces/repeat"
)

// Recording is an attempt as it is served again.
type Recording struct {
	Trace *traces.Trace
	Load  func(traces.Ref) ([]byte, error)
	// IDs lists the ids that a kind of client has put into a call's result. They are new in each run,
	// so where the model went on to cite one, the replay cites the new one.
	IDs func(client, result string) []string
	// StopAfter ends the replay just after the call with this number. Zero serves all.
	StopAfter int
}

// NewReplay starts to serve a recording.
func NewReplay(recording Recording) *Replay {
	r := &Replay{Recording: recording, cited: map[string][]string{}, renamed: map[string]string{}}
	clients := map[int]string{}
	for _, session := range recording.Trace.Sessions {
		clients[session.Number] = session.Started.Client
	}
	for _, step := range recording.Trace.Steps {
		if call := step.Call; call != nil && call.Result != nil {
			if ids := recording.IDs(clients[step.Session], call.Result.String()); len(ids) > 0 {
				r.cited[call.ID] = ids
			}
		}
	}
	return r
}

// Replay is what the sessions of one replayed attempt share.
type Replay struct {
	Recording
	mu      sync.Mutex
	calls   int
	cited   map[string][]string // the client's ids in each recorded result that has not come again yet, by call
	renamed map[string]string
}

// AdmitCall says whether the replay goes on to one more call. A nil Replay always does.
func (r *Replay) AdmitCall() bool {
	if r == nil || r.StopAfter == 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls++
	return r.calls <= r.StopAfter
}

func (r *Replay) stopped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.StopAfter > 0 && r.calls >= r.StopAfter
}

// Recorded answers the requests of one session as they were answered before.
type Recorded struct {
	free
	*Replay
	client string
	left   []traces.Exchange
	// positions is nil unless the session had sub-agents. It holds, for each exchange, where its request's conversation stood.
	positions map[int]position
	cap       traces.Cap // the one that ended the session in the record
}

// Session returns the record of one session, which is empty if the attempt had no such session.
func (r *Replay) Session(number int, role traces.Role, client string) *Recorded {
	s := &Recorded{Replay: r, client: client}
	if slices.ContainsFunc(r.Trace.Steps, func(step traces.Step) bool { return step.Session == number && step.Agent != "" }) {
		s.positions = map[int]position{}
	}
	for _, session := range r.Trace.Sessions {
		if session.Number != number || session.Started.Role != role {
			continue
		}
		for _, x := range session.Exchanges {
			// A request that the budget stopped between two sends has no answer either.
			if x.Request.Forwarded != nil && x.Response != nil && x.Response.Cap != traces.CapBudget {
				s.left = append(s.left, x)
			} else if x.Response != nil && x.Response.Cap != "" {
				s.cap = x.Response.Cap
			}
		}
	}
	return s
}

// Has says whether a response is left for a request in an API.
func (s *Recorded) Has(api modelapi.API) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.left, func(x traces.Exchange) bool { return apis.Match(x.Request.Path) == api })
}

// take finds the response for a request: that of the very same request where there is one, since an
// application's parallel requests come in any order, else that of the same agent's same turn, and else the next in its API.
func (s *Recorded) take(r *Request) *traces.Exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := fmt.Sprintf("%x", sha256.Sum256(r.Sent))
	fits := func(x traces.Exchange) bool { return apis.Match(x.Request.Path) == r.API }
	at := slices.IndexFunc(s.left, func(x traces.Exchange) bool { return fits(x) && x.Request.Sent.SHA256 == sent })
	if at < 0 && s.positions != nil && !r.API.Info().Supporting() {
		now := positionOf(r.API.ParseRequest(r.Sent))
		at = slices.IndexFunc(s.left, func(x traces.Exchange) bool { return fits(x) && s.recordedPosition(x) == now })
		if at < 0 {
			at = slices.IndexFunc(s.left, func(x traces.Exchange) bool { return fits(x) && s.recordedPosition(x).results == now.results })
		}
	}
	if at < 0 {
		at = slices.IndexFunc(s.left, fits)
	}
	if at < 0 {
		return nil
	}
	x := s.left[at]
	s.left = slices.Delete(s.left, at, at+1)
	return &x
}

// position tells the requests of agents that run side by side apart, whatever ids and times a client has put into them.
type position struct {
	results    string
	lastPrompt [sha256.Size]byte
}

func positionOf(shown exchange.Request) position {
	at := position{results: resultsKey(shown)}
	if n := len(shown.Prompts); n > 0 {
		at.lastPrompt = sha256.Sum256([]byte(repeat.Substance(shown.Prompts[n-1])))
	}
	return at
}

// resultsKey says how far a conversation has come, by the results in it.
func resultsKey(shown exchange.Request) string {
	var greatest string // The results of parallel calls can come in any order.
	for _, result := range shown.Results {
		greatest = max(greatest, result.ID)
	}
	return fmt.Sprint(len(shown.Tools) > 0, len(shown.Results), " ", greatest)
}

// recordedPosition gives the zero position, which fits no request, if the request cannot be read. The caller holds the lock.
func (s *Recorded) recordedPosition(x traces.Exchange) position {
	if _, known := s.positions[x.Request.Exchange]; !known {
		if body, err := s.Load(x.Request.Sent); err == nil {
			s.positions[x.Request.Exchange] = positionOf(apis.Match(x.Request.Path).ParseRequest(body))
		}
	}
	return s.positions[x.Request.Exchange]
}

// ErrNoTokenCount says that the record lacks a token count, which a client can do without.
var ErrNoTokenCount = errors.New("the record has no such token count")

// Reserve picks the recorded response for a request, or says why the record ends here.
func (s *Recorded) Reserve(_ context.Context, r *Request) (Reservation, error) {
	if s.stopped() && !r.API.Info().Supporting() {
		return nil, &CapError{Cap: traces.CapCalls, Reason: fmt.Sprintf("the replay stops after call %d", s.StopAfter), ReplayStopped: true}
	}
	switch x := s.take(r); {
	case x != nil:
		return recordedReservation{func() (*http.Response, error) { return s.respond(r, x.Response) }, x.Response.Cap}, nil
	case r.API.Info().Purpose == modelapi.TokenCount:
		return nil, ErrNoTokenCount
	case s.cap != "":
		return nil, &CapError{Cap: s.cap, Reason: fmt.Sprintf("the recorded session ended here, at its cap on %s", s.cap)}
	}
	return nil, errors.New("the record has no response for this request")
}

// recordedReservation is free, and knows the cap that its response met.
type recordedReservation struct {
	freeReservation
	cap traces.Cap
}

func (r recordedReservation) Settle(result Result) Charge {
	charge := r.freeReservation.Settle(result)
	charge.Cap = r.cap
	return charge
}

func (s *Recorded) respond(r *Request, response *traces.Response) (*http.Response, error) {
	// Calls that a cap withheld are withheld again by the same cap. In any other case the client gets what it got.
	ref := response.Delivered
	if response.Cap == traces.CapCalls && response.Error == "" {
		ref = response.Answered
	}
	if ref == nil {
		return newResponse(http.StatusBadGateway, "application/json", r.API.Info().Provider.Error("api_error", response.Error)), nil
	}
	body, err := s.Load(*ref)
	if err != nil {
		return nil, err
	}
	return newResponse(response.Status, response.ContentType, s.rename(r, response.Exchange, body)), nil
}

var word = regexp.MustCompile(`[\w-]+`)

// rename puts the client's new ids in place of the recorded ones in a response's calls.
// A response that cites none is served byte for byte.
func (s *Recorded) rename(r *Request, number int, body []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cited)+len(s.renamed) == 0 {
		return body
	}
	for _, result := range r.API.ParseRequest(r.Body).Results {
		if before := s.cited[result.ID]; before != nil {
			delete(s.cited, result.ID)
			if now := s.IDs(s.client, result.Text); len(now) == len(before) {
				for i, id := range before {
					s.renamed[id] = now[i]
				}
			}
		}
	}
	body, _ = renameIDs(r, number, body, s.renamed)
	return body
}

// renameIDs replaces ids in the calls of the response to an exchange, and says whether it found any.
func renameIDs(r *Request, number int, body []byte, renamed map[string]string) (_ []byte, changed bool) {
	if len(renamed) == 0 {
		return body, false
	}
	recorded := modelapi.ParseResponse(r.API, body)
	for _, step := range recorded.Steps {
		if step.Call == nil {
			continue
		}
		step.Call.Input = spill.JSONOf(word.ReplaceAllFunc(step.Call.Input.Bytes(), func(old []byte) []byte {
			now, ok := renamed[string(old)]
			if !ok || now == string(old) {
				return old
			}
			changed = true
			return []byte(now)
		}))
	}
	if changed && recorded.Ended {
		body, _ = modelapi.Repeat(r.API, r.Path, r.Body, recorded, fmt.Sprintf("replay%04d", number)).Render()
	}
	return body, changed && recorded.Ended
}
