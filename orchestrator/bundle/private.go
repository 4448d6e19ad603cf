package bundle

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/internal/newfile"
	"github.com/belljar/belljar/orchestrator/bundle/archive"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
)

// divideInputs gives the inputs that travel, and keeps the private ones at home for the merge,
// which then does not depend on the protocol's files staying as they are.
func divideInputs(lock *protocol.Lock, source protocol.Source) (public []archive.Input, withheld []string, err error) {
	inputs, err := lock.Inputs(source)
	if err != nil {
		return nil, nil, err
	}
	bundled := map[string]bool{}
	for _, input := range inputs {
		if (!input.Private || input.Travels) && !bundled[input.SHA256] {
			bundled[input.SHA256] = true
			public = append(public, archive.Input{
				SHA256: input.SHA256, Size: input.Size, Open: func() (io.ReadCloser, error) { return input.Open(source) },
			})
		}
	}
	kept, err := privateInputs(lock)
	if err != nil {
		return nil, nil, err
	}
	withheld = []string{}
	for _, input := range inputs {
		if bundled[input.SHA256] {
			continue
		}
		if err := kept.keep(input.Input, source); err != nil {
			return nil, nil, fmt.Errorf("keeping the private input %s for the merge: %w", input.Name, err)
		}
		withheld = append(withheld, input.Name)
	}
	return public, withheld, nil
}

// inputFolder is a folder of inputs by their hashes.
type inputFolder string

func privateInputs(lock *protocol.Lock) (inputFolder, error) {
	state, err := home.State()
	return inputFolder(filepath.Join(state, "private", lock.SHA256())), err
}

func (f inputFolder) Open(sha256 string) (io.ReadCloser, error) {
	if !filepath.IsLocal(sha256) {
		return nil, fs.ErrNotExist
	}
	return os.Open(filepath.Join(string(f), sha256))
}

func (f inputFolder) keep(input protocol.Input, source protocol.Source) error {
	path := filepath.Join(string(f), input.SHA256)
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Size() == input.Size {
		return nil
	}
	content, err := input.Open(source)
	if err != nil {
		return err
	}
	defer content.Close()
	return newfile.Write(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// proveAtHome runs the controls that a node cannot, because they need private inputs, before the node pays for any trial.
func proveAtHome(ctx context.Context, lock *protocol.Lock, source protocol.Source, trials []protocol.Trial, options freeze.Options) error {
	var planned []traces.Planned
	for _, t := range trials {
		planned = append(planned, traces.Planned(t))
	}
	controls := trial.PlanControls(lock, planned, func(setup protocol.Setup) []trial.Check {
		return slices.DeleteFunc(trial.ChecksOf(setup), func(check trial.Check) bool {
			defined := setup.Checks.Get(check.Name)
			return len(setup.SolutionInputs()) == 0 && (defined == nil || setup.Oracle == nil && !defined.Private)
		})
	})
	if len(controls) == 0 || options.Engine == nil {
		return nil
	}
	containers, err := options.OpenContainers(ctx)
	if err != nil || containers.Info.Arch != lock.Arch {
		options.Log.Printf("warning: no engine for %s answers here, so the checks that need private inputs are not proved until `merge`",
			lock.Arch)
		return nil
	}
	if err := containers.LoadImages(ctx, lock, source); err != nil {
		return err
	}
	if err := controls.Prove(ctx, containers, source, 1); err != nil {
		return err
	}
	return controls.Refusal()
}
