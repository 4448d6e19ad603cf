package imagecmd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/images/inventory"
	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/orchestrator/bundle"
	"github.com/belljar/belljar/orchestrator/bundle/archive"
	"github.com/belljar/belljar/orchestrator/freeze"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces"
	"github.com/belljar/belljar/traces/format"
)

// foundImage is what is known of an image: from a lock, from the cache, or from both.
type foundImage struct {
	Digest string `json:"digest"`
	Arch   string `json:"arch"`
	Base   string `json:"base,omitempty"`
	Client string `json:"client,omitempty"`
	// Tasks and Arms are those whose subject, reviewer or checks run in it.
	Tasks     []string             `json:"tasks,omitempty"`
	Arms      []string             `json:"arms,omitempty"`
	Env       []string             `json:"env"`
	Cached    bool                 `json:"cached"`
	Layers    []images.Layer       `json:"layers,omitempty"`
	Inventory *inventory.Inventory `json:"inventory"`

	key   string        // in its lock
	image *images.Image // nil if the cache lacks it
}

type targetOptions struct {
	task, arm string
}

func (o *targetOptions) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.task, "task", "", "use only this task's image")
	cmd.Flags().StringVar(&o.arm, "arm", "", "use only this arm's image")
	cli.EngineFlags(cmd)
}

func openImageCache() (*images.Store, error) {
	cache, err := home.Cache()
	if err != nil {
		return nil, err
	}
	return images.Open(cache)
}

var digestPrefix = regexp.MustCompile(`^(?:sha256:|belljar:)?([0-9a-f]{6,64})$`)

// find returns the images of a target. With needCached, it first builds or recovers those that the cache lacks.
func (o *targetOptions) find(cmd *cobra.Command, target string, needCached bool) ([]foundImage, error) {
	store, err := openImageCache()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
		prefix := digestPrefix.FindStringSubmatch(strings.ToLower(target))
		if prefix == nil {
			return nil, fmt.Errorf("there is no %s: give a protocol, a lock, a run, a bundle, an exported image or an image's digest",
				target)
		}
		found, err := findByDigest(store, prefix[1])
		return []foundImage{found}, err
	}
	if cli.IsArchive(target) && !archive.Is(target) {
		imported, err := bundle.ImportImages(cmd.Context(), target)
		found := make([]foundImage, len(imported))
		for i := 0; i < len(imported) && err == nil; i++ {
			found[i], err = findByDigest(store, strings.TrimPrefix(imported[i].Digest, "sha256:"))
		}
		return found, err
	}
	freezeOptions, done := cli.FreezeOptions(cmd)
	defer done()
	lock, source, release, err := openLock(cmd, target, freezeOptions)
	if err != nil {
		return nil, err
	}
	defer release()
	found, err := o.pinned(store, lock)
	if err != nil || !needCached {
		return found, err
	}
	var keys []string
	for _, one := range found {
		keys = append(keys, one.key)
	}
	if _, err := lockimage.Ensure(cmd.Context(), lock, source, freezeOptions.Images(), keys...); err != nil {
		return nil, err
	}
	return o.pinned(store, lock)
}

func findByDigest(store *images.Store, prefix string) (foundImage, error) {
	digests, err := store.List()
	if err != nil {
		return foundImage{}, err
	}
	digests = slices.DeleteFunc(digests, func(digest string) bool { return !strings.HasPrefix(digest, "sha256:"+prefix) })
	if len(digests) != 1 {
		return foundImage{}, fmt.Errorf("the cache has %s whose digest starts with %s: "+
			"give the whole digest of one that `belljar image build` or `import` has printed", format.Plural(len(digests), "image"), prefix)
	}
	image, err := store.Get(digests[0])
	if err != nil {
		return foundImage{}, err
	}
	found := foundImage{
		Digest: image.Digest, Arch: image.Arch, Base: image.Source, Env: image.Env, Cached: true, Layers: image.Layers, image: image,
	}
	for _, kind := range slices.Sorted(maps.Keys(image.Clients)) {
		found.Client = strings.TrimSpace(found.Client + " " + kind + " " + image.Clients[kind])
	}
	found.Inventory, err = inventory.Of(image)
	return found, err
}

// openLock returns the lock of a run, a bundle, a lock file or a protocol, the source of its
// files, and a function that closes that source.
func openLock(cmd *cobra.Command, path string, freezeOptions freeze.Options) (*protocol.Lock, protocol.Source, func(), error) {
	var data []byte
	var source protocol.Source = protocol.Memory{}
	release := func() {}
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, nil, nil, err
	case info.IsDir():
		run, err := traces.Open(path)
		if err != nil {
			return nil, nil, nil, err
		}
		lock, err := protocol.LockOf(run)
		if err == nil && lock == nil {
			err = fmt.Errorf("%s holds imported traces, which have no image", path)
		}
		if err != nil {
			run.Close()
			return nil, nil, nil, err
		}
		return lock, run, func() { run.Close() }, nil
	case archive.Is(path):
		opened, err := archive.Open(cmd.Context(), path)
		if err != nil {
			return nil, nil, nil, err
		}
		data, source, release = opened.LockBytes, opened, func() { opened.Close() }
	case filepath.Ext(path) == ".lock":
		data, err = os.ReadFile(path)
		if err != nil {
			return nil, nil, nil, err
		}
	default:
		freezeOptions.SkipScan = true
		frozen, err := freeze.LockForRun(cmd.Context(), path, "", freezeOptions)
		if err != nil {
			return nil, nil, nil, err
		}
		return frozen.Lock, frozen.Source, release, nil
	}
	lock, err := protocol.ParseLock(data)
	if err != nil {
		release()
		return nil, nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return lock, source, release, nil
}

var errNoMatch = errors.New("--task and --arm pick nothing")

// pinned returns a lock's images in the order of their first use.
func (o *targetOptions) pinned(store *images.Store, lock *protocol.Lock) ([]foundImage, error) {
	var found []foundImage
	specs, indexOf := lock.ImageSpecs(), map[string]int{}
	for _, task := range lock.Protocol.Tasks.Names() {
		for _, arm := range lock.Protocol.Arms.Names() {
			if cmp.Or(o.task, task) != task || cmp.Or(o.arm, arm) != arm {
				continue
			}
			for _, key := range o.imageKeys(lock.Setup(task, arm)) {
				pin, ok := lock.Images[key]
				if !ok {
					return nil, fmt.Errorf("the lock pins no image %s: freeze it again", key)
				}
				if _, ok := indexOf[pin.Digest]; !ok {
					one, err := describePin(store, pin, specs[key])
					if err != nil {
						return nil, err
					}
					one.key = key
					indexOf[pin.Digest], found = len(found), append(found, one)
				}
				one := &found[indexOf[pin.Digest]]
				if len(one.Tasks) == 0 || one.Tasks[len(one.Tasks)-1] != task {
					one.Tasks = append(one.Tasks, task)
				}
				if !slices.Contains(one.Arms, arm) {
					one.Arms = append(one.Arms, arm)
				}
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: the tasks are %s, and the arms %s", errNoMatch,
			cli.Abridged(lock.Protocol.Tasks.Names()), cli.Abridged(lock.Protocol.Arms.Names()))
	}
	return found, nil
}

func (o *targetOptions) imageKeys(setup protocol.Setup) []string {
	keys := []string{setup.ImageKey}
	if o.task != "" || o.arm != "" {
		return keys
	}
	if setup.Review != nil {
		keys = append(keys, setup.ReviewImageKey)
	}
	for _, name := range setup.Checks.Names() {
		keys = append(keys, setup.CheckImage(name))
	}
	return keys
}

func describePin(store *images.Store, pin protocol.ImagePin, spec protocol.ImageSpec) (foundImage, error) {
	found := foundImage{
		Digest: pin.Digest, Arch: pin.Arch, Base: pin.Base, Env: pin.Env,
		Client: strings.TrimSpace(spec.Client + " " + pin.Client), Inventory: &inventory.Inventory{},
	}
	if image, err := store.Get(pin.Digest); err == nil {
		found.image, found.Cached, found.Layers = image, true, image.Layers
	}
	if err := json.Unmarshal(pin.Inventory, found.Inventory); err != nil {
		return found, fmt.Errorf("the lock's inventory of %s: %w", pin.Digest, err)
	}
	return found, nil
}

// IsReference reports whether --image names a base image in a registry.
// It must have a tag or a digest, so that a mistyped path is never sent there.
func IsReference(name string) bool {
	_, err := os.Stat(name)
	return err != nil && strings.Contains(path.Base(name), ":") && !digestPrefix.MatchString(strings.ToLower(name))
}

// ForTrial finds the image that --image names for a trial: the only one there, or that of the same task and arm.
func ForTrial(cmd *cobra.Command, target string, trial traces.Planned) (*images.Image, error) {
	found, err := (&targetOptions{task: trial.Task, arm: trial.Arm}).find(cmd, target, true)
	if errors.Is(err, errNoMatch) {
		found, err = (&targetOptions{}).find(cmd, target, true)
	}
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%s has %d images, and none that is for %s: give the digest of one", target, len(found), trial.ID)
	}
	return found[0].image, nil
}
