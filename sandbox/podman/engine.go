package podman

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/errdefs"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
)

// Options choose the service, and how containers are run.
type Options struct {
	// Address is that of a running service, as unix:///PATH. If it is empty, CONTAINER_HOST gives it, or else DOCKER_HOST
	// if Podman answers there. With none of them the engine starts a service.
	Address string
	// Runtime names one of Podman's OCI runtimes. Empty is its default.
	Runtime string
}

// Engine is a Podman service.
type Engine struct {
	*dockerapi.Client
	options Options
	service service // used only if the options have no address

	infoMu  sync.Mutex
	info    *sandbox.Info
	seccomp string // the profile's path

	additionsMu sync.Mutex
	addsNothing bool
}

var _ sandbox.Runtime = (*Engine)(nil)

// Open prepares to use Podman. It starts no service yet.
func Open(ctx context.Context, options Options) (*Engine, error) {
	options.Address = cmp.Or(options.Address, os.Getenv("CONTAINER_HOST"))
	if address := os.Getenv("DOCKER_HOST"); options.Address == "" && answersAsPodman(ctx, address) {
		options.Address = address
	}
	e := &Engine{options: options}
	var err error
	if options.Address != "" {
		e.Client, err = connect(options.Address)
	} else if runtime.GOOS != "linux" {
		err = errors.New("Podman runs in a virtual machine here: " + //nolint:staticcheck // It starts with a name.
			"set CONTAINER_HOST to unix:// and the socket that `podman machine inspect` shows")
	} else if _, err = exec.LookPath("podman"); err != nil {
		err = errors.New("there is no podman on PATH: install Podman, which runs without root, or choose another --engine")
	} else {
		e.Client, err = dockerapi.Over("Podman", e.service.dial)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

func connect(address string) (*dockerapi.Client, error) {
	socket, isLocal := strings.CutPrefix(address, "unix://")
	if !isLocal {
		return nil, fmt.Errorf("cannot use Podman at %q, because it must read a file of belljar's: "+
			"run belljar on Podman's machine, or give an address like unix:///run/podman/podman.sock", address)
	}
	return dockerapi.Over("Podman", func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, socket) })
}

func answersAsPodman(ctx context.Context, address string) bool {
	client, err := connect(address)
	if err != nil {
		return false
	}
	defer client.API.Close()
	ctx, cancel := context.WithTimeout(ctx, containerspec.CallTimeout)
	defer cancel()
	return client.IsPodman(ctx)
}

// Close drops the connections, and stops the service if the engine started it. It does not remove the containers that Start returned.
func (e *Engine) Close() error {
	defer e.service.close()
	return e.API.Close()
}

// hostInfo is what belljar reads of `podman info`.
type hostInfo struct {
	Arch, CgroupManager, CgroupVersion string
	CgroupControllers                  []string
	Security                           struct{ Rootless, SeccompEnabled bool }
	IDMappings                         struct{ UIDMap, GIDMap []struct{ Size int } }
}

// Info describes the engine. The first successful answer is cached.
func (e *Engine) Info(ctx context.Context) (sandbox.Info, error) {
	e.infoMu.Lock()
	defer e.infoMu.Unlock()
	if e.info != nil {
		return *e.info, nil
	}
	// This call also starts the service, and Podman answers it by running several other programs.
	ctx, cancel := context.WithTimeout(ctx, 5*containerspec.CallTimeout)
	defer cancel()
	var system struct {
		Host    hostInfo
		Version struct{ Version string }
	}
	err := e.call(ctx, http.MethodGet, "/info", nil, &system)
	host := system.Host
	switch {
	case err != nil && e.options.Address != "":
		err = fmt.Errorf("no Podman service answers at %s: %w: start it, or unset CONTAINER_HOST", e.options.Address, err)
	case err != nil:
		err = fmt.Errorf("cannot use Podman: %w: check it with `podman info`", err)
	case !host.Security.SeccompEnabled:
		err = errors.New("this Podman cannot apply a seccomp profile: use a Podman and a kernel that have seccomp")
	case host.Security.Rootless && min(len(host.IDMappings.UIDMap), len(host.IDMappings.GIDMap)) < 2:
		err = errors.New("rootless Podman has no user ID to give the subject: " +
			"add a range of 65536 for your user to /etc/subuid and /etc/subgid, and run `podman system migrate`")
	default:
		e.seccomp, err = writeSeccompProfile()
	}
	if err != nil {
		return sandbox.Info{}, err
	}
	e.info = &sandbox.Info{
		Name: "podman", Version: system.Version.Version, Arch: host.Arch, Enforced: host.enforced(),
		LimitRemedy: containerspec.LimitRemedy(host.Security.Rootless, host.CgroupVersion == "v2"),
	}
	return *e.info, nil
}

// enforced lists the limits that hold. Without root, Podman gets control groups only from systemd under cgroup v2.
// Otherwise it still lists the machine's controllers, but leaves containers in its own group.
func (h hostInfo) enforced() (limits []string) {
	hasGroups := !h.Security.Rootless || h.CgroupVersion == "v2" && h.CgroupManager == "systemd"
	for controller, limit := range map[string]string{"cpu": "cpus", "memory": "memory", "pids": "pids"} {
		if hasGroups && slices.Contains(h.CgroupControllers, controller) {
			limits = append(limits, limit)
		}
	}
	return slices.Sorted(slices.Values(append(limits, "workspace")))
}

// call makes a call of Podman's own API, as it has been since Podman 4, with JSON both ways.
func (e *Engine) call(ctx context.Context, method, path string, request, answer any) error {
	var encoded bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&encoded).Encode(request); err != nil {
			return err
		}
	}
	body, err := e.send(ctx, method, "/v4.0.0/libpod"+path, "application/json", &encoded)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(answer)
}

// send makes a request, and returns the body of a successful answer.
func (e *Engine) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://podman"+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := e.API.HTTPClient().Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // The address in it is made up.
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	refusal := struct{ Message string }{response.Status}
	_ = json.NewDecoder(response.Body).Decode(&refusal) // Without a message, the status has to do.
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%s: %w", refusal.Message, errdefs.ErrNotFound)
	}
	return nil, errors.New(refusal.Message)
}
