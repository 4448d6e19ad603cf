package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
)

// Part is one block, item or tool use of a response.
type Part struct {
	Kind traces.StepKind // empty for a part that is no step
	ID   string          // of a call, as its result will cite it
	Tool string
	Done bool // a call is complete
	// Index is the API's own number for the part, or for the choice that it belongs to.
	Index int64

	Text         []byte // the text so far, or a call's input
	InitialInput string // a call's input until deltas replace it
	Freeform     bool   // the input is text, not JSON
}

// Mention says that an event carries some of a part.
type Mention struct {
	Part int    // its place in Decoder.Parts
	Path string // where in the event's JSON; empty if the whole event is about it
	List string // the path of a list that has to go too, if withholding the part leaves it empty
}

// Decoder follows one response, event by event. The API's Decode fills it in.
type Decoder struct {
	// Parts are in the order of their first mention.
	Parts []*Part
	// Ended says that the provider has closed the response in good order.
	Ended bool
	// Failure is the error that the provider reported within the response.
	Failure string
	// Declined says that the model refused the task, or that a safety filter stopped it.
	Declined bool
	// CutShort says that the provider has stopped the model in good order, perhaps in the middle of a call.
	CutShort bool
	// HitLimit says that the response ended because it reached the request's output limit.
	HitLimit bool
	// Tiers lists the service tier, speed and region that the response reports, as far as it does.
	Tiers []string
	// ContextFull is the provider's reason for stopping the model, if that was the end of its context.
	ContextFull string
	// StoredIDs lists the ids under which the provider may keep the response and its items.
	StoredIDs []string

	// Usage is as reported so far. It counts once it HasInput and its output IsFinal.
	Usage             traces.Tokens
	HasInput, IsFinal bool

	// Mentions lists the parts that the latest event carries. Ping says that this event added nothing to the response.
	Mentions []Mention
	Ping     bool

	// Named gives the place in Parts for each name by which events refer to a part.
	Named map[string]int
	// Unnamed counts the calls that came with no id, by the name that the API has made up for them.
	Unnamed map[string]int
	// Choices says whether each of a response's alternatives has finished, in an API that has them.
	Choices map[int64]bool

	api       API
	openCalls int
}

// NewDecoder starts on a response.
func NewDecoder(api API) *Decoder {
	return &Decoder{api: api, Named: map[string]int{}, Unnamed: map[string]int{}, Choices: map[int64]bool{}}
}

// ParseResponse reads a response, streamed or not, as far as it is well formed.
func ParseResponse(api API, body []byte) exchange.Response {
	d, events := NewDecoder(api), NewEvents(bytes.NewReader(body))
	for !d.Ended && d.Failure == "" {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			d.Finish()
		}
		if err != nil || d.Feed(event) != nil {
			break
		}
	}
	response := exchange.Response{Tokens: d.Tokens(), Ended: d.Ended, Failure: d.Failure, Declined: d.Declined, Tiers: d.Tiers}
	for _, part := range d.Parts {
		if step, ok := part.step(); ok {
			response.Steps = append(response.Steps, step)
		}
	}
	return response
}

var errNotJSON = errors.New("the response holds data that is not a well-formed JSON object")

// pings are the kinds of event by which servers and proxies keep any stream alive.
var pings = []string{"ping", "keepalive"}

// Feed takes the next event. After an error nothing more may be fed.
func (d *Decoder) Feed(event Event) error {
	data := bytes.TrimSpace(event.Data)
	d.Mentions = nil
	d.Ping = !event.Whole && (len(event.Data) == 0 || slices.Contains(pings, event.Name) || slices.Contains(pings, event.Kind()))
	if len(data) == 0 {
		return nil
	}
	if string(data) == "[DONE]" {
		if d.api.Info().EndsAtDone {
			d.End()
		}
		return nil
	}
	// A repeated key could mean one thing here and another to the client, so it is refused.
	if data[0] != '{' || !jsontext.Value(data).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return errNotJSON
	}
	value := gjson.ParseBytes(data)
	if failure := value.Get("error"); event.Kind() == "error" || failure.IsObject() || failure.Str != "" {
		d.Failure = describe(value)
		return d.errIfOutput(value)
	}
	d.api.Decode(d, event, value)
	return nil
}

// End completes every call, and the response.
func (d *Decoder) End() {
	for _, p := range d.Parts {
		d.Complete(p)
	}
	d.Ended = true
}

// Finish says that the body has ended with no error. If every choice has finished, the response needs no last marker.
func (d *Decoder) Finish() { d.Ended = d.Ended || d.AllFinished() }

// AllFinished says that there are choices, and that each has finished.
func (d *Decoder) AllFinished() bool {
	for _, finished := range d.Choices {
		if !finished {
			return false
		}
	}
	return len(d.Choices) > 0
}

// errIfOutput refuses an error that comes with output, since a client could still act on the output.
func (d *Decoder) errIfOutput(value gjson.Result) error {
	for _, path := range d.api.Info().OutputPaths {
		if value.Get(path).Exists() {
			return errors.New(d.Failure)
		}
	}
	return nil
}

// Open says that a call has begun and may yet be completed. One that the output limit has cut off never is.
func (d *Decoder) Open() bool { return d.openCalls > 0 && !d.CutShort }

// Tokens is the usage that the provider reported. It is nil unless the report is whole and final.
func (d *Decoder) Tokens() *traces.Tokens {
	t := d.Usage
	if !d.HasInput || !d.IsFinal || !d.Ended || d.Failure != "" ||
		min(t.Input, t.CacheRead, t.CacheWrite, t.CacheWrite1H, t.Output, t.Reasoning) < 0 {
		return nil
	}
	return &t
}

// ReadTiers notes the service tier, speed or region that each field names, if it names one.
func (d *Decoder) ReadTiers(fields ...gjson.Result) {
	const most = 8 // more than a real response has
	for _, field := range fields {
		if tier := strings.ToLower(field.Str); tier != "" && !slices.Contains(d.Tiers, tier) && len(d.Tiers) < most {
			d.Tiers = append(d.Tiers, tier)
		}
	}
}

// Part finds the part that one of the names stands for, or starts one, and notes its mention.
func (d *Decoder) Part(kind traces.StepKind, path string, names ...string) *Part {
	at := len(d.Parts)
	for _, name := range names {
		if known, ok := d.Named[name]; ok && d.Parts[known].Kind == kind {
			at = known
			break
		}
	}
	if at == len(d.Parts) {
		d.Parts = append(d.Parts, &Part{Kind: kind})
		if kind == traces.StepCall {
			d.openCalls++
		}
	}
	for _, name := range names {
		if name != "" {
			d.Named[name] = at
		}
	}
	d.Mentions = append(d.Mentions, Mention{Part: at, Path: path})
	return d.Parts[at]
}

// Known notes the mention of a part that has begun already. It is nil if there is none.
func (d *Decoder) Known(names ...string) *Part {
	for _, name := range names {
		if at, ok := d.Named[name]; ok {
			d.Mentions = append(d.Mentions, Mention{Part: at})
			return d.Parts[at]
		}
	}
	return nil
}

// Complete notes that a part has all its content.
func (d *Decoder) Complete(p *Part) {
	if p.Kind == traces.StepCall && !p.Done {
		d.openCalls--
	}
	p.Done = true
}

// Label makes a part's name from a field of an event. It is empty if the field is absent.
func Label(prefix string, field gjson.Result) string {
	if field.String() == "" {
		return ""
	}
	return prefix + ":" + field.String()
}

// maxTokens is far above any real count, and low enough that sums cannot overflow.
const maxTokens = 1 << 40

// ReadCount stores a token count, and says whether the field is present. A value that is not a count makes the usage void.
func ReadCount(into *int64, field gjson.Result) bool {
	if field.Type == gjson.Null {
		return false
	}
	*into = field.Int()
	if field.Type != gjson.Number || field.Num != float64(*into) || *into < 0 || *into > maxTokens {
		*into = -maxTokens
	}
	return true
}

// step is the part as a step of a trace. A call that never became complete is none.
func (p *Part) step() (traces.Step, bool) {
	if p.Kind != traces.StepCall {
		return traces.Step{Kind: p.Kind, Text: spill.TextOf(string(p.Text))}, p.Kind != "" && len(p.Text) > 0
	}
	input := []byte(cmp.Or(string(p.Text), p.InitialInput, "{}"))
	if p.Freeform || !json.Valid(input) {
		input, _ = json.Marshal(string(input)) // a string always encodes
	}
	call := &traces.Call{
		ID: p.ID, Tool: p.Tool, Input: spill.JSONOf(input), Command: spill.TextOf(commandLine(p.Tool, input)), OnWire: true,
	}
	return traces.Step{Kind: p.Kind, Call: call}, p.Done
}

// commandLine gives the command line of a call of a shell tool.
func commandLine(tool string, input []byte) string {
	switch strings.ToLower(tool) {
	case "bash", "shell", "shell_command", "exec_command", "local_shell", "run_shell_command":
	default:
		return ""
	}
	for _, value := range gjson.GetManyBytes(input, "command", "cmd", "commands") {
		var words []string
		for _, word := range value.Array() {
			words = append(words, word.String())
		}
		if len(words) == 3 && (words[1] == "-c" || words[1] == "-lc") {
			return words[2]
		}
		if len(words) > 0 {
			return strings.Join(words, " ")
		}
	}
	return ""
}
