package freeze

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/protocol/fault"
)

// validateRepeatedInstructions finds an arm whose `instructions` repeat a file that its client already reads from the workspace.
// That happens when someone tests a repository's own instruction file. The baseline would read it too, and it would seem not to help.
// An input that cannot be read is skipped, since it has a fault of its own.
func validateRepeatedInstructions(lock *protocol.Lock, source protocol.Source) (faults []fault.Fault) {
	texts := map[string]map[string]string{} // by the hash of a tree, and then by the file's name
	for armName, arm := range lock.Protocol.Arms.All() {
		if arm.Instructions == nil {
			continue
		}
		given, _ := arm.Instructions.Content(source)
		if given = strings.TrimSpace(given); given == "" {
			continue
		}
		for _, task := range lock.Protocol.Tasks.Names() {
			setup := lock.Setup(task, armName)
			if !setup.Client.Installed() {
				break
			}
			workspace := map[string]string{}
			shared, _ := setup.SharedFiles()
			for _, tree := range shared {
				if texts[tree.SHA256] == nil {
					texts[tree.SHA256] = instructionFiles(tree, source)
				}
				maps.Copy(workspace, texts[tree.SHA256])
			}
			names := clients.Of(setup.Client.Kind).Files().Instructions
			i := slices.IndexFunc(names, func(name string) bool { return workspace[name] == given && !slices.Contains(setup.Remove, name) })
			if i >= 0 {
				faults = append(faults, fault.Fault{Key: "arms." + armName + ".instructions", Problem: fmt.Sprintf(
					"repeats the workspace's %s, which the other arms read too: to test that file, delete this key, "+
						"and write `remove: [%[1]s]` in each arm that should go without it", names[i])})
				break
			}
		}
	}
	return faults
}

// instructionFiles gives the text of each file at the top of a tree that some client obeys. It follows one link, since a repository
// often has one such file under two names.
func instructionFiles(tree protocol.Tree, source protocol.Source) map[string]string {
	texts := map[string]string{}
	entries, _ := tree.Entries(source)
	for _, name := range protocol.ObeyedNames() {
		i, found := protocol.FindEntry(entries, name)
		if found && entries[i].Link != "" {
			i, found = protocol.FindEntry(entries, path.Clean(entries[i].Link))
		}
		if found && entries[i].SHA256 != "" {
			saved, _ := entries[i].Input().Read(source)
			text, _, _ := plain.DecodeStrict(saved)
			texts[name] = strings.TrimSpace(string(text))
		}
	}
	return texts
}
