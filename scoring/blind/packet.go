package blind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// buildFolder builds the packets that have a wanted item. Apart from its id, answer, work and notes,
// a packet depends only on its task.
func (s *markedRun) buildFolder(wanted func(packet, item string) bool) (*Folder, error) {
	folder := &Folder{Version: 1, postHoc: s.postHoc != nil}
	if len(s.Show)+len(s.scales) > 0 {
		folder.Version = folderVersion
	}
	if s.postHoc != nil {
		folder.Instructions = s.postHoc.Instructions
	} else if scoring := s.lock.Protocol.Scoring; scoring != nil {
		var err error
		if folder.Instructions, err = scoring.Instructions.Content(s.run); err != nil {
			return nil, err
		}
	}
	keys, items := s.keysByPacket(), map[string][]Item{}
	for _, key := range s.Keys {
		name := s.taskOf(key)
		if name == "" {
			return nil, fmt.Errorf("packet %s is of a trial that the run does not plan: `belljar verify` says what is wrong", key.Packet)
		}
		task := s.frozenTask(name)
		if items[name] == nil {
			criteria, err := readRubric(task.Rubric, s.run)
			if err != nil {
				return nil, fmt.Errorf("the rubric of %s: %w", name, err)
			}
			if s.postHoc != nil {
				criteria = s.postHoc.criteriaOf(name)
			}
			items[name] = s.listItems(criteria)
		}
		packet := Packet{ID: key.Packet, Sources: task.Sources, Work: s.Show}
		packet.Items = slices.DeleteFunc(slices.Clone(items[name]), func(i Item) bool { return !wanted(key.Packet, i.Name) })
		if len(packet.Items) > 0 {
			folder.Packets = append(folder.Packets, packet)
		}
	}
	shared := map[string][]byte{}
	folder.read = func(packet, name string) ([]byte, error) {
		if part := strings.TrimSuffix(name, ".txt"); name == AnswerFile || slices.Contains(s.Show, part) {
			trace, err := s.blindedTrace(keys[packet])
			if err != nil {
				return nil, err
			}
			text := answerOf(trace)
			if name != AnswerFile {
				text, err = s.workFile(trace, part)
			}
			return []byte(text), err
		}
		if name == NotesFile {
			return s.notes(keys[packet])
		}
		task := s.taskOf(keys[packet])
		if known, ok := shared[task+"/"+name]; ok {
			return known, nil
		}
		text, err := s.taskFile(task, name, items[task])
		if err == nil {
			shared[task+"/"+name] = text
		}
		return text, err
	}
	return folder, nil
}

func (s *markedRun) listItems(criteria protocol.Named[string]) (items []Item) {
	for criterion, text := range criteria.All() {
		for mark, question := range s.Questions.All() {
			item := Item{Name: itemName(criterion, mark), Criterion: strings.TrimSpace(*text), Question: strings.TrimSpace(*question)}
			if top := s.Top(mark); top > 1 {
				item.Scale, item.Question = top, fmt.Sprintf("%s (0 to %d)", item.Question, top)
			}
			items = append(items, item)
		}
	}
	for flag, question := range s.Flags.All() {
		items = append(items, Item{Name: itemName(flagGroup, flag), Question: strings.TrimSpace(*question)})
	}
	return items
}

// frozenTask returns a task as the lock has it. For imported traces it is empty.
func (s *markedRun) frozenTask(task string) *protocol.Task {
	return cmp.Or(s.lock.Protocol.Tasks.Get(task), &protocol.Task{})
}

func (s *markedRun) taskFile(name, file string, items []Item) ([]byte, error) {
	task := s.frozenTask(name)
	switch file {
	case TaskFile:
		if s.run.Started.Lock == nil {
			return s.sharedPrompt(name)
		}
		return s.taskText(task)
	case OracleFile:
		oracle, err := task.Oracle.Content(s.run)
		return []byte(oracle), err
	case rubricFile:
		return rubricText(items), nil
	}
	return s.lock.CorpusFile(s.run, strings.TrimPrefix(file, SourcesDir))
}

// taskText is a task's prompt, and those of the task's own small text files that the prompt names.
func (s *markedRun) taskText(task *protocol.Task) ([]byte, error) {
	prompt, err := task.Prompt.Content(s.run)
	for i := 0; i < len(task.Replies) && err == nil; i++ {
		var reply string
		reply, err = task.Replies[i].Content(s.run)
		prompt += "\n\nAfter the subject's answer, the user went on:\n\n" + reply
	}
	if err != nil || task.Files == nil {
		return []byte(prompt), err
	}
	entries, err := task.Files.Entries(s.run)
	statement := []byte(prompt)
	for _, entry := range entries {
		if err == nil && entry.SHA256 != "" && entry.Size <= maxTextFile && strings.Contains(prompt, entry.Path) {
			var text []byte
			text, err = entry.Input().Read(s.run)
			if utf8.Valid(text) {
				statement = fmt.Appendf(statement, "\n\n%s:\n\n%s", entry.Path, text)
			}
		}
	}
	return statement, err
}

// sharedPrompt returns the first prompt of a task's imported traces, or nothing if they differ, since it could then show the arm.
func (s *markedRun) sharedPrompt(task string) ([]byte, error) {
	var prompts []string
	for _, key := range s.Keys {
		if s.taskOf(key) != task {
			continue
		}
		trace, err := derive.Trace(s.run, key.Trial, key.Attempt)
		if err != nil {
			return nil, err
		}
		prompt := ""
		if i := slices.IndexFunc(trace.Steps, func(step traces.Step) bool { return step.Kind == traces.StepPrompt }); i >= 0 {
			prompt = trace.Steps[i].Text.String()
		}
		prompts = slices.Compact(append(prompts, prompt))
		if len(prompts) > 1 {
			return nil, nil
		}
	}
	return []byte(strings.Join(prompts, "")), nil
}

func rubricText(items []Item) []byte {
	var text []byte
	last := ""
	for _, item := range items {
		if group, _, _ := strings.Cut(item.Name, ":"); group != last {
			text = fmt.Appendf(text, "\n%s: %s\n", group, cmp.Or(item.Criterion, "these stand apart from the criteria."))
			last = group
		}
		text = fmt.Appendf(text, "  %s  %s\n", item.Name, item.Question)
	}
	return text[1:]
}

// notes returns the audit's notes on an answer's claims. They repeat only what the answer itself says, so they show no arm.
func (s *markedRun) notes(key Key) (notes []byte, err error) {
	trace, err := derive.Recorded(s.run, key.Trial, key.Attempt)
	if err != nil {
		return nil, err
	}
	if trace.AnswerCut {
		notes = []byte("the answer is too long for a packet, which holds its start\n")
	}
	for _, finding := range trace.Findings {
		if finding.Rule == "unseen-claim" {
			notes = append(notes, finding.Detail+"\n"...)
		}
	}
	return notes, nil
}
