package docker

import (
	"context"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Start runs the supervisor in a new container.
func (e *Engine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	info, err := containerspec.RequireLimits(ctx, e, spec.Limits)
	if err != nil {
		return nil, err
	}
	if source := e.hostFilesSource(info, spec); source != "" {
		if c, err := e.start(ctx, spec, source, "serve"); err == nil {
			return c, nil
		}
		e.hostFiles.abandon(source)
	}
	c, err := e.start(ctx, spec, "", "serve")
	if err != nil {
		return nil, err
	}
	return c, nil
}

// start runs the supervisor with args. source is empty, or the container whose host files it uses.
func (e *Engine) start(ctx context.Context, spec sandbox.Spec, source string, args ...string) (*dockerapi.Container, error) {
	config, host, err := e.configure(spec)
	if err != nil {
		return nil, err
	}
	config.Cmd = args
	if source != "" {
		config.NetworkDisabled, host.NetworkMode = true, container.NetworkMode("container:"+source)
	} else {
		// Without these, /etc/resolv.conf would be a copy of the host's.
		config.Hostname, host.DNS, host.DNSSearch = containerspec.Hostname, []string{"127.0.0.1"}, []string{"."}
	}
	return e.Run(ctx, spec, func(ctx context.Context, name, imageID string) error {
		config.Image = imageID
		created, err := e.API.ContainerCreate(ctx, config, host, nil, nil, name)
		if err != nil {
			return err
		}
		return dockerapi.RefuseDroppedLimits(created.Warnings)
	})
}

func (e *Engine) configure(spec sandbox.Spec) (*container.Config, *container.HostConfig, error) {
	mounts, err := containerspec.Mounts(spec)
	if err != nil {
		return nil, nil, err
	}
	config := &container.Config{
		Entrypoint:   []string{incontainer.Supervisor},
		User:         "0:0",
		WorkingDir:   "/",
		Labels:       map[string]string{owner.Label: owner.Mark()},
		Healthcheck:  &container.HealthConfig{Test: []string{"NONE"}},
		AttachStdin:  true,
		AttachStdout: true,
		AttachStderr: true,
		OpenStdin:    true,
		StdinOnce:    true, // The supervisor's input ends when belljar does.
	}
	limits := containerspec.WithHeadroom(spec.Limits)
	host := &container.HostConfig{
		Runtime:        e.options.Runtime,
		NetworkMode:    "none",
		IpcMode:        container.IPCModePrivate,
		ShmSize:        containerspec.SharedMemory,
		Init:           new(false),
		ReadonlyRootfs: !spec.WritableRoot,
		Tmpfs:          map[string]string{},
		CapDrop:        []string{"ALL"},
		CapAdd:         sandbox.Capabilities(spec),
		SecurityOpt:    []string{"no-new-privileges", "seccomp=" + e.seccomp},
		LogConfig:      container.LogConfig{Type: "none"},
		Resources:      container.Resources{Memory: limits.Memory, MemorySwap: limits.Memory},
	}
	if limits.CPUQuota > 0 {
		host.CPUQuota, host.CPUPeriod = limits.CPUQuota, containerspec.CPUPeriod
	}
	if limits.PIDs > 0 {
		host.PidsLimit = &limits.PIDs
	}
	for _, folder := range mounts {
		if folder.OnDisk(spec) { // A volume with no name is removed with its container.
			volume := mount.Mount{Type: mount.TypeVolume, Target: folder.Path, VolumeOptions: &mount.VolumeOptions{NoCopy: true}}
			host.Mounts = append(host.Mounts, volume)
		} else {
			host.Tmpfs[folder.Path] = strings.Join(folder.Options(), ",")
		}
	}
	return config, host, nil
}
