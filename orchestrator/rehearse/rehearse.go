package rehearse

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belljar/belljar/gateway"
	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/orchestrator"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/derive"
)

// These limits end a rehearsal in which a hook hangs, or never lets the client stop.
const (
	wallLimit = units.Duration(5 * time.Minute)
	turnLimit = 3
)

// Options says what is rehearsed, and on what.
type Options struct {
	Lock   *protocol.Lock
	Source protocol.Source
	// Containers must hold the lock's images.
	Containers *trial.Containers
	Parallel   int
	Version    string // of belljar; another one rehearses again
	Log        orchestrator.Log
}

// rehearsal is the start of one arm with one set of treatments.
type rehearsal struct {
	*Options
	trial   traces.Planned
	setup   protocol.Setup
	result  result
	refusal string
}

// result is what the cache keeps of a rehearsal that refused nothing.
type result struct {
	EffortMissing bool `json:"effort_missing"`
}

// Run rehearses the arms of some trials, and refuses every treatment that does not arrive. It sends nothing to a provider.
func Run(ctx context.Context, trials []traces.Planned, options Options) error {
	all := plan(trials, &options)
	left := slices.DeleteFunc(slices.Clone(all), (*rehearsal).loadCached)
	if len(left) > 0 {
		options.Log.Printf("Rehearsing before any trial: %d to start against the scripted model, at no cost.", len(left))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(options.Parallel, 1))
	for _, r := range left {
		group.Go(func() error {
			if err := r.run(ctx, r.read); err != nil {
				return fmt.Errorf("the rehearsal of the arm %s: %w", r.trial.Arm, err)
			}
			return nil
		})
	}
	defer options.Containers.Wait()
	if err := group.Wait(); err != nil {
		return err
	}
	var refusals []string
	for _, r := range all {
		if r.result.EffortMissing {
			options.Log.Printf("warning: in the arm %s, the client does not send the effort %s to %s: the report will list that deviation",
				r.trial.Arm, r.setup.Model.Effort, r.setup.Model.Name)
		}
		if r.refusal != "" {
			refusals = append(refusals, r.refusal)
		}
	}
	if refusals == nil {
		return nil
	}
	return errors.New("the rehearsal found treatments that do not reach the model, so no trial was run:\n  " +
		strings.ReplaceAll(plain.Text(strings.Join(refusals[:min(len(refusals), 20)], "\n")), "\n", "\n  "))
}

// plan takes the first trial of each arm and set of treatments. An arm with no treatment and no paid effort has nothing to show.
func plan(trials []traces.Planned, options *Options) (planned []*rehearsal) {
	cells, seen := map[[2]string]bool{}, map[string]bool{}
	for _, t := range trials {
		if cells[[2]string{t.Task, t.Arm}] {
			continue
		}
		cells[[2]string{t.Task, t.Arm}] = true
		setup := options.Lock.Setup(t.Task, t.Arm)
		paidEffort := setup.Model.Paid() && setup.Model.Effort != "" && setup.Client.Installed() && options.Lock.Version > 1
		if !setup.Treatments.Any() && !paidEffort {
			continue
		}
		if id := digest(t.Arm, setup.Treatments); !seen[id] {
			seen[id], planned = true, append(planned, &rehearsal{Options: options, trial: t, setup: setup})
		}
	}
	return planned
}

func digest(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // All of these come from the lock, which is JSON.
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// run starts the arm, and hands its record to read.
func (r *rehearsal) run(ctx context.Context, read func(*traces.Run) error) (err error) {
	dir, err := os.MkdirTemp("", "belljar-rehearsal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	lock := r.narrowLock()
	started, err := judge.RunStarted(lock, r.Source, lock.Plan)
	if err != nil {
		return err
	}
	writer, err := traces.Create(dir, started, lock.Bytes(), r.Source)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	gateways := gateway.Rehearse(lock)
	defer gateways.Close()
	box, err := r.Containers.OpenSubject(ctx, r.setup, r.trial.Arm+".rehearsal")
	if err != nil {
		return fmt.Errorf("the container did not start: %w", err)
	}
	runner := trial.Runner{Lock: lock, Writer: writer, Containers: r.Containers}
	runner.AfterSession = func(_ context.Context, _ *sandbox.Box, session int, _ sandbox.Command) bool { return session > 0 }
	if _, err := runner.Run(ctx, trial.Start{Planned: r.trial, Attempt: 1, Box: box, Gateways: gateways}); cmp.Or(ctx.Err(), err) != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return read(writer.Run())
}

// narrowLock is the lock with only the rehearsal's trial, and nothing that judges it.
func (r *rehearsal) narrowLock() *protocol.Lock {
	lock := *r.Lock
	p := &lock.Protocol
	task, arm := *p.Tasks.Get(r.trial.Task), *p.Arms.Get(r.trial.Arm)
	task.Grade, task.Solution, task.Oracle, task.Rubric, task.Cells = nil, nil, nil, nil, nil
	arm.Caps = nil
	p.Grade, p.Scoring, p.Decision, p.Stages = nil, nil, nil, nil
	p.Caps = protocol.Caps{USD: r.setup.Caps.USD, Output: r.setup.Caps.Output, Wall: new(wallLimit), Turns: new(turnLimit)}
	p.Tasks = protocol.Named[protocol.Task]{{Name: r.trial.Task, Value: task}}
	p.Arms = protocol.Named[protocol.Arm]{{Name: r.trial.Arm, Value: arm}}
	lock.Plan = []protocol.Trial{protocol.Trial(r.trial)}
	return &lock
}

var remedies = map[protocol.TreatmentKind]string{
	protocol.Instructions: "check that no argument or setting of the client switches them off",
	protocol.Skill:        "check its front matter, and that no argument or setting of the client switches skills off",
	protocol.Subagent:     "check its front matter, and that no argument or setting of the client switches sub-agents off",
	protocol.MCP:          "check that it starts offline in the arm's image, and lists at least one tool",
	protocol.Plugin:       "check its manifest, and that its servers start offline in the arm's image",
	protocol.Settings:     "check each of its keys and values against the client's own documentation",
}

// read sets the rehearsal's result and its refusal from its record.
func (r *rehearsal) read(run *traces.Run) error {
	trace, err := derive.Recorded(run, r.trial.ID, 1)
	if err != nil {
		return err
	}
	treatments, err := r.setup.Treatments.Read(r.Source)
	if err != nil {
		return err
	}
	var lines []string
	for i, t := range treatments {
		if !trace.Treatments[i].Delivered {
			lines = append(lines, fmt.Sprintf("%s: %s did not arrive in the arm %s: %s",
				r.Lock.TreatmentKey(r.setup, t), t, r.trial.Arm, remedies[t.Kind]))
		}
	}
	answered := trace.Turns != nil && *trace.Turns > 0
	if lines != nil && !answered {
		lines = []string{fmt.Sprintf("the arm %s did not get as far as a response, so %s did not arrive: %s",
			r.trial.Arm, describe(treatments), trace.Reason)}
	}
	if lines != nil {
		r.refusal = strings.Join(lines, "\n") + complaint(run, trace)
	} else if r.result.EffortMissing = trace.EffortMissing; answered {
		r.saveCached()
	}
	return nil
}

func describe(treatments []protocol.Treatment) string {
	var names []string
	for _, t := range treatments {
		names = append(names, t.String())
	}
	return strings.Join(names, ", ")
}

// complaint is the start of what the client wrote to its standard error, as a line to add to a refusal.
func complaint(run *traces.Run, trace *traces.Trace) string {
	for _, session := range trace.Sessions {
		if session.Started.Role != traces.RoleSubject {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(run.Join(session.Output[traces.Stderr]), 600)) // The refusal stands without it.
		said := strings.Join(strings.Fields(string(text)), " ")
		if said != "" && !strings.Contains(trace.Reason, said[:min(len(said), 40)]) {
			return "\n  The client said: " + said
		}
	}
	return ""
}

// cacheFile is named after all that the rehearsal depends on.
func (r *rehearsal) cacheFile(setup protocol.Setup) (string, error) {
	setup.Task, setup.Arm = "", ""
	cache, err := home.Cache()
	return filepath.Join(cache, "rehearsals", digest(traces.Rules, r.Version, setup, r.Lock.Images[setup.ImageKey].Digest)+".json"), err
}

// loadCached takes the result of any task that has the same image and treatments, since a resumed batch begins with another task.
func (r *rehearsal) loadCached() bool {
	load := func(setup protocol.Setup) bool {
		file, err := r.cacheFile(setup)
		if err != nil {
			return false
		}
		data, err := os.ReadFile(file)
		return err == nil && json.Unmarshal(data, &r.result) == nil
	}
	if load(r.setup) {
		return true
	}
	return slices.ContainsFunc(r.Lock.Protocol.Tasks.Names(), func(task string) bool {
		other := r.Lock.Setup(task, r.trial.Arm)
		return other.ImageKey == r.setup.ImageKey && digest(other.Treatments) == digest(r.setup.Treatments) && load(other)
	})
}

// saveCached keeps the result if it can. One that cannot be kept is only rehearsed again.
func (r *rehearsal) saveCached() {
	file, err := r.cacheFile(r.setup)
	data, _ := json.Marshal(r.result) // It holds only a boolean.
	if err == nil && os.MkdirAll(filepath.Dir(file), 0o755) == nil {
		_ = os.WriteFile(file, data, 0o644)
	}
}
