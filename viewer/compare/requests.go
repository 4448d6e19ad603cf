package compare

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/exchange"
	"github.com/belljar/belljar/traces/format"
	"github.com/belljar/belljar/viewer/diff"
)

// A session's requests are read until there have been so many, or so many bytes.
const (
	maxRequests     = 40
	maxRequestBytes = 16 << 20
)

// Told is how two sessions differ in what the model was shown.
type Told struct {
	Texts []Text
	// Settings are the other fields of the requests that differ, such as the model and its effort.
	Settings []Setting
	// OnWire says for each side that its texts are those of its requests. Otherwise they are what its client was given, or logged.
	OnWire [2]bool
	// Requests counts, where a side has more than were read, those that were.
	Requests int
}

// Text is one kind of text in both sessions. Diff is nil if it is the same.
type Text struct {
	Title string
	Diff  *diff.Diff
}

// Setting is one value on each side. It is empty on a side that has none.
type Setting struct {
	Name   string
	Values [2]string
}

// shown is what the requests of one session show to the model. Each list holds its distinct values, in order.
type shown struct {
	system, prompts, tools []string
	settings               map[string][]string
	onWire                 bool
	readUpTo               int // requests, if there are more
}

// notSettings are the fields of a request that hold its texts and tools, or ids that are new in each session.
var notSettings = []string{
	"messages", "input", "contents", "system", "instructions", "systemInstruction", "tools", "functions",
	"metadata", "client_metadata", "prompt_cache_key", "promptCacheKey", "previous_response_id", "safety_identifier", "user",
}

// WhatWasTold compares what two sessions showed the model. A session that has no counterpart is compared with nothing.
func WhatWasTold(sides [2]Side, sessions [2]*traces.Session) (told Told, err error) {
	var both [2]shown
	for i, s := range sessions {
		if s == nil {
			continue
		}
		if both[i], err = readShown(sides[i], s); err != nil {
			return told, err
		}
		told.OnWire[i], told.Requests = both[i].onWire, max(told.Requests, both[i].readUpTo)
	}
	a, b := both[0], both[1]
	if cmp.Or(sessions[:]...).Started.Resumes > 0 { // The rest is as in the session that it goes on from.
		a, b = shown{prompts: a.prompts}, shown{prompts: b.prompts}
	}
	told.addText(format.Kind(traces.StepSystem), a.system, b.system)
	told.addText(format.Kind(traces.StepPrompt), a.prompts, b.prompts)
	told.addText("Tools", a.tools, b.tools)
	names := slices.AppendSeq(slices.Collect(maps.Keys(a.settings)), maps.Keys(b.settings))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		values := [2]string{strings.Join(a.settings[name], ", "), strings.Join(b.settings[name], ", ")}
		if values[0] != values[1] && (a.onWire && b.onWire || name == "model") {
			told.Settings = append(told.Settings, Setting{name, values})
		}
	}
	return told, nil
}

func (t *Told) addText(title string, a, b []string) {
	text := Text{Title: title}
	if !slices.Equal(a, b) {
		text.Diff = diff.Texts(strings.Join(a, "\n"), strings.Join(b, "\n"), 3, 1000)
	}
	if len(a)+len(b) > 0 {
		t.Texts = append(t.Texts, text)
	}
}

func addDistinct(list []string, value string) []string {
	if value == "" || slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

func addText(list []string, text string) []string {
	if text == "" {
		return list
	}
	return addDistinct(list, strings.TrimSuffix(text, "\n")+"\n")
}

func readShown(side Side, s *traces.Session) (shown, error) {
	seen, requests, size := shown{settings: map[string][]string{}}, 0, int64(0)
	for _, x := range s.Exchanges {
		if x.Request.Forwarded == nil || x.Request.FromTool || !exchange.IsTurn(x.Request.Path) {
			continue
		} else if requests == maxRequests || size > maxRequestBytes {
			seen.readUpTo = requests
			break
		}
		body, err := side.Run.Bytes(*x.Request.Forwarded)
		if errors.Is(err, traces.ErrWithheld) {
			continue
		} else if err != nil {
			return seen, err
		}
		seen.addRequest(s.Started, x.Request.Path, body)
		requests, size = requests+1, size+int64(len(body))
	}
	for _, step := range side.Trace.Steps {
		switch {
		case seen.onWire || step.Session != s.Number:
		case step.Kind == traces.StepSystem:
			seen.system = addText(seen.system, step.Text.String())
		case step.Kind == traces.StepPrompt:
			seen.prompts = addText(seen.prompts, step.Text.String())
		}
	}
	if !seen.onWire && s.Log != nil {
		seen.settings["model"] = addDistinct(nil, s.Log.Model)
	}
	return seen, nil
}

func (seen *shown) addRequest(started traces.SessionStarted, path string, body []byte) {
	request := exchange.ParseRequest(path, body)
	seen.system = addText(seen.system, request.System)
	// Later requests repeat the conversation, and what they add to it follows from the calls.
	var prompts []string
	if started.Resumes > 0 && !seen.onWire {
		prompts = request.Prompts[max(0, len(request.Prompts)-1):]
	} else if started.Resumes == 0 && (!seen.onWire || len(request.Results) == 0) {
		prompts = request.Prompts
	}
	for _, prompt := range prompts {
		seen.prompts = addText(seen.prompts, prompt)
	}
	seen.onWire = true
	if request.Model == "" { // The path then names the model.
		seen.settings["path"] = addDistinct(seen.settings["path"], path)
	}
	for key, value := range gjson.ParseBytes(body).ForEach {
		if key.Str == "tools" {
			for _, tool := range value.ForEach {
				seen.tools = addText(seen.tools, diff.Readable(diff.Fields(tool)))
			}
		} else if !slices.Contains(notSettings, key.Str) {
			for _, field := range diff.Fields(value) {
				name := strings.TrimSuffix(key.Str+"."+field.Path, ".")
				seen.settings[name] = addDistinct(seen.settings[name], cmp.Or(field.Value, `""`))
			}
		}
	}
}
