package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/namespaces"
	"github.com/hashicorp/go-multierror"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Options choose how containers are run.
type Options struct {
	// Runtime names a shim. Empty is io.containerd.runc.v2.
	Runtime string
}

// Engine is a containerd daemon.
type Engine struct {
	client      *containerd.Client
	address     string
	namespace   string
	snapshotter string
	runtime     string
	cgroups     cgroups

	infoMu sync.Mutex
	info   *sandbox.Info

	images containerspec.LoadedImages // each by the name of its unpacked snapshot
}

var _ sandbox.Runtime = (*Engine)(nil)

// Open connects to containerd. Like ctr it reads CONTAINERD_ADDRESS, CONTAINERD_NAMESPACE and
// CONTAINERD_SNAPSHOTTER, but its default namespace is belljar.
func Open(options Options) (*Engine, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("containerd must run on the same Linux machine as belljar: use --engine docker")
	}
	e := &Engine{
		address:     strings.TrimPrefix(cmp.Or(os.Getenv("CONTAINERD_ADDRESS"), "/run/containerd/containerd.sock"), "unix://"),
		namespace:   cmp.Or(os.Getenv("CONTAINERD_NAMESPACE"), "belljar"),
		snapshotter: cmp.Or(os.Getenv("CONTAINERD_SNAPSHOTTER"), "overlayfs"),
		runtime:     cmp.Or(options.Runtime, "io.containerd.runc.v2"),
		cgroups:     readCgroups(os.DirFS("/sys/fs/cgroup")),
	}
	// Dial first, because containerd's client would retry a missing socket until its timeout.
	conn, err := net.DialTimeout("unix", e.address, containerspec.CallTimeout)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("you may not use containerd at %s: run belljar as root, or choose another --engine", e.address)
	} else if err != nil {
		return nil, fmt.Errorf("no containerd answers at %s: install or start it, set CONTAINERD_ADDRESS, or choose another --engine",
			e.address)
	}
	conn.Close()
	e.client, err = containerd.New(e.address, containerd.WithDefaultRuntime(e.runtime))
	if err != nil {
		return nil, fmt.Errorf("what listens at %s is not containerd: %w: set CONTAINERD_ADDRESS to containerd's socket", e.address, err)
	}
	return e, nil
}

// Close drops the connection. It leaves containers as they are.
func (e *Engine) Close() error { return e.client.Close() }

func (e *Engine) withNamespace(ctx context.Context) context.Context {
	return namespaces.WithNamespace(ctx, e.namespace)
}

// Info describes the engine. The first successful answer is cached.
func (e *Engine) Info(ctx context.Context) (sandbox.Info, error) {
	e.infoMu.Lock()
	defer e.infoMu.Unlock()
	if e.info == nil {
		ctx, cancel := context.WithTimeout(e.withNamespace(ctx), containerspec.CallTimeout)
		defer cancel()
		version, err := e.client.Version(ctx)
		if err != nil {
			return sandbox.Info{}, fmt.Errorf("containerd at %s does not answer properly: %w: check it with `ctr version`", e.address, err)
		}
		enforced := append(e.cgroups.enforced, "workspace")
		e.info = &sandbox.Info{Name: "containerd", Version: version.Version, Arch: runtime.GOARCH, Enforced: enforced}
		e.info.LimitRemedy = containerspec.LimitRemedy(false, e.cgroups.unified)
	}
	return *e.info, nil
}

// Sweep removes the containers whose owner has died.
func (e *Engine) Sweep(ctx context.Context) (int, error) {
	listed, err := e.client.ContainerService().List(e.withNamespace(ctx), fmt.Sprintf("labels.%q", owner.Label))
	if err != nil {
		return 0, fmt.Errorf("list containerd's containers: %w", err)
	}
	var removed int
	var failures *multierror.Error
	for _, c := range listed {
		mark := c.Labels[owner.Label]
		if !owner.Dead(mark, c.CreatedAt, false) {
			continue
		}
		state, _ := e.client.TaskService().Get(e.withNamespace(ctx), &tasks.GetRequest{ContainerID: c.ID})
		if !owner.Dead(mark, c.CreatedAt, state.GetProcess().GetStatus() == task.Status_RUNNING) {
			continue
		}
		if err := e.remove(ctx, c.ID, c.Snapshotter); err != nil {
			failures = multierror.Append(failures, err)
		} else {
			removed++
		}
	}
	return removed, failures.ErrorOrNil()
}
