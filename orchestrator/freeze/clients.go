package freeze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/belljar/belljar/clients"
	"github.com/belljar/belljar/images/build"
	"github.com/belljar/belljar/orchestrator/lockimage"
	"github.com/belljar/belljar/orchestrator/rehearse"
	"github.com/belljar/belljar/orchestrator/trial"
	"github.com/belljar/belljar/protocol/fault"
)

// registryTimeout bounds one question to the npm registry.
const registryTimeout = time.Minute

func latestVersion(kind string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), registryTimeout)
	defer cancel()
	return build.LatestVersion(ctx, kind, runtime.GOARCH)
}

// CheckVersions refuses each client's version that cannot be installed. Where the registry cannot be asked, it adds a warning.
func (f *Frozen) CheckVersions(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	arch, seen := runtime.GOARCH, map[build.Client]bool{}
	if f.Previous != nil {
		arch = cmp.Or(f.Previous.Arch, arch)
	}
	var faults []fault.Fault
	for _, subject := range f.Protocol.Subjects() {
		client, pkg := build.Client{Kind: subject.Client.Kind, Version: subject.Client.Version}, clients.Of(subject.Client.Kind).Package()
		if pkg == nil || pkg.TestedVersion == client.Version || seen[client] {
			continue
		}
		seen[client] = true
		key := subject.ClientKey + ".version"
		if err := lockimage.CheckVersion(ctx, client, arch); errors.Is(err, build.ErrNoSuchVersion) {
			faults = append(faults, f.Protocol.Fault(key, "%v", err))
		} else if err != nil {
			f.Warnings = append(f.Warnings, f.Protocol.Fault(key, "was not checked, as npm could not be asked: %v", err).Error())
		}
	}
	return fault.Join(faults)
}

// pinStockTools starts the client of each arm with `tools: stock` that has no list yet, and writes what it offers into the lock.
func (f *Frozen) pinStockTools(ctx context.Context, options Options) error {
	var containers *trial.Containers
	for name, arm := range f.Lock.Protocol.Arms.All() {
		if arm.Client == nil || !arm.Client.Stock || arm.Client.Tools != nil {
			continue
		}
		if containers == nil {
			var err error
			if containers, err = f.openContainers(ctx, options); err != nil {
				return fmt.Errorf("`tools: stock` needs an engine, to start the client and pin what it offers: %w", err)
			}
			defer containers.Wait()
		}
		options.Log.Printf("starting the client of the arm %s once, at no cost, to pin its stock tools", name)
		tools, err := rehearse.OfferedTools(ctx, name, rehearse.Options{Lock: f.Lock, Source: f.Source, Containers: containers})
		if err != nil {
			return fmt.Errorf("pinning the stock tools of the arm %s: %w", name, err)
		}
		arm.Client.Tools = tools
	}
	return nil
}

// OpenContainers opens the options' engine, for work that must be done in containers before any trial.
func (o Options) OpenContainers(ctx context.Context) (*trial.Containers, error) {
	if o.Engine == nil {
		return nil, errors.New("none was given")
	}
	engine, err := o.Engine()
	if err != nil {
		return nil, err
	}
	return trial.OpenContainers(ctx, engine, o.Log)
}

func (f *Frozen) openContainers(ctx context.Context, options Options) (*trial.Containers, error) {
	containers, err := options.OpenContainers(ctx)
	if err != nil {
		return nil, err
	}
	return containers, containers.LoadImages(ctx, f.Lock, f.Source)
}
