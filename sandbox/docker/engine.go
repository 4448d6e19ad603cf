package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/docker/docker/client"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
)

// Options choose how containers are run.
type Options struct {
	// Runtime names one of the engine's OCI runtimes. Empty is its default.
	Runtime string
}

// Engine is a Docker engine.
type Engine struct {
	*dockerapi.Client
	address string
	options Options
	seccomp string

	infoMu sync.Mutex
	info   *sandbox.Info

	hostFiles hostFiles
}

var _ sandbox.Runtime = (*Engine)(nil)

// PodmanError says that the engine at Docker's address is Podman, which the package podman runs.
type PodmanError struct{ Address string }

func (e PodmanError) Error() string { return "the engine at " + e.Address + " is Podman" }

// Open prepares to use the engine that the docker command would. It makes no call yet.
func Open(options Options) (*Engine, error) {
	api, address, err := connect()
	if err != nil {
		return nil, err
	}
	seccomp, err := json.Marshal(containerspec.Seccomp())
	if err != nil {
		return nil, err
	}
	shared := &dockerapi.Client{API: api, Product: "Docker"}
	return &Engine{Client: shared, address: address, options: options, seccomp: string(seccomp)}, nil
}

// Close drops the connections. It does not remove the containers that Start returned.
func (e *Engine) Close() error { return errors.Join(e.hostFiles.close(), e.API.Close()) }

// Info describes the engine. The first successful answer is cached.
func (e *Engine) Info(ctx context.Context) (sandbox.Info, error) {
	e.infoMu.Lock()
	defer e.infoMu.Unlock()
	if e.info != nil {
		return *e.info, nil
	}
	ctx, cancel := context.WithTimeout(ctx, containerspec.CallTimeout)
	defer cancel()
	system, err := e.API.Info(ctx)
	switch {
	case errors.Is(err, os.ErrPermission):
		err = fmt.Errorf("you may not use the Docker engine at %s: join the group docker, or set DOCKER_HOST to an engine of your own",
			e.address)
	case client.IsErrConnectionFailed(err):
		err = fmt.Errorf("no Docker engine answers at %s: install or start Docker, set DOCKER_HOST, or choose another --engine", e.address)
	case err != nil:
		err = fmt.Errorf("the Docker engine at %s does not answer properly: %w: check it with `docker info`, or set DOCKER_HOST",
			e.address, err)
	case e.IsPodman(ctx):
		err = PodmanError{Address: e.address}
	case system.OSType != "linux":
		err = fmt.Errorf("the Docker engine at %s runs %s containers: switch it to Linux containers", e.address, system.OSType)
	case !slices.ContainsFunc(system.SecurityOptions, func(option string) bool { return strings.HasPrefix(option, "name=seccomp") }):
		err = fmt.Errorf("the Docker engine at %s cannot apply a seccomp profile: use an engine and a kernel that have seccomp", e.address)
	case e.options.Runtime != "" && !slices.Contains(slices.Collect(maps.Keys(system.Runtimes)), e.options.Runtime):
		err = fmt.Errorf("the Docker engine at %s has no runtime %q: `docker info` lists those that it has", e.address, e.options.Runtime)
	}
	if err != nil {
		return sandbox.Info{}, err
	}
	info := sandbox.Info{Name: "docker", Version: system.ServerVersion, Arch: system.Architecture}
	if arch, ok := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[info.Arch]; ok {
		info.Arch = arch
	}
	for name, enforced := range map[string]bool{"cpus": system.CPUCfsQuota, "memory": system.MemoryLimit, "pids": system.PidsLimit} {
		if enforced && system.CgroupDriver != "none" {
			info.Enforced = append(info.Enforced, name)
		}
	}
	info.Enforced = append(info.Enforced, "workspace")
	slices.Sort(info.Enforced)
	info.LimitRemedy = containerspec.LimitRemedy(slices.Contains(system.SecurityOptions, "name=rootless"), system.CgroupVersion == "2")
	e.info = &info
	return info, nil
}
