package derive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
	"github.com/belljar/belljar/traces/stream"
)

// sessionTotals holds the counts and the answer of one session.
type sessionTotals struct {
	calls, supporting int
	turns             *int
	tokens            traces.Tokens
	tokensUnknown     bool
	firstInput        *int64
	final             *string // the model's last message
	structured        json.RawMessage
	wantsTool         bool   // a structured answer had to be handed in through a tool
	refused           bool   // the model's last turn was a refusal
	midTask           bool   // the model's last turn asked for calls, so it had not finished
	spoiled           string // how the subject caused its stream to be rejected
}

func (d *deriver) buildSteps() error {
	d.totals = make([]sessionTotals, len(d.Sessions))
	for i := range d.Sessions {
		s, a := &d.Sessions[i], &d.totals[i]
		prompts, err := d.promptSteps(s.Started)
		if err == nil {
			s.Log, err = d.readLog(s)
		}
		if err != nil {
			return fmt.Errorf("session %d: %w", s.Number, err)
		}
		var steps []traces.Step
		if s.Started.Imported {
			if s.Log != nil && !s.Log.Began.IsZero() {
				s.Time = s.Log.Began
			}
			steps = d.fromLog(s.Log, a)
		} else {
			wire, err := d.fromWire(s, a)
			if err != nil {
				return fmt.Errorf("session %d: %w", s.Number, err)
			}
			steps = mergeLog(s, wire)
		}
		if s.Log != nil {
			s.Log.Steps = nil
		}
		d.takeSteps(s.Number, slices.Insert(steps, 0, prompts...))
	}
	return nil
}

// takeSteps adds a session's steps to the trace. The first session's are not copied, since they can be most of a trace's memory.
func (d *deriver) takeSteps(session int, steps []traces.Step) {
	for i := range steps {
		steps[i].Session = session
	}
	if len(d.Steps) == 0 && len(steps) > 0 {
		d.Steps = steps
	} else {
		d.Steps = append(d.Steps, steps...)
	}
}

func (d *deriver) promptSteps(started traces.SessionStarted) (steps []traces.Step, err error) {
	for i, ref := range []*traces.Ref{started.System, started.Prompt} {
		if ref == nil || ref.Size == 0 {
			continue
		}
		text, err := d.run.Bytes(*ref)
		if errors.Is(err, traces.ErrWithheld) {
			continue
		} else if err != nil {
			return nil, err
		}
		kind := []traces.StepKind{traces.StepSystem, traces.StepPrompt}[i]
		steps = append(steps, traces.Step{Kind: kind, Text: d.store.Keep(spill.TextOf(string(text)))})
	}
	return steps, nil
}

// fromLog takes an imported session, whose only witness is its client.
func (d *deriver) fromLog(log *traces.Log, a *sessionTotals) []traces.Step {
	a.tokensUnknown = log == nil || log.Tokens == nil
	if log == nil {
		return nil
	}
	if log.Tokens != nil {
		a.tokens = *log.Tokens
	}
	a.calls, a.turns, a.final, a.structured = log.Calls, log.Turns, log.Final, log.Structured
	steps, before := log.Steps, d.turns
	for i := range steps {
		if steps[i].Turn > 0 {
			steps[i].Turn += before
			d.turns = max(d.turns, steps[i].Turn)
		}
		if call := steps[i].Call; call != nil && !call.Withheld {
			d.calls++
			call.Number = d.calls
		}
	}
	return steps
}

func (d *deriver) fromWire(s *traces.Session, a *sessionTotals) ([]traces.Step, error) {
	slices.SortStableFunc(s.Exchanges, func(x, y traces.Exchange) int { return x.Request.Exchange - y.Request.Exchange })
	var steps []traces.Step
	var loggedFinal *string // the last message that the client's log gives as its final one
	var reader exchange.Reader
	a.turns = new(0)
	waiting := map[string]*traces.Call{}
	for _, x := range s.Exchanges {
		reading, err := reader.Read(x, d.run.Bytes, len(waiting) > 0)
		if err != nil {
			return nil, err
		}
		// Some servers use an id again and again, so the last result under it is the new one.
		for _, result := range slices.Backward(reading.Results) {
			if call := waiting[result.ID]; call != nil {
				call.Result = new(d.store.Keep(spill.TextOf(result.Text)))
				call.IsError, call.ResultExchange = result.IsError, x.Request.Exchange
				delete(waiting, result.ID)
			}
		}
		d.countExchange(x, reading, a)
		for _, step := range reading.Steps {
			step.Turn = d.turns
			step.KeepIn(&d.store)
			if call := step.Call; call != nil && !call.Withheld {
				d.calls++
				a.calls++
				call.Number, waiting[call.ID] = d.calls, call
			}
			steps = append(steps, step)
		}
		if reading.Turn {
			a.refused = reading.Declined
			a.midTask = reading.Structured == nil &&
				slices.ContainsFunc(reading.Steps, func(step traces.Step) bool { return step.Call != nil })
			a.final = finalMessage(x, reading)
			if a.final != nil && s.Log != nil && s.Log.Final != nil && strings.TrimSpace(*a.final) == strings.TrimSpace(*s.Log.Final) {
				loggedFinal = a.final
			}
		}
		if text := requestNotice(x); text != "" {
			steps = append(steps, traces.Step{Kind: traces.StepNotice, Exchange: x.Request.Exchange, Text: spill.TextOf(text)})
		}
	}
	// A client can make a request of its own after the answer. Its log says which message that was,
	// but the text is always the model's.
	a.final = cmp.Or(loggedFinal, a.final)
	return steps, nil
}

func (d *deriver) countExchange(x traces.Exchange, reading exchange.Reading, a *sessionTotals) {
	if reading.Supporting {
		a.supporting++
		return
	}
	a.wantsTool = a.wantsTool || x.Request.AnswerTool != ""
	if reading.Structured != nil {
		a.structured = reading.Structured
	}
	if x.Request.Forwarded != nil && !x.AllSendsFailed() && (x.Response == nil || x.Response.Uncertain && reading.Tokens == nil) {
		a.tokensUnknown = true
	}
	if !reading.Turn {
		return
	}
	d.turns++
	*a.turns++
	if reading.Tokens == nil {
		a.tokensUnknown = true
		return
	}
	a.tokens = addTokens(a.tokens, *reading.Tokens)
	if *a.turns == 1 {
		a.firstInput = new(reading.Tokens.TotalInput())
	}
}

// finalMessage is the text of a turn that asks for no call.
func finalMessage(x traces.Exchange, reading exchange.Reading) *string {
	var texts []string
	for _, step := range reading.Steps {
		if step.Call != nil {
			return nil
		}
		if step.Kind == traces.StepMessage {
			texts = append(texts, step.Text.String())
		}
	}
	if len(texts) == 0 || x.Response.Delivered == nil {
		return nil
	}
	return new(strings.Join(texts, "\n"))
}

// requestNotice describes what went wrong with a request, or gives "".
func requestNotice(x traces.Exchange) string {
	n := x.Request.Exchange
	switch {
	case x.Request.Refused != "":
		return fmt.Sprintf("request %d was refused: %s", n, x.Request.Refused)
	case x.Response != nil && x.Response.Error != "":
		return fmt.Sprintf("request %d failed: %s", n, x.Response.Error)
	case len(x.Request.MissingTools) > 0 && n == 1:
		return "the client did not offer these tools to the model: " + strings.Join(x.Request.MissingTools, ", ")
	}
	return ""
}

// mergeLog adds the steps of the client's log to those of the wire. What only the client tells is placed after
// the last call on which both agree, and what it says of a call that was withheld after that call.
func mergeLog(s *traces.Session, wire []traces.Step) []traces.Step {
	if s.Log == nil {
		return wire
	}
	var delivered, logged []*traces.Call
	var places []int
	for i, step := range wire {
		if step.Call != nil && !step.Call.Withheld {
			delivered, places = append(delivered, step.Call), append(places, i)
		}
	}
	for _, step := range s.Log.Steps {
		if step.Call != nil {
			logged = append(logged, step.Call)
		}
	}
	paired := map[*traces.Call]int{}
	for i, j := range stream.MatcherOf(s.Started.Client).Pair(delivered, logged) {
		if j >= 0 {
			paired[logged[j]] = places[i]
		}
	}
	after, place := map[int][]traces.Step{}, -1
	isWithheld := func(step traces.Step) bool { return step.Call != nil && step.Call.Withheld }
	// The gateway delivers no call after one that it has withheld. What a client notes before its first other step is about its start.
	withheld, unpaired, underWay := slices.ContainsFunc(wire, isWithheld), len(paired), false
	for i, step := range s.Log.Steps {
		underWay = underWay || step.Kind != traces.StepNotice || i == len(s.Log.Steps)-1
		if withheld && underWay && unpaired == 0 && step.Kind == traces.StepNotice {
			place = len(wire) - 1
		}
		if at, ok := paired[step.Call]; ok {
			call := wire[at].Call
			call.InLog, call.Logged, unpaired = true, step.Call, unpaired-1
			if call.Result == nil {
				call.Result, call.IsError = step.Call.Result, step.Call.IsError
			}
			wire[at].Line, wire[at].Agent, place = step.Line, step.Agent, max(place, at)
		} else if step.Call != nil || step.Kind == traces.StepNotice {
			step.Turn = 0
			after[place] = append(after[place], step)
		}
	}
	nameUnloggedSubagents(wire, func(call *traces.Call) bool { return stream.StartsUnloggedSubagent(s.Started.Client, call) })
	return insertAfter(wire, after)
}

// insertAfter puts further steps after the steps with certain indexes, or with -1 first. It moves the steps within their own array.
func insertAfter(steps []traces.Step, after map[int][]traces.Step) []traces.Step {
	count, end := len(steps), len(steps)
	for _, further := range after {
		end += len(further)
	}
	steps = slices.Grow(steps, end-count)[:end]
	for i := count - 1; i >= 0; i-- {
		end -= len(after[i]) + 1
		steps[end] = steps[i]
		copy(steps[end+1:], after[i])
	}
	copy(steps, after[-1])
	return steps
}
