package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/belljar/belljar/audit"
	"github.com/belljar/belljar/audit/canary"
	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/orchestrator/judge"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/orchestrator/trial/originals"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/repeat"
)

// The sets of files that an attempt records.
const (
	SetWorkspace = "workspace"
	setAnswer    = "answer"
	setArtifacts = "artifacts"
	setState     = "state"
	SetReview    = "review"
)

const (
	// collectTimeout bounds a collection, which goes ahead even in an attempt that was interrupted.
	collectTimeout = 10 * time.Minute
	// maxWholeFiles bounds the entries of a folder that must be kept whole.
	maxWholeFiles = 100_000
)

// collect takes files out of a container and keeps their contents. What exceeds the limits is only searched for canaries.
// After an error it returns the files that it received before.
func (a *attempt) collect(ctx context.Context, box *sandbox.Box, set string, options sandbox.CollectOptions) (traces.Files, error) {
	ctx, cancel := box.Clock().WithTimeout(context.WithoutCancel(ctx), collectTimeout, context.DeadlineExceeded)
	defer cancel()
	files := traces.Files{Set: set, Files: []traces.File{}}
	incomplete, err := box.Collect(ctx, options, func(f sandbox.File, contents io.Reader) error {
		file := traces.File{
			Path: f.Path, Kind: f.Kind, Mode: f.Mode, Size: f.Size, Target: f.Target, Omitted: f.Omitted, ModifiedNS: f.ModifiedNS,
		}
		if i, seeded := slices.BinarySearchFunc(a.seed, f.Path, fileset.ByPath); seeded && set == SetWorkspace {
			file.Before = a.seed[i].Data
		}
		if contents != nil {
			ref, err := a.writer.PutReader(contents)
			if err != nil {
				return err
			}
			file.Data = &ref
		}
		files.Files = append(files.Files, file)
		return nil
	})
	files.Incomplete = incomplete
	if err != nil {
		files.Incomplete = err.Error()
	} else if !files.Whole() {
		files.Unkept = a.searchUnkept(ctx, box, options, files)
	}
	return files, err
}

// unlimited raises the limits of a collection to all that the folders can hold.
func (a *attempt) unlimited(options sandbox.CollectOptions) sandbox.CollectOptions {
	options.MaxFiles, options.MaxFileSize = maxWholeFiles, int64(a.setup.Resources.Workspace)
	options.MaxTotalSize = options.MaxFileSize * int64(len(options.Paths))
	return options
}

// collectWorkspace records how the workspace differs from its start, and the artifacts.
func (a *attempt) collectWorkspace(ctx context.Context, scope traces.Scope) error {
	box, dir := a.subject.box, a.subject.template.Dir
	options := sandbox.CollectOptions{Paths: []string{a.subject.workspace()}, ChangedOnly: true}
	// Checks and the reviewer work on a copy that is made from the evidence.
	copied := !kindOf(a.setup).worksInImage() &&
		(a.setup.Gate != nil || a.setup.Review != nil || len(a.setup.Contract)+len(evaluators(a.setup)) > 0)
	// Without the canaries nothing can be searched here, so all is kept for the audit that follows the merge.
	searchLater := a.canariesWithheld()
	if copied || searchLater {
		options = a.unlimited(options)
	}
	files, err := a.collect(ctx, box, SetWorkspace, options)
	if err == nil && a.audit != nil && kindOf(a.setup).worksInImage() {
		a.fail(a.addOriginals(&files))
	}
	a.changes = files.Files
	a.record(scope, files)
	if lack := whyIncomplete(files); copied && err == nil && lack != "" {
		a.subject.endedWell = false
		reason := "its workspace could not be copied whole for the checks or the review: " + lack
		a.record(a.scope, traces.Fault{Status: traces.Capped, Cap: traces.CapOutput, Reason: reason})
	}
	if answer := fileset.Absolute(dir, a.setup.Answer); err == nil && a.setup.Answer != "" && a.mayLack(files, answer[0]) {
		options = a.unlimited(sandbox.CollectOptions{Paths: answer})
		options.MaxFiles = 1
		files, err = a.collect(ctx, box, setAnswer, options)
		a.record(scope, files)
	}
	if err == nil && len(a.setup.Artifacts) > 0 {
		options = sandbox.CollectOptions{Paths: fileset.Absolute(dir, a.setup.Artifacts...)}
		if searchLater {
			options = a.unlimited(options)
		}
		files, err = a.collect(ctx, box, setArtifacts, options)
		a.record(scope, files)
	}
	if err != nil {
		a.subject.endedWell = false
		return a.assignFault(err, "collecting the workspace")
	}
	return nil
}

// addOriginals keeps what the audit needs of the image's project. Without the image's layers it judges by what the calls show.
func (a *attempt) addOriginals(files *traces.Files) error {
	if len(files.Files) == 0 {
		return nil
	}
	image, err := lockimage.Files(a.containers.images[a.setup.ImageKey].pin)
	if err != nil {
		return nil
	}
	dir := a.subject.workspace()
	hidden := slices.Concat(fileset.Removed(dir, a.setup), fileset.InWorkspace(a.audit.ForbidPaths...))
	return originals.Project{Image: image, Dir: dir, Put: a.writer.PutReader, Hidden: func(name string) bool {
		_, seeded := slices.BinarySearchFunc(a.seed, name, fileset.ByPath)
		return seeded || paths.CoveredBy(hidden, name)
	}}.AddTo(files)
}

// whyIncomplete says why a collection is not all that was there, or is empty.
func whyIncomplete(files traces.Files) string {
	if i := slices.IndexFunc(files.Files, func(f traces.File) bool { return f.Omitted != "" }); i >= 0 {
		return fmt.Sprintf("%.200q: %s", files.Files[i].Path, files.Files[i].Omitted)
	}
	return files.Incomplete
}

// mayLack says whether a file could be in the workspace although its contents are not among the changes:
// other files used up the limits, or it is as it was seeded.
func (a *attempt) mayLack(changes traces.Files, name string) bool {
	if i := slices.IndexFunc(changes.Files, func(f traces.File) bool { return f.Path == name }); i >= 0 {
		return changes.Files[i].Omitted != ""
	}
	_, seeded := slices.BinarySearchFunc(a.seed, name, fileset.ByPath)
	return seeded || changes.Incomplete != "" || kindOf(a.setup).worksInImage()
}

// subjectFault is the ending of a subject that lost its own container.
func subjectFault(err error) traces.Fault {
	if errors.Is(err, sandbox.ErrMemoryLimit) {
		return traces.Fault{Status: traces.Capped, Cap: traces.CapMemory, Reason: err.Error()}
	}
	return traces.Fault{Status: traces.Failed, Reason: err.Error()}
}

// The limits of a search for canaries in files that are not kept.
const (
	maxSearchedFiles = 1_000_000
	// maxSearchedNames bounds the bytes of all paths together, which a collection holds in memory.
	maxSearchedNames = 128 << 20
	// searchedWorkspaces is how many times the workspace's size is read. Hard links and sparse files can add up to more than once.
	searchedWorkspaces = 4
)

// searchUnkept collects the same paths again under wider limits, and searches what kept lacks without storing it.
// The search runs on the host, because a canary must never enter a container. It gives nil if no canary is known.
func (a *attempt) searchUnkept(
	ctx context.Context, box *sandbox.Box, options sandbox.CollectOptions, kept traces.Files,
) *traces.CanarySearch {
	rules, err := judge.WithCanaries(audit.Rules{}, a.setup.Canaries, a.run)
	searcher := canary.NewSearcher(rules.Canaries)
	a.fail(err)
	if searcher == nil {
		return nil
	}
	isKept := make(map[string]bool, len(kept.Files))
	for _, file := range kept.Files {
		isKept[file.Path] = file.Omitted == ""
	}
	options.MaxFiles = maxSearchedFiles
	options.MaxTotalSize = searchedWorkspaces * int64(a.setup.Resources.Workspace) * int64(len(options.Paths))
	options.MaxFileSize = options.MaxTotalSize

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), collectTimeout)
	defer cancel()
	var unread string
	nameBytes := 0
	incomplete, err := box.Collect(ctx, options, func(file sandbox.File, contents io.Reader) error {
		nameBytes += len(file.Path)
		switch {
		case nameBytes > maxSearchedNames:
			return fmt.Errorf("the paths together are longer than %d bytes", maxSearchedNames)
		case isKept[file.Path]:
			return nil
		case file.Omitted != "" && unread == "":
			unread = fmt.Sprintf("%.200q: %s", file.Path, file.Omitted)
		}
		return searcher.Search(file.Path, file.Target, contents)
	})
	if err != nil {
		incomplete = err.Error()
	}
	searcher.Result.Incomplete = cmp.Or(incomplete, unread)
	return &searcher.Result
}

// canariesWithheld says whether the run lacks a canary of this trial, as on an offline node.
func (a *attempt) canariesWithheld() bool {
	for _, secret := range a.setup.Canaries {
		if a.run.Withheld(secret.SHA256) {
			return true
		}
	}
	return false
}

// snapshot records the folders that persist, for the arm's next trial.
func (a *attempt) snapshot(ctx context.Context) error {
	if len(a.setup.Persist) == 0 {
		return nil
	}
	files, err := a.collect(ctx, a.subject.box, setState, a.unlimited(sandbox.CollectOptions{Paths: a.setup.Persist}))
	if err != nil {
		return a.assignFault(err, "keeping the state")
	}
	files.Incomplete = whyIncomplete(files)
	scope := a.scope
	scope.Session = a.subject.lastSession
	a.record(scope, files)
	if files.Incomplete != "" {
		reason := fmt.Sprintf("its state could not be kept whole (%s)", files.Incomplete)
		a.record(a.scope, traces.Fault{Status: traces.Failed, Reason: reason})
	}
	return nil
}

// ArmState gives the state that a trial starts from: the last whole snapshot of its arm. An attempt that
// was interrupted or errored passes none on, so what follows it does not depend on where it was cut.
// A continued trial stands where it first began, so that it does not undo the trials that have run since.
func (r *Runner) ArmState(trial traces.Planned) (state []traces.File, cold bool, err error) {
	if len(r.Lock.Setup(trial.Task, trial.Arm).Persist) == 0 {
		return nil, false, nil
	}
	run := r.Writer.Run()
	began := 0 // the first record of the trial that left state
	for seq := run.Len(); seq > began; seq-- {
		record, err := run.Record(seq)
		if err != nil {
			return nil, false, err
		}
		if record.Type != (traces.AttemptEnded{}).RecordType() || record.Trial == trial.ID {
			continue
		}
		var ended traces.AttemptEnded
		if err := record.Decode(&ended); err != nil {
			return nil, false, err
		}
		if ended.Arm != trial.Arm || ended.Status == traces.Interrupted || ended.Status == traces.Errored {
			continue
		}
		sets, err := traces.All[traces.Files](run, record.Scope)
		if err != nil {
			return nil, false, err
		}
		starts, err := repeat.Starts(run, record.Scope)
		if err != nil {
			return nil, false, err
		}
		for _, files := range sets {
			if files.Payload.Set == setState && files.Payload.Incomplete == "" && starts[0].Seq > began {
				state, began = files.Payload.Files, starts[0].Seq
			}
		}
	}
	return state, began == 0, nil
}
