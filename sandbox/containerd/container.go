package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/containers"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/containerd/events"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Start runs the supervisor in a new container.
func (e *Engine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	if _, err := containerspec.RequireLimits(ctx, e, spec.Limits); err != nil {
		return nil, err
	}
	c, err := e.start(ctx, spec)
	if errdefs.IsNotFound(err) {
		e.images.Forget(spec.Image.Digest) // The engine has lost it since it was loaded.
		c, err = e.start(ctx, spec)
	}
	return c, err
}

func (e *Engine) start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	parent, err := e.snapshot(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	// The calls are not cancelled: a cancelled one could still create its task after the removal below.
	uninterrupted, cancel := context.WithTimeout(e.withNamespace(context.WithoutCancel(ctx)), 5*containerspec.CallTimeout)
	defer cancel()
	c := &runningContainer{engine: e, id: containerspec.Name(spec.Name), stderrDone: make(chan struct{})}
	subscription, unsubscribe := context.WithCancel(e.withNamespace(context.Background()))
	c.unsubscribe = unsubscribe
	c.oomEvents, _ = e.client.Subscribe(subscription, fmt.Sprintf(`topic=="/tasks/oom",event.container_id==%q`, c.id))
	if err := cmp.Or(c.launch(uninterrupted, spec, parent), ctx.Err()); err != nil {
		_ = c.Remove(context.WithoutCancel(ctx)) // If this fails, a later Sweep removes it.
		return nil, fmt.Errorf("start a container on containerd: %w", err)
	}
	return c, nil
}

// runningContainer is a container and the pipes that carry its standard streams.
type runningContainer struct {
	engine      *Engine
	id          string
	pipes       [3]*os.File // standard input, output and error
	stderr      containerspec.Tail
	stderrDone  chan struct{} // closed at the end of standard error
	oomEvents   <-chan *events.Envelope
	unsubscribe func()
}

// pipePath is in the socket's folder, the only one that the daemon is sure to share with a belljar in a container.
func (e *Engine) pipePath(id string, stream int) string {
	path, _ := filepath.Abs(fmt.Sprintf("%s/%s.%d", filepath.Dir(e.address), id, stream))
	return path
}

func (e *Engine) unlinkPipes(id string) {
	for stream := range 3 {
		_ = os.Remove(e.pipePath(id, stream)) // Usually launch has removed them.
	}
}

// workspaceSuffix follows a container's id in the name of the snapshot that holds a workspace on disk.
const workspaceSuffix = "-work"

func (c *runningContainer) launch(ctx context.Context, spec sandbox.Spec, parent string) error {
	e := c.engine
	var disk specs.Mount
	if spec.WorkspaceOnDisk {
		// The lease keeps the empty snapshot until the container's record refers to it.
		leased, release, err := e.client.WithLease(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = release(ctx) }() // Otherwise it expires.
		mounts, err := e.client.SnapshotService(e.snapshotter).Prepare(leased, c.id+workspaceSuffix, "")
		if err != nil {
			return err
		}
		disk = specs.Mount{Type: mounts[0].Type, Source: mounts[0].Source, Options: mounts[0].Options}
	}
	runtimeSpec, err := e.runtimeSpec(c.id, spec, disk)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(runtimeSpec)
	if err != nil {
		return err
	}
	labels := map[string]string{owner.Label: owner.Mark(), "containerd.io/gc.ref.snapshot." + e.snapshotter: c.id + workspaceSuffix}
	// The record comes first: it protects the snapshot from garbage collection, and Sweep finds the container by it.
	if _, err := e.client.ContainerService().Create(ctx, containers.Container{
		ID:          c.id,
		Labels:      labels,
		Image:       containerspec.ImageName(spec.Image.Digest),
		Runtime:     containers.RuntimeInfo{Name: e.runtime},
		Spec:        &anypb.Any{TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/Spec", Value: encoded},
		Snapshotter: e.snapshotter,
		SnapshotKey: c.id,
	}); err != nil {
		return err
	}
	mounts, err := e.client.SnapshotService(e.snapshotter).Prepare(ctx, c.id, parent)
	if err != nil {
		return err
	}
	// With these modes no open waits for the shim, and the outputs reach their end when the shim closes them.
	for stream, mode := range []int{os.O_RDWR, os.O_RDONLY, os.O_RDONLY} {
		path := e.pipePath(c.id, stream)
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			return fmt.Errorf("make the pipe %s: %w: belljar must be able to write the folder of containerd's socket", path, err)
		}
		c.pipes[stream], err = os.OpenFile(path, mode|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
	}
	create := &tasks.CreateTaskRequest{ContainerID: c.id, Stdin: c.pipes[0].Name(), Stdout: c.pipes[1].Name(), Stderr: c.pipes[2].Name()}
	for _, m := range mounts {
		create.Rootfs = append(create.Rootfs, &types.Mount{Type: m.Type, Source: m.Source, Options: m.Options})
	}
	if _, err := e.client.TaskService().Create(ctx, create); err != nil {
		return errdefs.FromGRPC(err)
	}
	e.unlinkPipes(c.id)
	go func() {
		defer close(c.stderrDone)
		_, _ = io.Copy(&c.stderr, c.pipes[2])
	}()
	// The shim keeps standard input open until this call. After it, the input ends when belljar exits.
	if _, err := e.client.TaskService().CloseIO(ctx, &tasks.CloseIORequest{ContainerID: c.id, Stdin: true}); err != nil {
		return errdefs.FromGRPC(err)
	}
	_, err = e.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: c.id})
	return errdefs.FromGRPC(err)
}

func (c *runningContainer) Read(p []byte) (int, error) { return c.pipes[1].Read(p) }

func (c *runningContainer) Write(p []byte) (int, error) { return c.pipes[0].Write(p) }

// Close leaves standard error open for Exit.
func (c *runningContainer) Close() error {
	c.pipes[0].Close()
	c.pipes[1].Close()
	return nil
}

func (c *runningContainer) Paused(ctx context.Context) bool {
	got, err := c.engine.client.TaskService().Get(c.engine.withNamespace(ctx), &tasks.GetRequest{ContainerID: c.id})
	return err == nil && got.GetProcess().GetStatus() == task.Status_PAUSED
}

func (c *runningContainer) Exit(ctx context.Context) (sandbox.Exit, error) {
	ended, err := c.engine.client.TaskService().Wait(c.engine.withNamespace(ctx), &tasks.WaitRequest{ContainerID: c.id})
	if err != nil {
		return sandbox.Exit{}, fmt.Errorf("wait for container %s: %w", c.id, errdefs.FromGRPC(err))
	}
	// The end of standard error and the out-of-memory event can both arrive after the exit.
	lateEvents, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	select {
	case <-c.stderrDone:
	case <-lateEvents.Done():
	}
	exit := sandbox.Exit{Code: int(ended.ExitStatus), Detail: c.stderr.String()}
	if exit.Code == 128+int(syscall.SIGKILL) {
		select {
		case event := <-c.oomEvents:
			exit.OOMKilled = event != nil
		case <-lateEvents.Done():
		}
	}
	return exit, nil
}

func (c *runningContainer) Remove(ctx context.Context) error {
	c.unsubscribe()
	c.Close()
	c.pipes[2].Close()
	return c.engine.remove(ctx, c.id, c.engine.snapshotter)
}

// remove removes a container's task, snapshot and record. The record goes last, so that Sweep can finish a failed removal.
func (e *Engine) remove(ctx context.Context, id, snapshotter string) error {
	ctx, cancel := context.WithTimeout(e.withNamespace(ctx), containerspec.CallTimeout)
	defer cancel()
	e.unlinkPipes(id)
	err := e.removeTask(ctx, id)
	for _, snapshot := range []string{id, id + workspaceSuffix} {
		if err == nil {
			err = ignoreNotFound(e.client.SnapshotService(snapshotter).Remove(ctx, snapshot))
		}
	}
	if err == nil {
		err = ignoreNotFound(e.client.ContainerService().Delete(ctx, id))
	}
	if err != nil {
		return fmt.Errorf("remove container %s: %w", id, err)
	}
	return nil
}

func (e *Engine) removeTask(ctx context.Context, id string) error {
	service := e.client.TaskService()
	grace, cancel := context.WithTimeout(ctx, containerspec.ExitGrace)
	_, err := service.Wait(grace, &tasks.WaitRequest{ContainerID: id})
	cancel()
	if ignoreNotFound(err) != nil {
		_, killErr := service.Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(syscall.SIGKILL)})
		_, err := service.Wait(ctx, &tasks.WaitRequest{ContainerID: id})
		if ignoreNotFound(err) != nil {
			return errors.Join(errdefs.FromGRPC(killErr), errdefs.FromGRPC(err))
		}
	}
	_, err = service.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	return ignoreNotFound(errdefs.FromGRPC(err))
}
