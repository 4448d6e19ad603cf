package exchange

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/belljar/belljar/traces"
)

// Request is what a request shows to the model.
type Request struct {
	Model   string
	Tools   []string
	System  string
	Prompts []string // the text of each user message
	Results []Result
}

// Result is what the model was told of a call.
type Result struct {
	ID      string
	Text    string
	IsError *bool // nil where it is absent
}

// Response is what a model said.
type Response struct {
	Steps    []traces.Step
	Tokens   *traces.Tokens // nil unless the usage is whole and final
	Ended    bool           // it was closed in good order
	Failure  string         // the error that the provider reported in it
	Declined bool           // the model refused the task
	Tiers    []string       // the service tier, speed and region that it reports
}

// Parser reads the bodies of one model API.
type Parser struct {
	Supporting        bool   // its responses are not the model's turns
	ConversationField string // the field of a request that lists the messages so far
	Request           func(body []byte) Request
	Response          func(body []byte) Response
}

var parserOf func(path string) *Parser

// Register says how to find the parser for a request's path, which is nil for a path of no API. It is called from init.
func Register(find func(path string) *Parser) { parserOf = find }

// IsTurn says whether the responses on a path are the model's turns.
func IsTurn(path string) bool {
	parser := parserOf(path)
	return parser != nil && !parser.Supporting
}

// ParseRequest reads a request on a path for which IsTurn holds.
func ParseRequest(path string, body []byte) Request { return parserOf(path).Request(body) }

// Reading is what one recorded exchange adds to a trace.
type Reading struct {
	Results    []Result // those that the request shows to the model, if they were asked for
	Turn       bool     // the model responded
	Declined   bool     // it refused the task
	Supporting bool     // a token count or a moderation was forwarded
	// Steps are the model's own: those that were delivered, and the calls that were withheld.
	Steps      []traces.Step
	Structured json.RawMessage // the last structured answer that was handed in
	Tokens     *traces.Tokens
}

// Read derives a session's next exchange from its recorded bytes. It loads the request only if results are wanted,
// and may then leave out those that an earlier request showed.
func (r *Reader) Read(x traces.Exchange, load func(traces.Ref) ([]byte, error), wantResults bool) (Reading, error) {
	if parserOf == nil {
		return Reading{}, errors.New("no model API is registered: the program must import modelapi/apis")
	}
	var failure error
	get := func(ref *traces.Ref) []byte {
		if ref == nil {
			return nil
		}
		data, err := load(*ref)
		if err != nil {
			failure = fmt.Errorf("exchange %d: %w", x.Request.Exchange, err)
		}
		return data
	}
	parser, forwarded := parserOf(x.Request.Path), x.Request.Forwarded != nil
	switch {
	case parser == nil && forwarded:
		return Reading{}, fmt.Errorf("exchange %d went to %.200q, which is no model API that this belljar knows: use a later belljar",
			x.Request.Exchange, x.Request.Path)
	case parser == nil:
		return Reading{}, nil
	case parser.Supporting || x.Request.FromTool: // what they hold was never shown to the subject's model
		return Reading{Supporting: forwarded && parser.Supporting}, nil
	}
	var reading Reading
	if wantResults {
		reading.Results = parser.Request(r.newMessages(get(&x.Request.Sent), parser.ConversationField)).Results
	}
	if !forwarded || x.Response == nil || x.Response.Status != http.StatusOK {
		return reading, failure
	}
	answered := parser.Response(get(x.Response.Answered))
	delivered := answered
	if a, d := x.Response.Answered, x.Response.Delivered; a == nil || d == nil || *a != *d {
		delivered = parser.Response(get(d))
	}
	reading.Turn, reading.Tokens, reading.Declined = true, answered.Tokens, answered.Declined
	reading.merge(x.Request, answered.Steps, delivered.Steps)
	return reading, failure
}

// merge relies on the gateway's rule that it delivers the calls in order and nothing after one that it withholds.
func (r *Reading) merge(request traces.Request, answered, delivered []traces.Step) {
	left := 0
	for _, step := range delivered {
		if step.Call != nil {
			left++
		}
	}
	for _, step := range answered {
		step.Exchange = request.Exchange
		if step.Call == nil {
			if left >= 0 {
				r.Steps = append(r.Steps, step)
			}
			continue
		}
		left--
		step.Call.Withheld = left < 0
		if request.AnswerTool == "" || step.Call.Tool != request.AnswerTool {
			r.Steps = append(r.Steps, step)
		} else if !step.Call.Withheld {
			r.Structured = step.Call.Input.Bytes()
		}
	}
}
