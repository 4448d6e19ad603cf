package protocol

import (
	"cmp"
	_ "embed"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/belljar/belljar/protocol/network"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// Version is the version of the protocol's format.
const Version = 1

// Protocol defines an experiment. After Load its defaults are filled in; inside a Lock its inputs are hashes.
type Protocol struct {
	// Version is the format's version, 1.
	Version int `json:"version" key:"required"`
	// Name names the study.
	Name string `json:"name" key:"required"`
	// Notes are printed in every report.
	Notes []string `json:"notes,omitempty" guess:"description"`
	// ReviewedCommit is a Git revision that every input must equal.
	ReviewedCommit string `json:"reviewed_commit,omitempty"` // A lock has the commit's full id.

	// Image says what the container holds. Its base is one of `debian`, `from`, `archive` and `dockerfile`.
	Image Image `json:"image"`
	// Client is the program that the subject runs in.
	Client Client `json:"client" guess:"agent"`
	// Model is the model that the client talks to.
	Model *Model `json:"model,omitempty"`
	// Corpus is a read-only folder at `/corpus`.
	Corpus *Corpus `json:"corpus,omitempty" key:"aside"`

	// Preamble is added to every arm's system prompt.
	Preamble *Text `json:"preamble,omitempty" guess:"system,system_prompt,append_system_prompt"`
	// Env sets the subject's environment variables. None comes from the host.
	Env map[string]string `json:"env,omitempty" guess:"environment"`
	// PublicEnv names the variables whose values a public export may show.
	PublicEnv []string `json:"public_env,omitempty"`
	// Files are copied into the workspace, `/work`.
	Files *Tree `json:"files,omitempty"`
	// GitHistory is the default of each task's `git_history`.
	GitHistory GitHistory `json:"git_history,omitempty" enum:"earlier,all"`
	// Answer names the workspace file that holds the answer. Default: the final message.
	Answer string `json:"answer,omitempty"`
	// Schema is a JSON Schema that the answer must meet.
	Schema *Text `json:"schema,omitempty"`
	Treatments

	// Arms are the conditions that the study compares. Default: one, named `baseline`.
	Arms Named[Arm] `json:"arms" guess:"variants,conditions,treatments"`
	// Tasks are what subjects are asked to do.
	Tasks Named[Task] `json:"tasks"`
	// TaskList reads more tasks from a file or a Harbor data set.
	TaskList *TaskList `json:"task_list,omitempty" key:"aside" guess:"dataset"` // Load adds its tasks to Tasks and clears it.
	// LeftOut holds the tasks of the list that cannot run.
	LeftOut Named[LeftOut] `json:"left_out,omitempty" key:"locked"`
	// Repetitions counts the trials for each task and arm. Default: `1`.
	Repetitions int `json:"repetitions" min:"1" guess:"epochs,trials,runs,repeats,attempts,n"`
	// Order is the order in which trials start. Default: `interleaved`.
	Order Order `json:"order" enum:"interleaved,rotated,random"`
	// Seed seeds the random order and the statistics. Default: derived from the inputs.
	Seed *int64 `json:"seed,omitempty"`
	// Stages divide the trials into parts that run one after another.
	Stages []Stage `json:"stages,omitempty" key:"aside"`

	// Caps limit one trial, with all of its sessions. A cap of 0 allows nothing.
	Caps Caps `json:"caps"`
	// Resources limit each container.
	Resources Resources `json:"resources"`
	// Budget limits all paid runs together. A paid model needs one.
	Budget *Budget `json:"budget,omitempty"`
	// Network lets containers download from some hosts, written as `HOST`, `HOST:PORT` or `*.DOMAIN`.
	Network *network.Config `json:"network,omitempty" key:"aside"`

	// Checks are programs that judge the workspace.
	Checks Named[Check] `json:"checks,omitempty"`
	Workflow
	// Artifacts are workspace paths to keep after each session.
	Artifacts []string `json:"artifacts,omitempty"`

	// Audit says what counts as contamination. A path covers everything below it, may hold wildcards, and is relative to `/work`.
	Audit Audit `json:"audit"`
	// Grade defines graders. A grader scores an answer 1 if all of its conditions hold, and otherwise 0. Regular expressions use RE2's
	// syntax.
	Grade Named[Grader] `json:"grade,omitempty" guess:"graders,grader,scorers"`
	// Scoring sets up marking by people or models who cannot see the arm.
	Scoring *Scoring `json:"scoring,omitempty" key:"aside"`
	// Decision is the rule that turns scores into an outcome.
	Decision *Decision `json:"decision,omitempty" key:"aside"`

	loader *loader // nil in a lock that was parsed
}

// Arm is one condition of the experiment. What it leaves out comes from the top level.
type Arm struct {
	// Append is added to the system prompt, after `preamble`.
	Append *Text `json:"append,omitempty" guess:"system,system_prompt,append_system_prompt,arms.preamble"`
	// Files are copied over the task's files.
	Files *Tree `json:"files,omitempty"`
	// Env overrides the task's variables.
	Env map[string]string `json:"env,omitempty" guess:"environment"`
	// Prompt replaces each task's prompt, which it can include as `{{prompt}}`.
	Prompt *Text `json:"prompt,omitempty"`
	// Remove lists paths to delete from the workspace.
	Remove []string `json:"remove,omitempty" key:"one"` // The arm's own Files come after that.
	// Caps overrides the top level, key by key.
	Caps *Caps `json:"caps,omitempty"` // Load fills in the rest.
	// OwnWall says that the file gives the arm a wall cap, which then replaces a Harbor task's time limit.
	OwnWall bool `json:"own_wall,omitempty" key:"locked"`
	// Command is short for a client of kind `command`.
	Command []string `json:"command,omitempty"` // Load moves it into Client.
	// Image replaces the task's image.
	Image *Image `json:"image,omitempty"`
	// Client and Model override the top level, key by key. Another kind, provider or model name does not inherit the keys that depend on
	// it, such as `tools` or `price`.
	//
	// Load fills in what they leave out: see dependentKeys.
	Client *Client `json:"client,omitempty" guess:"agent"`
	Model  *Model  `json:"model,omitempty"`
	Treatments
	Workflow
	// Canaries are private strings that no other arm may see.
	Canaries []Secret `json:"canaries,omitempty"`
	// Solution runs each Harbor task's solution instead of a subject.
	Solution bool `json:"solution,omitempty"`
}

// Task is one thing that subjects are asked to do.
type Task struct {
	// Prompt is the user's message to the subject. It is required unless Harbor or the arm gives one.
	Prompt *Text `json:"prompt,omitempty" guess:"prompt,user_prompt,question,tasks.input,tasks.text,tasks.instruction"`
	// Context is packed JSON that follows the prompt.
	Context *Context `json:"context,omitempty" key:"aside"`
	// Files are copied over the top level's files.
	Files *Tree `json:"files,omitempty"`
	// Image and Schema replace the top level's.
	Image  *Image `json:"image,omitempty"`
	Schema *Text  `json:"schema,omitempty"`
	// Oracle is the private right answer.
	Oracle *Text `json:"oracle,omitempty" key:"private" guess:"expected,target,tasks.answer"`
	// Rubric lists private criteria for scorers.
	Rubric *Text `json:"rubric,omitempty" key:"private"`
	// Solution is private work that solves the task. A folder alone means `files`.
	Solution *Solution `json:"solution,omitempty" key:"private,aside"`
	// Skills and MCP add to the top level's.
	Skills []NamedTree      `json:"skills,omitzero" key:"one"`
	MCP    Named[MCPServer] `json:"mcp,omitzero" key:"aside"`
	// Replies are further user messages, each sent when the subject has finished.
	//
	// They come before any gate, share the trial's caps, and stop at a session that fails. A command is started again with all messages so
	// far.
	Replies []Text `json:"replies,omitempty" key:"one"`
	// Controls tries the task's checks without a subject, before any trial. Default: `true`.
	Controls *bool `json:"controls,omitempty"`
	// Env overrides the top level's variables.
	Env map[string]string `json:"env,omitempty" guess:"environment"`
	// Checks extend the top-level checks of the same names.
	Checks Named[TaskCheck] `json:"checks,omitempty"`
	// GitHistory gives subjects Git's history up to the task's commit (`earlier`), or with later commits too (`all`).
	GitHistory GitHistory `json:"git_history,omitempty" enum:"earlier,all"`
	// MayChange adds to `audit.may_change`.
	MayChange []string `json:"may_change,omitempty" key:"one"`
	// Tags group tasks in the report.
	Tags []string `json:"tags,omitempty" key:"one"`
	// Sources are corpus files that scorers get with the oracle.
	Sources []string `json:"sources,omitempty"` // A run keeps them: see Lock.CorpusFile.
	// Grade adds graders for this task.
	Grade Named[Grader] `json:"grade,omitempty"`
	// Harbor is the folder of a Harbor task.
	Harbor *Harbor `json:"harbor,omitempty"`
	// Cells holds, by column, the cells of the task's row that its graders use.
	Cells Named[Text] `json:"cells,omitempty" key:"private,locked"`
	// Offline declares that a Harbor task needs no network.
	Offline bool `json:"offline,omitempty"`
	// KeepProcesses leaves the subject's processes running for Harbor's tests. Default: `true`.
	KeepProcesses *bool `json:"keep_processes,omitempty"`
}

// GitHistory says how much of a repository's history a subject gets. With no value, that is
// the earlier history of a repository that is among the files or in the image, and none for files from a commit.
type GitHistory string

const (
	earlierHistory GitHistory = "earlier"
	wholeHistory   GitHistory = "all"
)

func (p *Protocol) historyOf(task *Task) GitHistory { return cmp.Or(task.GitHistory, p.GitHistory) }

// Context is a packed JSON context, which follows the task's prompt.
type Context struct {
	// Packed is what `belljar pack` wrote.
	Packed Text `json:"packed" key:"required"`
	// SourceSHA256 is the hash that it printed.
	SourceSHA256 string `json:"source_sha256" key:"required"`
}

// Order is the order of dispatch.
type Order string

// The orders.
const (
	Interleaved Order = "interleaved"
	Rotated     Order = "rotated"
	Random      Order = "random"
)

// Stage is a part of the plan. A trial belongs to the first stage that picks it.
// Each stage after the first is held until When holds or, with no When, until a person releases it.
type Stage struct {
	// Name names the stage.
	Name string `json:"name" key:"required"`
	// Tasks and Arms choose its trials. Default: all.
	Tasks []string `json:"tasks,omitempty"`
	Arms  []string `json:"arms,omitempty"`
	// Repetitions is its last repetition. Default: all.
	Repetitions int `json:"repetitions,omitempty" min:"1"`
	// When is the condition that starts it. Default: a person decides.
	When string `json:"when,omitempty"`
}

// Solution is work that solves a task. The controls run the task's checks on it, and no subject sees it.
// In the file, a folder alone is short for {files: FOLDER}.
type Solution struct {
	// Files are copied over the workspace.
	Files *Tree `json:"files,omitempty"`
	// Command then runs as a subject would.
	Command []string `json:"command,omitempty"` // It is for work that is not in files, such as that on a sidecar.
	// Patch is a diff of the task's files.
	Patch *Patch `json:"patch,omitempty"` // It is applied before Files are copied.
	// Answer is the solution's answer.
	Answer *Text `json:"answer,omitempty"` // It stands for the final message, or for the protocol's answer file.
}

// hasControls says whether the task's checks are proved before its trials run.
func (t *Task) hasControls() bool { return t.Controls == nil || *t.Controls }

// RegisterAuditRules gives the values of audit.forbid and audit.allow. Package audit calls it when the program starts.
func RegisterAuditRules(forbiddable, onByDefault []string) {
	yamlfile.RegisterEnum("@forbiddable-rules", func() []string { return forbiddable })
	yamlfile.RegisterEnum("@default-rules", func() []string { return onByDefault })
}

// Audit configures the rules that judge contamination.
type Audit struct {
	// Forbid switches further rules on.
	Forbid []string `json:"forbid,omitempty" enum:"@forbiddable-rules"`
	// Allow switches default rules off.
	Allow []string `json:"allow,omitempty" enum:"@default-rules"`
	// ForbidPaths lists paths that subjects must not reach.
	ForbidPaths []string `json:"forbid_paths,omitempty"`
	// Canaries are private strings that no trial may see.
	Canaries []Secret `json:"canaries,omitempty"`
	// Intended lists paths and keys where subjects may see an oracle or `.git`.
	Intended []string `json:"intended,omitempty"`
	// Protect lists paths that must not change.
	Protect []string `json:"protect,omitempty" key:"one"`
	// MayChange lists tests and test settings that subjects may edit.
	MayChange []string `json:"may_change,omitempty" key:"one"`
	// Ports are loopback ports that subjects may use.
	Ports []int `json:"ports,omitempty" min:"1" max:"65535"`
	// Read and Write list the only paths that may be read and written. Default: all.
	//
	// Nil allows all, and empty allows none.
	Read  []string `json:"read,omitzero"`
	Write []string `json:"write,omitzero"`
	// Patterns extend a rule or define a new one.
	Patterns Named[Pattern] `json:"patterns,omitempty" key:"aside"`
}

// Pattern extends a rule, or makes a new one.
type Pattern struct {
	// Commands and Paths match command lines and files.
	Commands []string `json:"commands,omitempty" key:"regexp"`
	Paths    []string `json:"paths,omitempty"`
	// Count only counts matches, and changes no verdict.
	Count bool `json:"count,omitempty"`
}

// PrivateEnv gives the values, by name, of every variable that the protocol sets anywhere and does not list under public_env.
func (p *Protocol) PrivateEnv() map[string][]string {
	private := map[string][]string{}
	yamlfile.Walk(p, func(_ yamlfile.Place, part any) bool {
		for field, member := range reflect.ValueOf(part).Elem().Fields() {
			if !field.IsExported() || !strings.HasSuffix(field.Name, "Env") {
				continue
			}
			env, _ := member.Interface().(map[string]string) // KeyEnv and PublicEnv hold names, and give nil.
			for name, value := range env {
				private[name] = append(private[name], value)
			}
		}
		return true
	})
	maps.DeleteFunc(private, func(name string, _ []string) bool { return slices.Contains(p.PublicEnv, name) })
	return private
}

// JSONSchema describes the protocol's file, for editors. It knows each key and the shape of its value,
// and none of the rules that join several keys.
//
//go:embed belljar.schema.json
var JSONSchema string
