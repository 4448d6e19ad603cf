package podman

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/guest/probe"
)

// usualMount matches what Podman mounts in any container. The last two are those of a host in FIPS mode.
var usualMount = regexp.MustCompile(`^/(|(proc|sys)(/.*)?|dev(/(pts|shm|mqueue|null|zero|full|tty|u?random))?|` +
	`etc/(hostname|resolv\.conf)|run/(\.containerenv|secrets)|etc/system-fips|(etc|usr/share)/crypto-policies/.*)$`)

// refuseAdditions refuses an engine whose settings add a folder or a device of its machine to every container. That can
// happen with a service that belljar did not start, and before Podman 4.5. Podman does not report such mounts, so before
// the first container belljar starts one that only lists them.
func (e *Engine) refuseAdditions(ctx context.Context, image sandbox.Image) error {
	e.additionsMu.Lock()
	defer e.additionsMu.Unlock()
	if e.addsNothing {
		return nil
	}
	container, err := e.start(ctx, sandbox.Spec{Image: image, Name: "mounts"}, nil, "probe", "walls")
	if err != nil {
		return err
	}
	defer func() { _ = container.Remove(context.WithoutCancel(ctx)) }() // If this fails, a later Sweep removes it.
	defer context.AfterFunc(ctx, func() { container.Close() })()
	var walls probe.Walls
	if err := json.NewDecoder(container).Decode(&walls); err != nil {
		return fmt.Errorf("list the mounts of a container on Podman: %w: check the engine with `belljar doctor`", err)
	}
	var inspected struct {
		HostConfig struct{ Devices []struct{ PathOnHost string } }
	}
	if err := e.call(ctx, http.MethodGet, "/containers/"+container.Name()+"/json", nil, &inspected); err != nil {
		return err
	}
	var added []string
	for _, mount := range walls.Mounts {
		if !usualMount.MatchString(mount.Path) {
			added = append(added, mount.Path)
		}
	}
	for _, device := range inspected.HostConfig.Devices {
		added = append(added, device.PathOnHost)
	}
	if added != nil {
		return fmt.Errorf("the settings of Podman would give the subject %s from its machine: "+
			"take that out of containers.conf or mounts.conf", strings.Join(added, ", "))
	}
	e.addsNothing = true
	return nil
}
