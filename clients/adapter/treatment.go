package adapter

import (
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// Treatments says how a client takes each kind of treatment. A kind that is not listed is refused by name.
// Launch places them: outside the workspace, so that the task's own files and what the checks see stay as they are.
type Treatments map[protocol.TreatmentKind]Delivery

// Delivery says how a client takes one kind of treatment. Only Arrived must be set.
type Delivery struct {
	// Check says why the client would not take it. It needs no container.
	Check func(protocol.Treatment) error
	// Tools lists the tools that it needs, which requests may then offer. A name that ends in * stands for all that start so.
	Tools func(protocol.Treatment) []string
	// Arrived says whether a session shows that the client took it.
	Arrived func(protocol.Treatment, Shown) bool
	// Uses says whether a call makes use of it. It is nil for what the model does not call, such as instructions.
	Uses func(protocol.Treatment, *traces.Call) bool
	// Hooks lists the shell commands of its hooks. Each time that the client runs one counts as a use.
	Hooks func(protocol.Treatment) []string
}

// Tools lists the tools that treatments need, each once.
func (ts Treatments) Tools(treatments []protocol.Treatment) (all []string) {
	for _, t := range treatments {
		if tools := ts[t.Kind].Tools; tools != nil {
			all = append(all, tools(t)...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Shown is what a session shows of its treatments.
type Shown struct {
	Request []byte   // the body of a request for a turn
	Tools   []string // the names of the tools that it offers
	Text    string   // all strings in it, with each run of white space as one space
	Log     []byte   // the start of the client's standard output
}

// NewShown reads a request.
func NewShown(request []byte, tools []string, log []byte) Shown {
	var words []string
	var collect func(_, value gjson.Result) bool
	collect = func(_, value gjson.Result) bool {
		if value.Type == gjson.JSON {
			value.ForEach(collect)
		} else {
			words = append(words, strings.Fields(value.Str)...)
		}
		return true
	}
	collect(gjson.Result{}, gjson.ParseBytes(request))
	return Shown{Request: request, Tools: tools, Text: strings.Join(words, " "), Log: log}
}

// Has says whether the request holds a text, however its white space is written.
func (s Shown) Has(text string) bool {
	return strings.Contains(s.Text, strings.Join(strings.Fields(text), " "))
}

// Offers says whether the request offers a tool whose name starts with a prefix.
func (s Shown) Offers(prefix string) bool {
	return slices.ContainsFunc(s.Tools, func(tool string) bool { return strings.HasPrefix(tool, prefix) })
}

// TextArrived is Delivery.Arrived for instructions: the request holds all of them.
func TextArrived(t protocol.Treatment, shown Shown) bool { return shown.Has(t.Text) }

// Listed is Delivery.Arrived for a skill or sub-agent: the request holds its name and the start of its description.
// Clients shorten a long description.
func Listed(t protocol.Treatment, shown Shown) bool {
	description := []rune(t.Description)
	return shown.Has(t.Name) && shown.Has(string(description[:min(len(description), 40)]))
}

// OpensSkill is Delivery.Uses for a skill whose file the model reads by itself: the call names that file.
func OpensSkill(t protocol.Treatment, call *traces.Call) bool {
	input := call.Input.String()
	return strings.Contains(input, protocol.SkillFile) &&
		(strings.Contains(input, "/"+t.Name+"/") || strings.Contains(input, "skills/"+t.Name+" "))
}

// Needs is Delivery.Tools for a fixed list.
func Needs(tools ...string) func(protocol.Treatment) []string {
	return func(protocol.Treatment) []string { return tools }
}

// Of lists the session's treatments of one kind.
func (s Session) Of(kind protocol.TreatmentKind) []protocol.Treatment {
	return slices.DeleteFunc(slices.Clone(s.Treatments), func(t protocol.Treatment) bool { return t.Kind != kind })
}

// AddFolder adds the files of a skill or plugin, under a folder named relative to the home folder, and returns that folder's path.
func (l *Launch) AddFolder(s Session, name string, t protocol.Treatment) string {
	if l.Folders == nil {
		l.Folders = map[string]protocol.Tree{}
	}
	l.Folders[path.Join(s.Home, name)] = t.Tree
	if t.Kind == protocol.Skill { // A client may not find the front matter after a byte order mark.
		l.AddFile(s, path.Join(name, protocol.SkillFile), []byte(t.Text))
	}
	return path.Join(s.Home, name)
}

// WithName gives a sub-agent's file with a name in its front matter, without which clients skip it.
func WithName(t protocol.Treatment) string {
	if protocol.ParseTreatment(t.Kind, t.Text).Name != "" {
		return t.Text
	}
	return strings.Replace(t.Text, "---\n", "---\nname: "+t.Name+"\n", 1)
}
