package experiment

import (
	"maps"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/harness"
	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/orchestrator/trial/originals"
	"github.com/belljar/belljar/sandbox/wire"
)

// maxProjectCode bounds the code that is read.
const maxProjectCode = 64 << 20

// filesIn lists what a folder held at the start, less caches and installed packages.
func (v *versions) filesIn(dir string) []string {
	var names []string
	if v.image != nil {
		for _, entry := range originals.List(v.image, dir) {
			names = append(names, entry.Path)
		}
	}
	names = slices.DeleteFunc(slices.AppendSeq(names, maps.Keys(v.seed)), func(name string) bool {
		return name == dir || !fileset.Within(name, dir) || harness.IsCache(name) || strings.Contains(name, "/node_modules/")
	})
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// code gives the project's source files as they were at the start. It is nil unless they could all be read.
func (v *versions) code() map[string][]byte {
	texts, size := map[string][]byte{}, 0
	for _, name := range slices.DeleteFunc(v.filesIn(v.dir()), func(name string) bool { return !harness.IsSource(name) }) {
		file, err := v.original(name)
		if err == nil {
			texts[name], err = v.text(file)
		}
		if size += len(texts[name]); err != nil || size > maxProjectCode {
			return nil
		}
	}
	return texts
}

// besides gives the changes among some paths that are no part of the harness by their names, but can go with it.
// A file that cannot be read is left out.
func (v *versions) besides(names []string, selector *harness.Selector, known []harness.Change) (changes []harness.Change) {
	seen, size := map[string]bool{}, 0
	for _, c := range known {
		seen[c.Path] = true
	}
	for i := 0; i < len(names) && size < maxProjectCode; i++ {
		name := names[i]
		file, isListed := v.changes[name]
		if file.Kind == wire.EntryDeleted { // One entry stands for all that was in a deleted folder.
			for _, inner := range v.filesIn(name) {
				if _, has := v.changes[inner]; !has {
					v.changes[inner], names = absent(inner), append(names, inner)
				}
			}
		}
		if !isListed || seen[name] || !selector.MayGoWithHarness(name) {
			continue
		}
		seen[name] = true
		if change, differs, err := v.change(name); err == nil && differs {
			changes, size = append(changes, change), size+len(change.Before)+len(change.After)
		}
	}
	return changes
}
