package originals

import (
	"cmp"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/conduct"
	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/sandbox/wire"
	"github.com/belljar/belljar/traces"
)

// These bound the files that are listed, the size of one that is kept, the changed ones that are kept, and the unchanged ones.
const (
	maxListed       = 100_000
	maxFileSize     = 1 << 20
	maxChangedSize  = 64 << 20
	maxContextFiles = 200
	maxContextSize  = 4 << 20
)

// List gives all that an image has in a folder, less caches and installed packages.
func List(image *images.FileSystem, dir string) []images.Entry {
	if dir == "/" {
		return nil
	}
	entries := image.ReadDir(dir)
	for i := 0; i < len(entries) && len(entries) < maxListed; i++ {
		isInstalled := slices.Contains([]string{"node_modules", "site-packages", "vendor"}, path.Base(entries[i].Path))
		if entries[i].Mode.IsDir() && !isInstalled && !harness.IsCache(entries[i].Path) {
			entries = append(entries, image.ReadDir(entries[i].Path)...)
		}
	}
	return entries
}

// Project is a working folder of an image.
type Project struct {
	Image *images.FileSystem
	Dir   string
	// Hidden says that the subject did not find the image's file at a path, or must not see it.
	Hidden func(name string) bool
	// Put stores a file's contents in the run.
	Put func(io.Reader) (traces.Ref, error)
}

// AddTo gives each changed file what it held before, and lists the tests, documents and manifests beside them.
// Where those are too many, the ones that are named like a changed file come first.
func (p Project) AddTo(workspace *traces.Files) error {
	var names []string
	size := int64(0)
	for i, file := range workspace.Files {
		entry, exists := p.Image.Lstat(file.Path)
		if !exists || !p.isKept(entry) || size > maxChangedSize {
			continue
		}
		var err error
		if workspace.Files[i].Before, err = p.store(entry); err != nil {
			return err
		}
		size += entry.Size
		names = append(names, strings.TrimSuffix(path.Base(file.Path), path.Ext(file.Path)), path.Base(path.Dir(file.Path)))
	}
	names = slices.Compact(slices.Sorted(slices.Values(names[:min(len(names), maxContextFiles)])))
	context := slices.DeleteFunc(List(p.Image, p.Dir), func(entry images.Entry) bool {
		return !p.isKept(entry) || !conduct.IsContext(p.relative(entry))
	})
	likeness := map[string]int{}
	for _, entry := range context {
		for _, name := range names {
			if relative := p.relative(entry); strings.Contains(relative, name) || !strings.Contains(relative, "/") {
				likeness[entry.Path]++
			}
		}
	}
	slices.SortStableFunc(context, func(a, b images.Entry) int { return cmp.Compare(likeness[b.Path], likeness[a.Path]) })
	size = 0
	for _, entry := range context[:min(len(context), maxContextFiles)] {
		if size += entry.Size; size > maxContextSize {
			break
		}
		data, err := p.store(entry)
		if err != nil {
			return err
		}
		workspace.Context = append(workspace.Context, traces.File{Path: p.relative(entry), Kind: wire.EntryFile, Data: data})
	}
	return nil
}

func (p Project) relative(entry images.Entry) string {
	return strings.TrimPrefix(entry.Path, p.Dir+"/")
}

func (p Project) isKept(entry images.Entry) bool {
	return entry.Mode.IsRegular() && entry.Size <= maxFileSize && fileset.Within(entry.Path, p.Dir) && !harness.IsCache(entry.Path) &&
		!p.Hidden(entry.Path)
}

func (p Project) store(entry images.Entry) (*traces.Ref, error) {
	contents, err := p.Image.Open(entry)
	if err != nil {
		return nil, err
	}
	ref, err := p.Put(contents)
	return &ref, errors.Join(err, contents.Close())
}
