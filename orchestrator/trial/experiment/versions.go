package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
)

// maxText bounds a file whose text is looked at. A larger one is known by its hash.
const maxText = 8 << 20

// versions gives each file as it was at the trial's start, and as the subject left it.
type versions struct {
	*Check
	seed, changes map[string]traces.File
	// patched holds what the task's patch puts in place for the check, whatever the subject has left there.
	patched map[string]traces.File
	// These are set if the check ran in the subject's container. collected holds files as they are there now.
	image     *images.FileSystem
	collected map[string]traces.File
}

func byPath(files []traces.File) map[string]traces.File {
	named := make(map[string]traces.File, len(files))
	for _, file := range files {
		named[file.Path] = file
	}
	return named
}

func absent(name string) traces.File { return traces.File{Path: name, Kind: wire.EntryDeleted} }

func same(a, b traces.File) bool {
	sum := func(file traces.File) string { return cmp.Or(file.Data, &traces.Ref{}).SHA256 }
	return a.Kind == b.Kind && sum(a) == sum(b) && a.Target == b.Target && (a.Kind != wire.EntryFile || a.Mode&0o500 == b.Mode&0o500)
}

func (c *Check) versions() (v *versions, err error) {
	v = &versions{Check: c, seed: byPath(c.Seed), changes: byPath(c.Changes)}
	if c.Box != nil {
		v.image, err = lockimage.Files(c.Image)
	} else {
		v.patched, err = c.patchedFiles()
	}
	return v, err
}

func (c *Check) patchedFiles() (map[string]traces.File, error) {
	files, err := fileset.FromPatch(c.Inputs, incontainer.Workspace, c.Setup.Checks.Get(c.Session.Started.Name).Patch)
	return byPath(files), err
}

// collect takes some paths out of the subject's container. It returns them with the files of those that are, or were, folders.
func (v *versions) collect(ctx context.Context, names []string) ([]string, error) {
	if v.Box == nil || len(names) == 0 {
		return names, nil
	}
	v.collected = map[string]traces.File{}
	incomplete, err := v.Box.Collect(ctx, sandbox.CollectOptions{Paths: names}, func(f sandbox.File, contents io.Reader) error {
		file := traces.File{Path: f.Path, Kind: f.Kind, Mode: f.Mode, Target: f.Target, Omitted: f.Omitted, ModifiedNS: f.ModifiedNS}
		err := v.keep(&file, contents)
		v.collected[f.Path] = file
		return err
	})
	if err == nil && incomplete != "" {
		err = errors.New("the changed files could not all be read: " + incomplete)
	}
	all := slices.AppendSeq(slices.Clone(names), maps.Keys(v.collected))
	for i := 0; i < len(all); i++ {
		if entry, exists := v.image.Lstat(all[i]); exists && entry.Mode.IsDir() && v.collected[all[i]].Kind != wire.EntryDir {
			for _, inner := range v.image.ReadDir(all[i]) {
				all = append(all, inner.Path)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all))), err
}

func (v *versions) keep(file *traces.File, contents io.Reader) error {
	if contents == nil {
		return nil
	}
	data, err := io.ReadAll(contents)
	file.Data = fileset.File(file.Path, v.Contents.Add(data)).Data
	return err
}

// original gives a file as the check has it on the untouched workspace.
func (v *versions) original(name string) (traces.File, error) {
	if file, isPatched := v.patched[name]; isPatched {
		return file, nil
	}
	if file, seeded := v.seed[name]; seeded {
		return file, nil
	}
	if v.image == nil || fileset.Within(name, fileset.Removed(v.dir(), v.Setup)...) {
		return absent(name), nil
	}
	entry, exists := v.image.Lstat(name)
	file := traces.File{Path: name, Kind: wire.EntryFile, Mode: uint32(entry.Mode.Perm())}
	switch {
	case !exists:
		return absent(name), nil
	case entry.Link != "":
		file.Kind, file.Target = wire.EntryLink, entry.Link
	case entry.Mode.IsDir():
		file.Kind = wire.EntryDir
	default:
		contents, err := v.image.Open(entry)
		if err != nil {
			return file, err
		}
		err = errors.Join(v.keep(&file, contents), contents.Close())
		return file, err
	}
	return file, nil
}

// left gives a file as the subject left it. The record of the workspace comes first, since the tests have run after it was made.
func (v *versions) left(name string) (traces.File, error) {
	file, known := v.changes[name]
	if !known || file.Omitted != "" && v.Box != nil {
		file, known = v.collected[name]
	}
	switch {
	case !known:
		return absent(name), nil
	case file.Omitted != "":
		return file, fmt.Errorf("%.100q could not be read: %s", name, file.Omitted)
	}
	return file, nil
}

// change describes a file to the selector, and says whether the subject's version differs.
func (v *versions) change(name string) (change harness.Change, differs bool, err error) {
	original, err := v.original(name)
	if err != nil {
		return change, false, err
	}
	left, err := v.left(name)
	isFolder := left.Kind == wire.EntryDir || original.Kind == wire.EntryDir && left.Kind == wire.EntryDeleted // Its files count.
	if err != nil || isFolder || same(original, left) {
		return change, false, err
	}
	change.Path = name
	if change.Before, err = v.text(original); err == nil {
		change.After, err = v.text(left)
	}
	return change, true, err
}

func (v *versions) text(file traces.File) ([]byte, error) {
	switch {
	case file.Kind == wire.EntryDeleted:
		return nil, nil
	case file.Data == nil:
		return []byte(file.Kind + " " + file.Target), nil
	case file.Data.Size > maxText:
		return []byte(file.Data.SHA256), nil
	}
	text, err := protocol.Input{SHA256: file.Data.SHA256, Size: file.Data.Size}.Read(protocol.Sources{v.Contents, v.Inputs})
	return append([]byte{}, text...), err
}

// undoing gives the files that take back what a run in the subject's container did to the working folder. Tests that apply a patch,
// for one, cannot run twice without that.
func (v *versions) undoing() (files []traces.File, err error) {
	if v.Box == nil || !v.ChangesAreWhole || v.dir() == "/" {
		return nil, nil
	}
	loads, err := v.loads()
	if err != nil {
		return nil, err
	}
	for _, name := range loads.Changed() {
		if name == v.dir() || !fileset.Within(name, v.dir()) || harness.IsCache(name) {
			continue
		}
		file, changed := v.changes[name]
		if !changed {
			if file, err = v.original(name); err != nil {
				return nil, err
			}
		}
		files = append(files, file)
	}
	return files, nil
}

// restored is original, but newer than anything that was built from the subject's version.
func (v *versions) restored(name string) (traces.File, error) {
	file, err := v.original(name)
	file.ModifiedNS = time.Now().UnixNano()
	return file, err
}

// untouched gives the files that take back the subject's changes to the workspace, and to some other paths.
func (v *versions) untouched(others []string) ([]traces.File, error) {
	files, err := v.undoing()
	if err != nil {
		return nil, err
	}
	names := slices.Clone(others)
	for name, file := range v.changes {
		if file.Kind == wire.EntryDeleted { // One entry stands for all that was in a deleted folder.
			names = append(names, v.filesIn(name)...)
		}
		if file.Kind != wire.EntryDir {
			names = append(names, name)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		file, err := v.restored(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
