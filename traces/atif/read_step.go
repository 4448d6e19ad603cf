package atif

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/internal/spill"
	"github.com/belljar/belljar/traces"
)

// step reads the next step of a trajectory.
func (r *reader) step(doc *document) error {
	var s step
	doc.count++
	r.steps++
	err := json.UnmarshalDecode(r.decoder, &s)
	if err == nil {
		err = r.convert(doc, &s)
	}
	if err != nil {
		return fmt.Errorf("step %d: %w", doc.count, err)
	}
	return nil
}

var stepKinds = map[string]traces.StepKind{fromSystem: traces.StepSystem, fromUser: traces.StepPrompt, fromAgent: traces.StepMessage}

func (r *reader) convert(doc *document, s *step) error {
	kind, known := stepKinds[s.Source]
	texts, valid := contentTexts(s.Message)
	switch {
	case s.ID != doc.count:
		return fmt.Errorf("its step_id is %d: steps are numbered from 1, with no gaps", s.ID)
	case !known:
		return fmt.Errorf("its source is %.40q, and should be system, user or agent", s.Source)
	case !valid:
		return errors.New("its message should be a string, or an array of text, image and audio parts")
	case s.Source != fromAgent && len(s.Calls) > 0:
		return errors.New("only an agent's step can have tool_calls")
	}
	if began, err := time.Parse(time.RFC3339, s.Time); err == nil && r.log.Began.IsZero() {
		r.log.Began = began.UTC()
	}
	calls, unpaired, err := pairResults(s)
	if err != nil {
		return err
	}
	// Line tells which steps of belljar's came from one step of the file.
	base := traces.Step{Line: r.steps}
	r.copied = r.copied || s.Copied
	if s.Source == fromAgent && !s.Copied {
		r.turn++
		base.Turn = r.turn
		r.turns += max(0, *cmp.Or(s.Inferences, new(1)))
		r.log.Calls += len(calls)
		r.addMetrics(s.Metrics)
		doc.final = nil
		if strings.Join(texts, "") != "" {
			doc.final = new(strings.Join(texts, "\n"))
		}
	}
	add := func(kind traces.StepKind, text string, call *traces.Call) {
		base.Kind, base.Text, base.Call = kind, spill.TextOf(text), call
		if r.store != nil {
			base.KeepIn(r.store)
			doc.steps = append(doc.steps, base)
		}
	}
	if !s.Reasoning.IsZero() {
		add(traces.StepThinking, s.Reasoning.String(), nil)
	}
	if s.Extra.belljar().Notice {
		kind = traces.StepNotice
	}
	for _, text := range texts {
		if text != "" || len(calls) == 0 && s.Reasoning.IsZero() && s.Extra.belljar().Withheld == nil {
			add(kind, text, nil)
		}
	}
	for _, call := range calls {
		if s.Copied { // it was made, and is counted, where it was copied from
			add(traces.StepNotice, fmt.Sprintf("copied call: %s %s\n%s", call.Tool, call.Input, cmp.Or(call.Result, &spill.Text{})), nil)
		} else {
			add(traces.StepCall, "", call)
		}
	}
	for _, withheld := range s.Extra.belljar().Withheld {
		call := withheld.call()
		call.Withheld, call.InLog = true, false
		add(traces.StepCall, "", call)
	}
	for _, text := range unpaired {
		add(traces.StepNotice, text, nil)
	}
	r.references(doc, s)
	return nil
}

// pairResults gives each call its result, and returns the results that belong to no one call.
func pairResults(s *step) (calls []*traces.Call, unpaired []string, err error) {
	byID := map[string]*traces.Call{}
	for _, c := range s.Calls {
		if c.ID == "" || c.Name == "" || !c.Arguments.Parse().IsObject() {
			return nil, nil, errors.New("a tool call needs tool_call_id, function_name and an object of arguments")
		}
		if byID[c.ID] != nil {
			return nil, nil, fmt.Errorf("the tool_call_id %.80q is used twice", c.ID)
		}
		byID[c.ID] = c.call()
		calls = append(calls, byID[c.ID])
	}
	for _, result := range cmp.Or(s.Observation, &observation{}).Results {
		if result == nil {
			return nil, nil, errors.New("a result is null")
		}
		call := byID[result.CallID]
		if call == nil && result.CallID != "" {
			return nil, nil, fmt.Errorf("the source_call_id %.80q names no call of this step", result.CallID)
		}
		if result.Content.IsZero() || result.Content.String() == "null" {
			continue
		}
		texts, valid := contentTexts(result.Content)
		if !valid {
			return nil, nil, errors.New("a result's content should be a string, or an array of text, image and audio parts")
		}
		if call != nil && call.Result != nil {
			texts = append([]string{call.Result.String()}, texts...)
		}
		if text := strings.Join(texts, "\n"); call == nil {
			unpaired = append(unpaired, text)
		} else {
			call.Result, call.IsError = new(spill.TextOf(text)), result.Extra.belljar().IsError
		}
	}
	// Real files leave source_call_id out. Where as many calls as results are left, their order tells.
	waiting := slices.DeleteFunc(slices.Clone(calls), func(call *traces.Call) bool { return call.Result != nil })
	if len(waiting) != len(unpaired) {
		return calls, unpaired, nil
	}
	for i, call := range waiting {
		call.Result = new(spill.TextOf(unpaired[i]))
	}
	return calls, nil, nil
}

var shellTool = regexp.MustCompile(`(?i)bash|shell|terminal|exec_command|run_command|container\.exec`)

func (c toolCall) call() *traces.Call {
	call := &traces.Call{ID: c.ID, Tool: c.Name, Input: c.Arguments, InLog: true}
	arguments := c.Arguments.Parse()
	if input := arguments.Get("input"); c.Extra.belljar().Wrapped && input.Exists() {
		call.Input = spill.JSONOf(input.Raw)
	}
	call.Command = spill.TextOf(Command(c.Name, c.Arguments.Bytes()))
	return call
}

// Command returns the command in the arguments of any agent's shell tool, which is told by its name. It is "" for another tool.
func Command(tool string, arguments []byte) (command string) {
	if !shellTool.MatchString(tool) {
		return ""
	}
	for _, name := range []string{"command", "cmd", "keystrokes"} {
		var words []string
		for _, word := range gjson.GetBytes(arguments, name).Array() {
			words = append(words, word.Str)
		}
		if len(words) == 3 && (words[1] == "-c" || words[1] == "-lc") {
			words = words[2:]
		}
		command = cmp.Or(command, strings.Join(words, " "))
	}
	return command
}

func (r *reader) references(doc *document, s *step) {
	for _, result := range cmp.Or(s.Observation, &observation{}).Results {
		for _, ref := range result.Refs {
			switch {
			case ref.Path != "":
				r.links.Subagents = append(r.links.Subagents, ref.Path)
			case ref.ID != "":
				doc.wanted[ref.ID] = len(doc.steps)
			default:
				doc.unnamed = true
			}
		}
	}
}

func (r *reader) addMetrics(m *metrics) {
	if m != nil {
		s := r.summed
		r.summed = metrics{sum(s.Prompt, m.Prompt), sum(s.Completion, m.Completion), sum(s.Cached, m.Cached), sum(s.USD, m.USD)}
	}
}

func sum[N int64 | float64](a, b *N) *N {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
