package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/inputs"
	"github.com/belljar/belljar/protocol/tasks"
	"github.com/belljar/belljar/protocol/tasks/harbor"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// TaskList makes tasks from the rows of a CSV or JSONL file, or from a folder of Harbor tasks.
type TaskList struct {
	// File is a CSV or JSONL file with one task per row.
	File string `json:"file,omitempty"`
	// ID is the column that names tasks. Default: `id`, or the row's number.
	ID string `json:"id,omitempty"`
	// Prompt is the prompt's template, in which `{{column}}` stands for a cell. Default: `{{prompt}}`.
	Prompt *Text `json:"prompt,omitempty"`
	// Oracle, Files, Image, Env, Checks, Solution and Tags are templates for the task's keys of those names.
	//
	// Load checks their form here, and fills them in from the file's own nodes.
	Oracle   *Text             `json:"oracle,omitempty" key:"private"`
	Files    *Tree             `json:"files,omitempty"`
	Image    *Image            `json:"image,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	Checks   Named[TaskCheck]  `json:"checks,omitempty"`
	Solution *Solution         `json:"solution,omitempty"`
	Tags     []string          `json:"tags,omitempty" key:"one"`

	// Harbor is instead a folder of Harbor tasks.
	Harbor string `json:"harbor,omitempty"`
	// Offline, KeepProcesses, Controls and GitHistory set those keys of every listed task.
	Offline       bool       `json:"offline,omitempty"`
	KeepProcesses *bool      `json:"keep_processes,omitempty"`
	Controls      *bool      `json:"controls,omitempty"`
	GitHistory    GitHistory `json:"git_history,omitempty" enum:"earlier,all"`
	// Include and Exclude choose tasks by patterns of their names.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// listedTask is a task of a list, with the place that a fault in it is reported at.
type listedTask struct {
	name string
	file string
	line int
	task Task
	// cells are those of a row.
	cells map[string]string
	// problem is a fault only if the task is not left out.
	problem string
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// rowKeys picks from a task_list the keys that it fills in for each row, beside the prompt and the oracle.
func rowKeys(list *yaml.Node) *yaml.Node {
	picked := &yaml.Node{Kind: yaml.MappingNode, Line: list.Line}
	for name, value := range yamlfile.Pairs(list) {
		if slices.Contains([]string{"files", "image", "env", "checks", "solution", "tags"}, name.Value) {
			picked.Content = append(picked.Content, name, value)
		}
	}
	return picked
}

// addListedTasks moves the tasks of the list into the protocol, after its own.
func (l *loader) addListedTasks(p *Protocol, node *yaml.Node) {
	list := p.TaskList
	p.TaskList = nil
	if list == nil || !l.Intact("task_list") {
		return
	}
	before := len(l.Faults)
	var listed []listedTask
	keys := rowKeys(node)
	switch {
	case (list.File == "") == (list.Harbor == ""):
		l.Add("task_list", "needs either file or harbor: give one")
	case list.Harbor != "" && (list.ID != "" || list.Prompt != nil || list.Oracle != nil):
		l.Add("task_list", "id, prompt and oracle are for a file: remove them")
	case list.Harbor != "" && len(keys.Content) > 0:
		l.Add("task_list."+keys.Content[0].Value, "is for the rows of a file: remove it")
	case list.Harbor != "":
		listed = l.listHarborTasks(list)
	case list.Offline || list.KeepProcesses != nil:
		l.Add("task_list", "offline and keep_processes are for Harbor tasks: remove them")
	default:
		listed = l.listRows(list, p.Grade, tasks.ColumnsIn(keys))
		l.refuseColumnsInChecks(p.Checks, listed)
	}
	taken, used := map[string]string{}, map[string]bool{}
	for name := range p.Tasks.All() {
		yamlfile.AddName(taken, name)
	}
	matches := func(patterns []string, name string) (matched bool) {
		for _, pattern := range patterns {
			if ok, _ := path.Match(pattern, name); ok {
				used[pattern], matched = true, true
			}
		}
		return matched
	}
	for _, item := range listed {
		name := strings.Trim(unsafeInName.ReplaceAllString(item.name, "-"), "-_")
		if included := len(list.Include) == 0 || matches(list.Include, name); matches(list.Exclude, name) || !included {
			continue
		}
		problem := item.problem
		if problem == "" {
			problem = yamlfile.AddName(taken, cmp.Or(name, item.name))
		}
		if problem == "" && len(keys.Content) > 0 {
			if filled, err := tasks.FillKeys(keys, item.cells); err != nil {
				problem = err.Error()
			} else {
				yamlfile.Decoder{Report: l.Report}.Decode(filled, &item.task, "tasks."+name)
			}
		}
		if problem != "" {
			l.Faults = append(l.Faults, fault.Fault{File: item.file, Line: item.line, Problem: problem})
			continue
		}
		l.Lines["tasks."+name] = l.Lines["task_list"]
		item.task.Controls, item.task.GitHistory = list.Controls, list.GitHistory
		if list.Harbor != "" {
			l.listed[name] = true
		}
		p.Tasks = append(p.Tasks, Item[Task]{name, item.task})
	}
	for _, side := range []Item[[]string]{{"include", list.Include}, {"exclude", list.Exclude}} {
		for i, pattern := range side.Value {
			if !used[pattern] && len(listed) > 0 {
				l.Add(fmt.Sprint("task_list.", side.Name, ".", i), "%q matches no task's name: correct or remove it", fault.Brief(pattern))
			}
		}
	}
	if len(l.Faults) > before {
		l.MarkBroken("task_list")
	}
}

func (l *loader) listHarborTasks(list *TaskList) (listed []listedTask) {
	dirs, err := harbor.Find(l.files, list.Harbor)
	l.listed, l.dataSetPaths = map[string]bool{}, []string{l.files.HostPath(list.Harbor), filepath.Clean(list.Harbor)}
	l.dataSetPaths = slices.DeleteFunc(l.dataSetPaths, func(dir string) bool { return dir == "." })
	for _, dir := range dirs {
		absolute, failed := filepath.Abs(l.files.HostPath(dir))
		err = cmp.Or(err, failed)
		task := Task{Harbor: &Harbor{from: &inputs.Ref{Path: dir}}, Offline: list.Offline, KeepProcesses: list.KeepProcesses}
		listed = append(listed, listedTask{name: filepath.Base(absolute), file: l.files.HostPath(dir), task: task})
	}
	if err != nil {
		l.Add("task_list.harbor", "%v", err)
	}
	return listed
}

func (l *loader) listRows(list *TaskList, graders Named[Grader], others []string) (listed []listedTask) {
	templates, ok := tasks.Templates{ID: list.ID, Prompt: "{{prompt}}", Others: others}, true
	if list.Prompt != nil {
		templates.Prompt, ok = l.readTemplate("task_list.prompt", list.Prompt)
	}
	if list.Oracle != nil && ok {
		templates.Oracle, ok = l.readTemplate("task_list.oracle", list.Oracle)
	}
	if !ok {
		return nil
	}
	for _, g := range graders.All() {
		templates.Graded = append(templates.Graded, g.Columns()...)
	}
	slices.Sort(templates.Graded)
	templates.Graded = slices.Compact(templates.Graded)
	text, _, err := l.files.ReadText(&inputs.Ref{Path: list.File}, "task_list.file")
	if err != nil {
		l.Add("task_list.file", "%v", err)
		return nil
	}
	report := fault.NewReport(l.files.HostPath(list.File))
	rows := tasks.ReadList(report, text, templates)
	l.refuseColumnsInSchemas(graders, rows)
	l.Include(report)
	for _, row := range rows {
		task := Task{Prompt: inlineText(row.Prompt)}
		if list.Oracle != nil {
			task.Oracle = inlineText(row.Oracle)
		}
		for _, column := range templates.Graded {
			task.Cells = append(task.Cells, Item[Text]{column, *inlineText(strings.TrimSpace(row.Cells[column]))})
		}
		listed = append(listed, listedTask{
			name: row.Name, file: report.File, line: row.Line, task: task, cells: row.Cells, problem: row.GradingProblem,
		})
	}
	return listed
}

func (l *loader) readTemplate(key string, template *Text) (string, bool) {
	text, _, err := l.readText(template.from, key)
	if err == nil && len(tasks.Columns(string(text))) == 0 {
		err = errors.New("uses no column, so every task would get the same text: write {{NAME}} where a column's cell belongs")
	}
	if err != nil {
		l.Add(key, "%v", err)
	}
	return string(text), err == nil
}

// markTemplates notes which of a file's graders have placeholders, and refuses one that stands where no text can.
func (l *loader) markTemplates(file any) {
	yamlfile.Walk(file, func(at yamlfile.Place, value any) bool {
		g, ok := value.(*Grader)
		if !ok {
			return true
		}
		g.Template = slices.ContainsFunc(slices.Concat(g.patterns(), g.keywords()), tasks.Placeholder.MatchString)
		if slices.Contains(g.Columns(), "") {
			l.Add(at.Key, "{{}} names no column: write its name between the braces, or %s", literalBraces)
			g.Template = false
		}
		for _, pattern := range g.patterns() {
			if tasks.Placeholder.MatchString(pattern) && !tasks.CanFillPattern(pattern) {
				l.Add(at.Key, `in %q, a {{column}} cannot stand within [ ], within \Q \E or after a backslash: move it out`,
					fault.Brief(pattern))
			}
		}
		return false
	})
}

const literalBraces = `write {{"{{"}} to match two braces`

// refuseColumnsWithoutRows reports each grader that names a column for a task that is not a row. Call it before addListedTasks.
func (l *loader) refuseColumnsWithoutRows(p *Protocol) {
	refuse := func(key string, graders Named[Grader], why string) {
		for name, g := range graders.All() {
			if columns := g.Columns(); len(columns) > 0 {
				l.Add(key+"."+name, "{{%s}} stands for a cell of task_list.file, and %s, or %s",
					fault.Brief(columns[0]), why, literalBraces)
			}
		}
	}
	if len(p.Tasks) > 0 {
		refuse("grade", p.Grade, "the task "+p.Tasks[0].Name+" is no row of one: make it a row")
	} else if p.TaskList != nil && p.TaskList.Harbor != "" {
		refuse("grade", p.Grade, "a Harbor task is no row of one: remove it")
	}
	for name, task := range p.Tasks.All() {
		refuse("tasks."+name+".grade", task.Grade, "this task is no row of one: write the text itself")
	}
}

// refuseColumnsInSchemas reports a grader's schema that names a column of the list, as if that were filled in.
func (l *loader) refuseColumnsInSchemas(graders Named[Grader], rows []tasks.Task) {
	for name, g := range graders.All() {
		if g.Schema == nil || g.Schema.from == nil {
			continue
		}
		key := "grade." + name + ".schema"
		schema, _, _ := l.readText(g.Schema.from, key) // A file that cannot be read is reported when the inputs are hashed.
		for _, column := range tasks.Columns(string(schema)) {
			if slices.ContainsFunc(rows, func(row tasks.Task) bool { return row.Cells[column] != "" }) {
				l.Add(key, "{{%s}} is not filled in within a schema: test the cell with match or keywords, or in an evaluator",
					fault.Brief(column))
				break
			}
		}
	}
}

// refuseColumnsInChecks reports a check of the top level that names a column, as if that were filled in.
// A command can hold such braces for a reason of its own, so there it is only a warning.
func (l *loader) refuseColumnsInChecks(checks Named[Check], rows []listedTask) {
	const remedy = "{{%s}} is not filled in here: move it to task_list.checks.%s.%s"
	for name, check := range checks.All() {
		if columns := tasks.Columns(check.MustPass...); len(columns) > 0 {
			l.Add("checks."+name+".must_pass", remedy, fault.Brief(columns[0]), name, "must_pass")
		}
		for _, part := range []Item[[]string]{{"args", check.Command}, {"env", slices.Collect(maps.Values(check.Env))}} {
			for _, column := range tasks.Columns(part.Value...) {
				if len(rows) > 0 && rows[0].cells[column] != "" {
					l.Warn("checks."+name, remedy, column, name, part.Name)
				}
			}
		}
	}
}
