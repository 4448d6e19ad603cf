package podman

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/belljar/belljar/internal/home"
	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/internal/newfile"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
	"github.com/belljar/belljar/sandbox/internal/dockerapi"
	"github.com/belljar/belljar/sandbox/internal/owner"
)

// Start runs the supervisor in a new container.
func (e *Engine) Start(ctx context.Context, spec sandbox.Spec) (sandbox.Container, error) {
	if _, err := containerspec.RequireLimits(ctx, e, spec.Limits); err != nil {
		return nil, err
	}
	mounts, err := containerspec.Mounts(spec)
	if err != nil {
		return nil, err
	}
	if err := e.refuseAdditions(ctx, spec.Image); err != nil {
		return nil, err
	}
	started, err := e.start(ctx, spec, mounts, "serve")
	if err != nil {
		return nil, err
	}
	return started, nil
}

// start runs the supervisor with args.
func (e *Engine) start(ctx context.Context, spec sandbox.Spec, mounts []containerspec.Mount, args ...string) (*dockerapi.Container, error) {
	return e.Run(ctx, spec, func(ctx context.Context, name, imageID string) error {
		request := e.describe(spec, mounts)
		request["name"], request["image"], request["command"] = name, imageID, args
		var created struct{ Warnings []string }
		if err := e.call(ctx, http.MethodPost, "/containers/create", request, &created); err != nil {
			return err
		}
		return dockerapi.RefuseDroppedLimits(created.Warnings)
	})
}

// object is a JSON object.
type object = map[string]any

// describe gives the request that creates a container. It names even the settings whose usual default is right,
// because containers.conf can change each default.
func (e *Engine) describe(spec sandbox.Spec, mounts []containerspec.Mount) object {
	private := object{"nsmode": "private"}
	request := object{
		"labels": object{owner.Label: owner.Mark()}, "oci_runtime": e.options.Runtime,

		"entrypoint": []string{incontainer.Supervisor}, "user": "0:0", "work_dir": "/",
		"stdin": true, "env_host": false, "httpproxy": false, "init": false, "systemd": "false", "sdnotifyMode": "ignore",
		"log_configuration": object{"driver": "none"}, "healthconfig": object{"Test": []string{"NONE"}}, "stop_timeout": 0,

		"netns": object{"nsmode": "none"}, "pidns": private, "ipcns": private, "utsns": private, "userns": object{"nsmode": "host"},
		"hostname": containerspec.Hostname, "use_image_hosts": true, "manage_password": false,
		// As in Docker, any user can listen on any port of the container's loopback.
		"sysctl": object{"net.ipv4.ip_unprivileged_port_start": "0"},

		"privileged": false, "cap_drop": []string{"ALL"}, "cap_add": sandbox.Capabilities(spec),
		"no_new_privileges": true, "seccomp_profile_path": e.seccomp,

		"read_only_filesystem": !spec.WritableRoot, "read_write_tmpfs": false, "image_volume_mode": "ignore",
		"cgroups_mode": "enabled",
	}
	masked := []string{"/run/secrets"} // where Red Hat's systems mount the host's subscription keys
	if !spec.WritableRoot {
		masked = append(masked, "/etc/resolv.conf") // Without it, names are looked up at 127.0.0.1, as on the other engines.
	}
	request["mask"] = masked
	if limits := containerspec.WithHeadroom(spec.Limits); limits != (containerspec.Limits{}) {
		request["resource_limits"] = limits.Resources()
	}
	// Beside a read-only image, Podman's own /dev/shm would be read-only too.
	shared := strings.Split(fmt.Sprintf("rw,noexec,nosuid,nodev,notmpcopyup,mode=1777,size=%d", containerspec.SharedMemory), ",")
	inMemory := []specs.Mount{tmpfs("/dev/shm", shared)}
	for _, folder := range mounts {
		if folder.OnDisk(spec) { // A volume with no name is removed with its container.
			request["volumes"] = []object{{"Dest": folder.Path, "Options": []string{"nocopy"}}}
		} else {
			inMemory = append(inMemory, tmpfs(folder.Path, tmpfsOptions(folder)))
		}
	}
	request["mounts"] = inMemory
	return request
}

func tmpfs(path string, options []string) specs.Mount {
	return specs.Mount{Destination: path, Type: "tmpfs", Source: "tmpfs", Options: options}
}

// tmpfsOptions gives a folder's options in a form that Podman takes. Podman has no option for the owner of a tmpfs,
// but hands the value of mode to the kernel as it is, so the owner is written after the mode.
func tmpfsOptions(folder containerspec.Mount) []string {
	options := folder.Options()
	mode := slices.IndexFunc(options, func(option string) bool { return strings.HasPrefix(option, "mode=") })
	options = slices.Replace(options, mode, mode+3, strings.Join(options[mode:mode+3], ","))
	return append(options, "notmpcopyup")
}

// writeSeccompProfile puts the profile in the cache, because Podman takes it only as a file, and returns its path.
func writeSeccompProfile() (string, error) {
	profile, err := json.Marshal(containerspec.Seccomp())
	if err != nil {
		return "", err
	}
	cache, err := home.Cache()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, fmt.Sprintf("seccomp-%.8x.json", sha256.Sum256(profile)))
	return path, newfile.Replace(path, 0o644, func(w io.Writer) error {
		_, err := w.Write(profile)
		return err
	})
}
