package protocol

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/units"
)

// Workflow holds the checks, review and services around a subject's session. An arm's overrides the top level's, key by key.
type Workflow struct {
	// Contract names checks whose results are recorded and never shown to the subject.
	Contract []string `json:"contract,omitzero"`
	// Gate resumes the subject for as long as a check fails.
	Gate *Gate `json:"gate,omitempty"`
	// Review adds a reviewer, who can ask for one revision.
	Review *Review `json:"review,omitempty" key:"aside"`
	// Services are processes that run beside the subject.
	Services Named[Service] `json:"services,omitzero" key:"aside"`
	// Persist lists absolute folders that carry over to an arm's next trial.
	Persist []string `json:"persist,omitzero"`
}

// Where an evaluator's score comes from.
const (
	ScoreByExit   = "exit"
	ScoreByOutput = "output"
	ScoreByJUnit  = "junit"
)

// Check is a frozen program that runs in a fresh container over a copy of the workspace.
type Check struct {
	// Command is the program and its arguments.
	Command []string `json:"command" key:"required" guess:"gate.command,grade.command,checks.run"`
	// Files are placed in `/check`.
	Files *Tree `json:"files,omitempty"`
	// Env sets its environment variables.
	Env map[string]string `json:"env,omitempty"`
	// Image is the image that it runs in. Default: the subject's.
	//
	// See Setup.CheckImage.
	Image *Image `json:"image,omitempty" key:"aside"`
	// Timeout limits its time.
	Timeout units.Duration `json:"timeout" min:"1" default:"300s" guess:"gate.timeout,grade.timeout,checks.timeout,checks.wall"`
	// Score says where the score comes from. A check that a grader names needs it.
	Score string `json:"score,omitempty" enum:"exit,output,junit"`
	// Report is the JUnit file or folder that it writes.
	Report string `json:"report,omitempty"` // A relative path is within the workspace.
	// MustPass names the report's tests that must pass. Default: all.
	MustPass []string `json:"must_pass,omitempty" key:"one"`
	// Private keeps its files and patches out of bundles and public exports.
	Private bool `json:"private,omitempty"`
	// TaskFiles and Patch come from the task, so only a Setup has them.
	TaskFiles *Tree  `json:"task_files,omitempty" key:"locked"`
	Patch     *Patch `json:"patch,omitempty" key:"locked"`
}

// TaskCheck is what one task adds to a check of the top level.
type TaskCheck struct {
	// Args, Env and Files add to the check's own.
	Args  []string          `json:"args,omitempty" key:"one"`
	Env   map[string]string `json:"env,omitempty"`
	Files *Tree             `json:"files,omitempty"`
	// Patch is a diff, such as held-out tests, that only the check sees.
	Patch *Patch `json:"patch,omitempty"`
	// MustPass adds tests that must pass.
	MustPass []string `json:"must_pass,omitempty" key:"one"`
}

// with gives the check as it runs for a task.
func (c Check) with(own *TaskCheck) Check {
	if own == nil {
		return c
	}
	env := map[string]string{}
	maps.Copy(env, c.Env)
	maps.Copy(env, own.Env)
	c.Command, c.MustPass, c.Env = slices.Concat(c.Command, own.Args), slices.Concat(c.MustPass, own.MustPass), env
	c.TaskFiles, c.Patch = own.Files, own.Patch
	return c
}

// Inputs lists the check's files and its patch.
func (c *Check) Inputs() (inputs []Input) {
	for _, tree := range []*Tree{c.Files, c.TaskFiles, cmp.Or(c.Patch, &Patch{}).Files} {
		if tree != nil {
			inputs = append(inputs, tree.Input)
		}
	}
	return inputs
}

// ScoreRemedy says what to add to an evaluator that does not state where its score comes from.
const ScoreRemedy = "add the line `score: exit` to score 1 for exit code 0, or `score: output` to read the score from its last line"

// Gate resumes the subject with a check's output for as long as the check fails.
type Gate struct {
	// Check names the check.
	Check string `json:"check" key:"required"`
	// Cycles limits how often the subject is resumed.
	Cycles int `json:"cycles" default:"3" guess:"gate.retries"`
	// CountsTime counts the check's time against `caps.wall`.
	CountsTime bool `json:"counts_time,omitempty"`
}

// Review is a fresh session that judges the subject's work.
type Review struct {
	// System is added to the reviewer's system prompt.
	System *Text `json:"system,omitempty" guess:"review.system_prompt,review.append,review.preamble"`
	// Prompt is the reviewer's prompt.
	Prompt Text `json:"prompt" key:"required"`
	// Paths are the workspace paths that it gets.
	Paths []string `json:"paths" key:"required"`
	// Output is the file that it writes.
	Output string `json:"output" default:"out/review/review.json"`
	// Files are copied into its workspace.
	Files *Tree `json:"files,omitempty"`
	// Caps are its own limits.
	Caps Caps `json:"caps"`
	// Client and Model override the subject's, key by key.
	//
	// They are complete in a Setup.
	Client *Client `json:"client,omitempty"`
	Model  *Model  `json:"model,omitempty"`
}

// Service is a process that runs beside the subject. With an Image it is a sidecar, which has a container of its own.
type Service struct {
	// Command is the program and its arguments.
	Command []string `json:"command,omitzero"`
	// Env sets its variables.
	Env map[string]string `json:"env,omitempty"` // They override the subject's, or those of a sidecar's image.
	// Ready makes the subject wait until the service is up.
	Ready *Ready `json:"ready,omitempty"`

	// Image gives it a container of its own.
	Image *Image `json:"image,omitempty"`
	// Entrypoint, User and Workdir replace that image's settings.
	Entrypoint []string `json:"entrypoint,omitzero"`
	User       string   `json:"user,omitempty"`
	Workdir    string   `json:"workdir,omitempty"`
	// Aliases are further names by which it is reached.
	Aliases []string `json:"aliases,omitempty" key:"locked"`
}

func (s *Service) imageSpec() ImageSpec {
	return ImageSpec{Image: *s.Image, OwnUsers: true, KeepStart: true}
}

// ImageKey names a sidecar's image in Lock.Images.
func (s *Service) ImageKey() string { return s.imageSpec().Key() }

// Argv joins the entry point and the command as `docker run` does, given how the image starts.
func (s *Service) Argv(image *images.Start) []string {
	if image == nil || s.Entrypoint != nil {
		return slices.Concat(s.Entrypoint, s.Command)
	}
	if s.Command == nil {
		return slices.Concat(image.Entrypoint, image.Command)
	}
	return slices.Concat(image.Entrypoint, s.Command)
}

// Readiness is the service's own Ready, or else the image's health check. It is nil if there is nothing to wait for.
func (s *Service) Readiness(image *images.Start) *Ready {
	switch ready := s.Ready; {
	case ready != nil && (ready.Port != 0 || ready.Command != nil || ready.Exit):
		return ready
	case ready == nil && image != nil && image.Health != nil:
		return &Ready{Command: image.Health, Timeout: units.Duration(image.Patience)}
	}
	return nil
}

// Ready says when a service is up: when a port accepts, or when a command succeeds.
type Ready struct {
	// Port and Command wait for an open port or a successful command.
	Port    int      `json:"port,omitempty" min:"1" max:"65535"`
	Command []string `json:"command,omitempty"`
	// Timeout limits the wait.
	Timeout units.Duration `json:"timeout" min:"1" default:"60s" guess:"services.timeout"`
	// Exit says that the service is a job, which is ready when it has ended well.
	Exit bool `json:"exit,omitempty" key:"locked"`
}

// defaultWall is the time limit of a protocol that does not give caps.wall. It ends a subject that hangs.
const defaultWall = units.Duration(time.Hour)

// Caps are the limits of one trial, resumes included. Nil is no limit; zero allows nothing.
type Caps struct {
	// Calls limits the tool calls.
	Calls *int `json:"calls,omitempty" guess:"tool_calls"`
	// Words limits the words in the answer.
	Words *int `json:"words,omitempty"`
	// Turns limits the model's responses.
	Turns *int `json:"turns,omitempty" guess:"steps"`
	// Wall limits the subject's time, and replaces a Harbor task's own limit. `none` lifts the cap. Default: `1h`.
	Wall *units.Duration `json:"wall,omitempty" min:"1" key:"none" guess:"timeout,time,time_limit"`
	// USD limits the spend.
	USD *money.USD `json:"usd,omitempty" guess:"cost,arms.budget,tasks.budget"`
	// Output limits what the client prints. Default: `64MiB`.
	//
	// It is never nil after Load.
	Output *units.Size `json:"output,omitempty"`
	// Idle limits the time without output or requests.
	Idle *units.Duration `json:"idle,omitempty" min:"1"`
}

// Resources limits the subject's container. In a Setup every field is set.
type Resources struct {
	// CPUs limits the processors. Default: `1`.
	CPUs float64 `json:"cpus,omitempty" min:"0.01"`
	// Memory limits the memory. Default: `2GiB`.
	Memory units.Size `json:"memory,omitempty" min:"16777216"`
	// PIDs limits processes and threads. Default: 256, or 4096 for Harbor.
	PIDs int64 `json:"pids,omitempty" min:"1"`
	// Workspace limits `/work`. Default: `512MiB`.
	//
	// Up to that size it is in memory, and above it on disk.
	Workspace units.Size `json:"workspace,omitempty" min:"4096"`
	// Disk limits changes to a writable root. Default: 10GiB, or `workspace` if larger.
	//
	// It alone can be unset in a Setup: see DiskLimit.
	Disk units.Size `json:"disk,omitempty" min:"16777216"`
	// Root runs the subject as root, with a writable file system.
	Root bool `json:"root,omitempty"`
}

// DiskLimit is how many bytes the changes to a writable root may take.
func (r Resources) DiskLimit() int64 { return int64(cmp.Or(r.Disk, max(10<<30, r.Workspace))) }
