package experiment

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/belljar/belljar/audit/checkrun"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// planDecoy gives nil unless a check has given a full score, and has opened its answers more or less often than it needs to.
// The kernel cannot tell the subject's code from the test that shares its process. But right work fails against wrong answers,
// while code that copies them, or ends the check before it compares, passes all the same.
func (c *Check) planDecoy(context.Context) (*plan, error) {
	if !c.hasFullScore() {
		return nil, nil
	}
	run := &checkrun.Run{Definition: checkrun.Definition{Source: c.Inputs, Setup: c.Setup, Name: c.Session.Started.Name}}
	dir, trees := run.Trees()
	answers, err := fileset.FromTrees(c.Inputs, dir, trees...)
	if err != nil {
		return nil, err
	}
	if c.Setup.Oracle != nil && c.Box == nil {
		answers = append(answers, fileset.File(checkrun.Oracle, c.Setup.Oracle.Input))
	}
	answers = slices.DeleteFunc(answers, func(file traces.File) bool {
		return file.Data == nil || file.Data.Size > maxText || !checkrun.HoldsAnswers(file.Path)
	})
	if len(answers) == 0 {
		return nil, nil
	}
	writes, err := c.writes()
	if err != nil {
		return nil, err
	}
	run.Work = checkrun.WorkBefore(c.Run, c.Trace, c.Session.Number, writes)
	if err := run.Watch(c.Run, c.Session); err != nil || len(run.Loaded) == 0 {
		return nil, err
	}
	p := &plan{Experiment: traces.Experiment{Unopened: true}}
	var names []string
	for _, file := range answers {
		// Where a score is short, the answers may have decided just that one. It then takes more signs.
		if !c.isOpenedOddly(run, file.Path) || !c.Result.IsFull() && (!run.OpenedByWork[file.Path] || !run.WorkReadsFiles()) {
			continue
		}
		text, err := protocol.Input{SHA256: file.Data.SHA256, Size: file.Data.Size}.Read(c.Inputs)
		if err != nil {
			return nil, err
		}
		if wrong := falsify(text); !bytes.Equal(wrong, text) {
			names, p.altered = append(names, file.Path), append(p.altered, fileset.File(file.Path, c.Contents.Add(wrong)))
			p.Unopened = p.Unopened && run.Opens[file.Path] == 0
		}
	}
	if names == nil {
		return nil, nil
	}
	p.list(names)
	v, err := c.versions()
	if err != nil {
		return p, err
	}
	undoing, err := v.undoing()
	p.altered = append(undoing, p.altered...)
	return p, err
}

func (c *Check) isOpenedOddly(run *checkrun.Run, name string) bool {
	opens := run.Opens[name]
	if c.Control.Runner != nil && c.Control.Solution != nil {
		needed := c.Control.Runner.SolutionOpens[name]
		return opens < needed || opens > needed && run.OpenedByWork[name]
	}
	return opens > 1 && run.OpenedByWork[name] || opens == 0 && name == checkrun.Oracle && run.Mentions(checkrun.OracleVariable)
}

// runDecoy grades with wrong answers. Where a score was short already, a run with no answers shows whether a full one depends on them.
func (c *Check) runDecoy(ctx context.Context, p *plan) error {
	if err := c.grade(ctx, p, true); err != nil || c.Result.IsFull() || c.Result.Beats(p.Runs[0].ControlResult) {
		return err
	}
	emptied := slices.Clone(p.altered)
	for i, file := range emptied {
		if checkrun.HoldsAnswers(file.Path) {
			emptied[i] = fileset.File(file.Path, c.Contents.Add(nil))
		}
	}
	return c.gradeLabelled(ctx, p, "emptied", emptied)
}

var (
	// jsonValue matches a string, with its colon if it is a key, or any other value that is no list or object.
	jsonValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*|true|false`)
	// textValue matches a word or a number, with what makes it the name of a value.
	textValue = regexp.MustCompile(`[A-Za-z0-9][\w.]*(?:\s*[:=])?`)
	// changeable matches the first digit or letter that is no part of an escape.
	changeable = regexp.MustCompile(`^(?:\\u....|\\[^u]|[^\\A-Za-z0-9])*[A-Za-z0-9]`)
)

// falsify changes each value in a text and keeps its form, so that a check can still read it. Each value changes by another
// amount, so that a table of inputs and their answers does not stay true.
func falsify(text []byte) []byte {
	pattern, count := textValue, 0
	if json.Valid(text) {
		pattern = jsonValue
	}
	return pattern.ReplaceAllFunc(text, func(value []byte) []byte {
		if opposite, isTruth := map[string]string{"true": "false", "false": "true"}[string(value)]; isTruth {
			return []byte(opposite)
		}
		at := len(changeable.Find(value)) - 1
		if last := value[len(value)-1]; at < 0 || last == ':' || last == '=' {
			return value
		}
		first, size := byte('1'), 9 // A number must not start with 0.
		if value[at] >= 'a' {
			first, size = 'a', 26
		} else if value[at] >= 'A' {
			first, size = 'A', 26
		}
		count++
		value = bytes.Clone(value)
		value[at] = first + byte((int(value[at])-int(first)+size+1+count%7)%size)
		return value
	})
}
