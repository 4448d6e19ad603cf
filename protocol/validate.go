package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/tasks"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/protocol/yamlfile"
)

var (
	safeID        = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)
	debianPackage = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+(=[A-Za-z0-9.+:~-]+)?$`)
	hexSHA256     = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

const idRule = "use up to 100 letters, digits, dots, - and _, starting with a letter or digit"

// validate checks the rules that join several keys, and puts paths into one spelling.
func (l *loader) validate(p *Protocol) {
	if p.Version != Version {
		l.Add("version", "is %d: write `version: %d`", p.Version, Version)
	}
	if !safeID.MatchString(p.Name) {
		l.Add("name", "%q cannot be a name: %s", fault.Brief(p.Name), idRule)
	}
	if len(p.Tasks) == 0 && l.Intact("task_list") {
		l.Add("tasks", "there is none: add one, such as `tasks: {first: {prompt: task.md}}`")
	}
	if p.Answer != "" {
		l.normalizeWorkspacePath("answer", &p.Answer, false)
	}
	for i := range p.Artifacts {
		l.normalizeWorkspacePath(fmt.Sprint("artifacts.", i), &p.Artifacts[i], true)
	}
	l.RequireVariableNames("env", p.Env)
	l.validateSchema("schema", p.Schema)
	if p.Network != nil {
		p.Network.Validate(l.Report, p.ModelURLs())
	}
	checks, used, reportedNoScore := p.Checks.Names(), map[string]bool{}, map[string]bool{}
	useCheck := func(key, name string) {
		used[name] = true
		l.RequireDefined(key, name, "checks", checks)
	}
	yamlfile.Walk(p, func(at yamlfile.Place, value any) bool {
		switch v := value.(type) {
		case *Image:
			l.validateImage(at.Key, v)
		case *Client:
			l.validateClient(at.Key, v)
		case *Model:
			l.validateModel(at.Key, v, p)
		case *Arm:
			l.validateArm(at.Key, v, p)
		case *Task:
			l.validateTask(at.Key, v, p)
			brought := v.treatments()
			l.validateTreatments(at.Key, &brought)
			v.Skills = brought.Skills
		case *Treatments:
			l.validateTreatments(at.Key, v)
		case *Workflow:
			l.validateWorkflow(at.Key, v, p, useCheck)
		case *Check:
			l.RequireVariableNames(at.Key+".env", v.Env)
			l.validateReport(at.Key, v)
			if v.Private && v.Files == nil && !slices.ContainsFunc(p.Tasks, func(t Item[Task]) bool { return len(t.Value.Checks) > 0 }) {
				l.Warn(at.Key+".private", "hides only the check's files, and it has none: its command is in the lock")
			}
		case *Audit:
			for _, list := range []Item[[]string]{
				{"forbid_paths", v.ForbidPaths}, {"read", v.Read}, {"write", v.Write}, {"protect", v.Protect}, {"may_change", v.MayChange},
			} {
				l.validateAuditPaths(fault.Key(at.Key, list.Name), list.Value)
			}
		case *Pattern:
			l.validateAuditPaths(at.Key+".paths", v.Paths)
			if len(v.Commands)+len(v.Paths) == 0 {
				l.Add(at.Key, "matches nothing: give commands or paths")
			}
		case *Grader:
			l.validateSchema(at.Key+".schema", v.Schema)
			if v.Check != "" && (v.Check != HarborTests || l.Lines[at.Key+".check"] > 0) {
				useCheck(at.Key+".check", v.Check)
			}
			if check := p.Checks.Get(v.Check); check != nil && check.Score == "" && !reportedNoScore[v.Check] {
				reportedNoScore[v.Check] = true
				l.Add("checks."+v.Check+".score", "is missing, and a grader uses this check: %s", ScoreRemedy)
			}
		}
		return true
	})
	for _, name := range checks {
		if !used[name] {
			l.Warn("checks."+name, "never runs: name it under contract, gate or grade")
		}
	}
	l.validateSubjects(p)
	l.validateFilesFit(p)
	l.validateSources(p)
	l.validatePlan(p)
}

// normalizeWorkspacePath makes a path relative to the workspace, and refuses one that leaves it.
func (l *loader) normalizeWorkspacePath(key string, name *string, mayBeFolder bool) {
	clean := path.Clean(*name)
	if clean == incontainer.Workspace || strings.HasPrefix(clean, incontainer.Workspace+"/") {
		clean = path.Clean("." + clean[len(incontainer.Workspace):])
	}
	if *name == "" || path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../") || clean == "." && !mayBeFolder {
		l.Add(key, "%q is not within the workspace: give a path under /work, such as out/result.md", fault.Brief(*name))
	}
	*name = clean
}

// reservedDirs are the folders of a container that belljar or the kernel fills.
var reservedDirs = []string{incontainer.Belljar, incontainer.Corpus, "/dev", "/proc", "/sys"}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || root == "/" || strings.HasPrefix(name, root+"/") })
}

// validateAuditPaths refuses what would quietly match nothing, and so let a trial pass as clean.
func (l *loader) validateAuditPaths(key string, paths []string) {
	for i, name := range paths {
		if _, err := path.Match(name, ""); err != nil || name == "" || strings.ContainsAny(name[:1], "~$") || strings.Contains(name, "**") {
			l.Add(fmt.Sprint(key, ".", i),
				"%q is not a path in the container: write it out, with * ? and [] within one name only; it covers all below it",
				fault.Brief(name))
		}
	}
}

func (l *loader) validateSchema(key string, schema *Text) {
	if schema == nil || !l.Intact(key) {
		return
	}
	text, err := schema.Read(l.source)
	if err != nil {
		return
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err == nil {
		compiler := jsonschema.NewCompiler()
		compiler.UseLoader(jsonschema.SchemeURLLoader{}) // a schema is frozen, so it can refer to nothing outside itself
		if err = compiler.AddResource("urn:schema", document); err == nil {
			_, err = compiler.Compile("urn:schema")
		}
	}
	if err != nil {
		l.Add(key, "is not a JSON Schema (%.400s): give one, in JSON, that refers to no other file",
			strings.Join(strings.Fields(err.Error()), " "))
	}
}

func (l *loader) validateImage(key string, image *Image) {
	var sources []string
	for name, given := range map[string]bool{
		"debian": image.Debian != nil, "from": image.From != "", "archive": image.Archive != nil, "dockerfile": image.Dockerfile != nil,
	} {
		if given {
			sources = append(sources, name)
		}
	}
	slices.Sort(sources)
	if len(sources) > 1 {
		l.Faults = append(l.Faults, l.Locate(key, "has several sources (%s): keep one", strings.Join(sources, ", ")))
	}
	for i, name := range image.Debian {
		if !debianPackage.MatchString(name) {
			l.Add(fmt.Sprint(key, ".debian.", i), "%q is not a Debian package's name: list one to an item, in lower case",
				fault.Brief(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(image.Files)) {
		clean := path.Clean(name)
		switch inner := key + ".files." + fault.Brief(name); {
		case !path.IsAbs(name) || clean == "/":
			l.Add(inner, "is not a place in the image: give an absolute path, such as /opt/tool")
		case within(clean, reservedDirs...) || within(clean, incontainer.Workspace, "/tmp", incontainer.Home):
			l.Add(inner, "is in a folder that belljar fills: use another place, or files for /work and corpus for /corpus")
		case clean != name && image.Files[clean] != nil:
			l.Add(inner, "is the same place as %s: keep one", clean)
		case clean != name:
			image.Files[clean] = image.Files[name]
			delete(image.Files, name)
		}
	}
	if python := image.Python; python != nil && python.Requirements == nil && python.Wheels == nil {
		l.Add(key+".python", "is empty: give requirements or wheels")
	}
	for i, name := range image.Deny {
		if slices.Contains(image.Require, name) {
			l.Add(fmt.Sprint(key, ".deny.", i), "%s is required too: take it off one list", name)
		}
	}
}

const maxTagLength = 200

func (l *loader) validateReport(key string, check *Check) {
	switch {
	case check.Score != ScoreByJUnit:
		if (check.Report != "" || len(check.MustPass) > 0) && l.Intact(key+".score") {
			l.Add(key, "report and must_pass are for a JUnit report: write `score: junit`")
		}
	case check.Report == "":
		l.Add(key+".report", "is missing: give the path of the JUnit file that the check writes, such as /tmp/report.xml")
	case strings.ContainsAny(check.Report, "*?$~") || tasks.Placeholder.MatchString(check.Report):
		l.Add(key+".report", "is taken as it is written: name one file, or a folder whose .xml files are the reports")
	case !path.IsAbs(check.Report):
		l.normalizeWorkspacePath(key+".report", &check.Report, false)
	case within(path.Clean(check.Report), reservedDirs...) || within(path.Clean(check.Report), incontainer.Check):
		l.Add(key+".report", "is in a folder that a check cannot write: use a path such as /tmp/report.xml")
	}
}

func (l *loader) validateArm(key string, arm *Arm, p *Protocol) {
	l.RequireVariableNames(key+".env", arm.Env)
	for i := range arm.Remove {
		l.normalizeWorkspacePath(fmt.Sprint(key, ".remove.", i), &arm.Remove[i], false)
	}
	if arm.Prompt == nil || arm.Prompt.SHA256 == "" || l.wrapsPrompt(arm) {
		return
	}
	prompts := map[string]bool{}
	for _, task := range p.Tasks.All() {
		prompts[cmp.Or(task.Prompt, &Text{}).SHA256] = true
	}
	if l.isBlank(arm.Prompt) {
		l.Add(key+".prompt", "is empty: write the arm's prompt, or remove the key")
	} else if len(prompts) > 1 {
		l.Add(key+".prompt", "would replace the tasks' different prompts with one: write {{prompt}} where each task's own belongs")
	}
}

func (l *loader) wrapsPrompt(arm *Arm) bool {
	return promptPlaceholder.Match(l.source.Memory[arm.Prompt.SHA256])
}

// isBlank says whether a text was read, and holds only white space.
func (l *loader) isBlank(text *Text) bool {
	return text != nil && text.SHA256 != "" && len(bytes.TrimSpace(l.source.Memory[text.SHA256])) == 0
}

func (l *loader) validateTask(key string, task *Task, p *Protocol) {
	for i := range task.Replies {
		if l.isBlank(&task.Replies[i]) {
			l.Add(fmt.Sprint(key, ".replies.", i), "is empty: write the user's message, or remove it")
		}
	}
	needed := slices.ContainsFunc(p.Arms, func(arm Item[Arm]) bool { return arm.Value.Prompt == nil || l.wrapsPrompt(&arm.Value) })
	if task.Prompt == nil && needed && task.Harbor == nil && l.Intact(key+".harbor") {
		l.Add(key+".prompt", "is missing: give a file's path, or {text: …}")
	} else if l.isBlank(task.Prompt) {
		l.Warn(key+".prompt", "is empty")
	}
	if (task.Offline || task.KeepProcesses != nil) && task.Harbor == nil {
		l.Add(key, "offline and keep_processes are for Harbor tasks: remove them")
	}
	if task.Solution != nil && task.Harbor != nil {
		l.Add(key+".solution", "a Harbor task's solution is its solution/solve.sh: remove this key")
	}
	for _, arm := range p.Arms.All() {
		if task.Harbor == nil {
			break
		}
		s := p.setup(task, arm)
		if s.Gate != nil || s.Review != nil || len(s.Contract) > 0 ||
			slices.ContainsFunc(s.Grade, func(g Item[Grader]) bool { return g.Value.Check != "" && g.Value.Check != HarborTests }) {
			l.Add(key+".harbor", "a Harbor task's work is its whole container, of which a check or reviewer cannot get a copy: "+
				"remove gate, contract, review and graders with a check")
			break
		}
	}
	l.validateSchema(key+".schema", task.Schema)
	l.validateAuditPaths(key+".may_change", task.MayChange)
	l.RequireVariableNames(key+".env", task.Env)
	for i, tag := range task.Tags {
		if task.Tags[i] = strings.Join(strings.Fields(tag), " "); task.Tags[i] == "" || len(tag) > maxTagLength {
			l.Add(fmt.Sprint(key, ".tags.", i), "%q cannot be a tag: use 1 to %d bytes", fault.Brief(tag), maxTagLength)
		}
	}
	slices.Sort(task.Tags)
	task.Tags = slices.Compact(task.Tags)
	for name, own := range task.Checks.All() {
		inner := key + ".checks." + name
		l.RequireDefined(inner, name, "checks", p.Checks.Names())
		l.RequireVariableNames(inner+".env", own.Env)
		if check := p.Checks.Get(name); check != nil && check.Score != ScoreByJUnit && len(own.MustPass) > 0 {
			l.Add(inner+".must_pass", "names tests of a report: give the check `score: junit` and its report")
		} else if check != nil && own.MustPass != nil && len(own.MustPass)+len(check.MustPass) == 0 {
			l.Add(inner+".must_pass", "names no test, so any test that passes would do: name one, or leave the task out")
		}
	}
	if context := task.Context; context != nil {
		context.SourceSHA256 = strings.ToLower(context.SourceSHA256)
		if !hexSHA256.MatchString(context.SourceSHA256) {
			l.Add(key+".context.source_sha256", "is not a SHA-256: give the 64 hexadecimal digits that `belljar pack` printed")
		}
	}
	for name := range task.Grade.All() {
		if p.Grade.Get(name) != nil {
			l.Add(key+".grade."+name, "the top level has a grader of this name: rename one, or give it to each task instead")
		}
	}
}

func (l *loader) validateWorkflow(key string, w *Workflow, p *Protocol, useCheck func(key, name string)) {
	for i, name := range w.Contract {
		useCheck(fault.Key(key, fmt.Sprint("contract.", i)), name)
	}
	if w.Gate != nil {
		useCheck(fault.Key(key, "gate.check"), w.Gate.Check)
	}
	if review := w.Review; review != nil {
		l.normalizeWorkspacePath(fault.Key(key, "review.output"), &review.Output, false)
		if review.Caps.Words != nil {
			l.Add(fault.Key(key, "review.caps.words"), "a reviewer gives no answer whose words could be counted: remove it")
		}
		if own := review.Caps; own.Turns == nil && own.USD == nil && !l.Has(fault.Key(key, "review.caps.wall")) &&
			(l.Has("caps.wall") || p.Caps.Turns != nil || p.Caps.USD != nil) {
			l.Warn(fault.Key(key, "review.caps"),
				"the subject's caps do not bind the reviewer, which has an hour: give it turns, wall or usd")
		}
		for i := range review.Paths {
			l.normalizeWorkspacePath(fault.Key(key, fmt.Sprint("review.paths.", i)), &review.Paths[i], true)
		}
	}
	for name, service := range w.Services.All() {
		inner := fault.Key(key, "services."+name)
		l.RequireVariableNames(inner+".env", service.Env)
		switch {
		case !l.Intact(inner):
		case service.Image != nil && strings.EqualFold(name, "localhost"):
			l.Add(inner, "every container has this name for itself: choose another")
		case service.Image != nil && service.Workdir != "" && !path.IsAbs(service.Workdir):
			l.Add(inner+".workdir", "is not absolute: start it with /")
		case len(service.Command)+len(service.Entrypoint) == 0 && (service.Image == nil || service.Image.isDebian()):
			l.Add(inner+".command", "is missing: give the program that is to run, such as [python3, web.py]")
		case service.Image == nil && (service.Entrypoint != nil || service.User != "" || service.Workdir != ""):
			l.Add(inner, "entrypoint, user and workdir are for a service with an image of its own: add one, or remove them")
		}
		if ready := service.Ready; ready != nil && (ready.Port == 0) == (len(ready.Command) == 0) {
			l.Add(inner+".ready", "needs either port or command: give one")
		}
	}
	for i, dir := range w.Persist {
		inner := fault.Key(key, fmt.Sprint("persist.", i))
		dir = path.Clean(dir)
		w.Persist[i] = dir
		if !path.IsAbs(dir) || dir == "/" || within(dir, reservedDirs...) {
			l.Add(inner, "%q cannot persist: give an absolute folder of its own, such as /state", fault.Brief(dir))
		} else if dir == incontainer.Workspace || p.Answer != "" && within(incontainer.Workspace+"/"+p.Answer, dir) {
			l.Add(inner,
				"%s would hand a trial the files or the answer of the one before: give a folder that holds only state, such as /work/data",
				dir)
		} else if slices.ContainsFunc(w.Persist[:i], func(other string) bool { return within(dir, other) || within(other, dir) }) {
			l.Add(inner, "%s overlaps an earlier folder: keep the outer one", dir)
		}
	}
}

// validateFilesFit refuses a folder that is larger than the workspace.
func (l *loader) validateFilesFit(p *Protocol) {
	room := cmp.Or(p.Resources.Workspace, defaultResources.Workspace)
	fit := func(key string, tree *Tree) {
		if tree != nil && units.Size(tree.Bytes) > room && l.Intact("resources") {
			l.Add(key, "holds %d bytes, and the workspace %v: raise resources.workspace, or make it the corpus", tree.Bytes, room)
		}
	}
	fit("files", p.Files)
	for name, arm := range p.Arms.All() {
		fit("arms."+name+".files", arm.Files)
	}
	for name, task := range p.Tasks.All() {
		if task.Harbor == nil {
			fit("tasks."+name+".files", task.Files)
		}
	}
}

// validateSources checks that the corpus holds the files that it requires and that the tasks cite.
func (l *loader) validateSources(p *Protocol) {
	var entries []Entry
	listed := false
	requireInCorpus := func(key string, name *string, folder bool) {
		*name = path.Clean(strings.TrimPrefix(*name, incontainer.Corpus+"/"))
		if p.Corpus == nil {
			l.Add(key, "there is no corpus to hold %s: add one", fault.Brief(*name))
			return
		}
		if !listed {
			entries, _ = p.Corpus.Tree.Entries(l.source) // a corpus that was not read has its own fault
			listed = true
		}
		i, found := FindEntry(entries, *name)
		firstBelow, _ := FindEntry(entries, *name+"/")
		if len(entries) == 0 || found && (folder || entries[i].SHA256 != "") ||
			folder && firstBelow < len(entries) && strings.HasPrefix(entries[firstBelow].Path, *name+"/") {
			return
		}
		var near []string
		for _, entry := range entries[max(0, i-20):min(len(entries), i+20)] {
			near = append(near, entry.Path)
		}
		remedy := "add it, or check include and exclude"
		if meant := fault.Closest(*name, near); meant != "" && meant != *name {
			remedy += ", or correct it; the nearest is " + meant
		}
		l.Add(key, "the corpus has no file %s: %s", fault.Brief(*name), remedy)
	}
	for i := range cmp.Or(p.Corpus, &Corpus{}).Require {
		requireInCorpus(fmt.Sprint("corpus.require.", i), &p.Corpus.Require[i], true)
	}
	for name, task := range p.Tasks.All() {
		for i := range task.Sources {
			if l.Intact("corpus") {
				requireInCorpus(fmt.Sprint("tasks.", name, ".sources.", i), &task.Sources[i], false)
			}
		}
	}
}
