package stream

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/atif"
)

// commandKind is the kind of client that prints an answer and no events.
const commandKind = "command"

// Format is a format of logs. Most have one JSON event a line.
type Format struct {
	// Name is stored as a session's client. The stream that a client prints in a trial has the name of its kind.
	Name string
	// Title names the format to a user, and Agent names its client in ATIF.
	Title, Agent string
	// AnswerTool is the tool through which a structured answer is handed in, if there is one. Its use is not a call.
	AnswerTool string
	// PublicPaths lie under /home but name no person, as the client writes them wherever it runs. A public export keeps them.
	PublicPaths []string
	// Document says that a file is one JSON object, which is parsed as one event.
	Document bool
	// Detect says whether an event shows that its file has this format. Of a document it gets only the start.
	Detect    func(event gjson.Result) bool
	NewParser func(*Reader) Parser
	// LastEvents are the types of event that end a trial's stream, and Matcher compares that stream with the wire.
	// A format that is only imported has neither. Without LastEvents, a client that lingers after its end runs into its caps.
	LastEvents []string
	Matcher    Matcher
	// GivesUpSilently says that the client reports success even where it has stopped before the model saw its last results.
	GivesUpSilently bool
	// StartsUnloggedSubagent says that a call runs a sub-agent to its end, and that the stream leaves out what that does. It may be nil.
	StartsUnloggedSubagent func(*traces.Call) bool
}

// Parser reads the events of one log, and tells its Reader what they say.
type Parser interface {
	Event(Object)
	// Finish is called after the last event.
	Finish()
}

// Matcher compares the calls in a client's log with those on the wire.
type Matcher interface {
	// Pair returns, for each call on the wire, the index of the same call in the log, or -1.
	Pair(wire, logged []*traces.Call) []int
	// Agree says whether the log's version of a call is true to the wire.
	Agree(wire, logged *traces.Call) bool
	// MayOmit says whether the client may leave a call on the wire out of its log.
	MayOmit(wire *traces.Call) bool
	// ReportsProcess says whether a shell call, whose result is not marked as an error, must have started a process.
	ReportsProcess(wire *traces.Call) bool
}

var formats []Format

// Register adds a format. Package clients calls it for every client when the program starts.
func Register(format Format) {
	formats = append(formats, format)
	atif.RegisterAgent(format.Name, format.Agent)
}

// Formats lists the registered formats.
func Formats() []Format {
	if formats == nil {
		panic("no log format is registered: import package clients")
	}
	return formats
}

func formatNamed(name string) *Format {
	if i := slices.IndexFunc(Formats(), func(f Format) bool { return f.Name == name }); i >= 0 {
		return &formats[i]
	}
	return nil
}

// IsDocument says whether the files of a format are one JSON object each.
func IsDocument(name string) bool {
	format := formatNamed(name)
	return format != nil && format.Document
}

// Terminal says whether a line is the last event that a client of this kind prints.
func Terminal(kind string, line []byte) bool {
	format := formatNamed(kind)
	return format != nil && len(line) > 0 && line[0] == '{' && slices.Contains(format.LastEvents, gjson.GetBytes(line, "type").Str)
}

// MatcherOf returns the Matcher of a kind of client. It is Exact for a kind that has no stream.
func MatcherOf(kind string) Matcher {
	if format := formatNamed(kind); format != nil && format.Matcher != nil {
		return format.Matcher
	}
	return Exact{}
}

// StartsUnloggedSubagent says whether a call of a kind of client runs a sub-agent whose steps the client does not print.
func StartsUnloggedSubagent(kind string, call *traces.Call) bool {
	format := formatNamed(kind)
	return format != nil && format.StartsUnloggedSubagent != nil && format.StartsUnloggedSubagent(call)
}

// GivesUpSilently says whether a kind of client can stop in the middle of a task, and still report success.
func GivesUpSilently(kind string) bool {
	format := formatNamed(kind)
	return format != nil && format.GivesUpSilently
}

// Exact is the Matcher of a client that logs every call unchanged, under the id that it has on the wire.
type Exact struct{}

// Pair goes by id.
func (Exact) Pair(wire, logged []*traces.Call) []int {
	waiting := map[string][]int{}
	for i, call := range logged {
		waiting[call.ID] = append(waiting[call.ID], i)
	}
	pairs := slices.Repeat([]int{-1}, len(wire))
	for i, call := range wire {
		if queue := waiting[call.ID]; len(queue) > 0 && !call.Withheld {
			pairs[i], waiting[call.ID] = queue[0], queue[1:]
		}
	}
	return pairs
}

// Agree requires the same tool and input.
func (Exact) Agree(wire, logged *traces.Call) bool {
	return wire.Tool == logged.Tool && sameJSON(wire.Input.String(), logged.Input.String())
}

// MayOmit is never true.
func (Exact) MayOmit(*traces.Call) bool { return false }

// ReportsProcess is always true.
func (Exact) ReportsProcess(*traces.Call) bool { return true }
