package containerspec

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
)

const (
	// Hostname is the same everywhere, so that a replay sees what the trial saw.
	Hostname = "localhost"
	// CPUPeriod is the period, in microseconds, of a CPU quota.
	CPUPeriod = 100_000
	// SharedMemory is the size of /dev/shm.
	SharedMemory = 64 << 20
	// ExitGrace is how long a removal waits for the supervisor to exit after its input has ended.
	// It nearly always does, and killing it would cost another call of the OCI runtime.
	ExitGrace = time.Second
	// CallTimeout limits a call that a working engine answers at once.
	CallTimeout = time.Minute
)

// Limits apply to the whole container, supervisor included. Zero means no limit.
type Limits struct {
	CPUQuota int64
	Memory   int64
	PIDs     int64
}

// WithHeadroom adds the supervisor's share to the subject's limits.
func WithHeadroom(subject sandbox.Limits) Limits {
	var limits Limits
	if subject.CPUs > 0 {
		// The kernel takes no quota under a millisecond.
		limits.CPUQuota = max(int64(math.Round(subject.CPUs*CPUPeriod)), 1000)
	}
	if subject.Memory > 0 {
		limits.Memory = subject.Memory + sandbox.HeadroomMemory
	}
	if subject.PIDs > 0 {
		limits.PIDs = subject.PIDs + sandbox.HeadroomPIDs
	}
	return limits
}

// Resources gives the limits as an OCI runtime takes them.
func (l Limits) Resources() *specs.LinuxResources {
	var resources specs.LinuxResources
	if l.CPUQuota > 0 {
		resources.CPU = &specs.LinuxCPU{Quota: &l.CPUQuota, Period: new(uint64(CPUPeriod))}
	}
	if l.Memory > 0 { // The second limit is for memory plus swap, so it allows no swap.
		resources.Memory = &specs.LinuxMemory{Limit: &l.Memory, Swap: &l.Memory}
	}
	if l.PIDs > 0 {
		resources.Pids = &specs.LinuxPids{Limit: l.PIDs}
	}
	return &resources
}

// Mount is a tmpfs, or else a new folder on the engine's disk.
type Mount struct {
	Path  string
	Size  int64
	Owner int
	Mode  uint32
}

// OnDisk says that the mount is no tmpfs. The supervisor sets its owner and limits its size.
func (m Mount) OnDisk(spec sandbox.Spec) bool {
	return spec.WorkspaceOnDisk && m.Path == incontainer.Workspace
}

// Options are the mount's options as the kernel takes them.
func (m Mount) Options() []string {
	options := strings.Split(fmt.Sprintf("rw,exec,nosuid,nodev,mode=%o,uid=%d,gid=%[2]d", m.Mode, m.Owner), ",")
	if m.Size > 0 {
		options = append(options, fmt.Sprintf("size=%d", m.Size))
	}
	return options
}

// Mounts lists a container's writable folders, parents first.
func Mounts(spec sandbox.Spec) ([]Mount, error) {
	size := spec.Limits.Workspace
	mounts := []Mount{{incontainer.Workspace, size, sandbox.UID, 0o755}, {incontainer.Home, size, sandbox.UID, 0o755}}
	if spec.NoWorkspace {
		mounts = nil
	}
	if !spec.WritableRoot { // With a writable root, the image's own /tmp can be part of the task.
		mounts = append(mounts, Mount{"/tmp", size, 0, 0o1777})
	}
	for i, dir := range slices.Concat(spec.Writable, spec.Protected) {
		mount := Mount{path.Clean(dir), size, sandbox.UID, 0o755}
		if i >= len(spec.Writable) {
			mount.Owner = 0
		}
		top, _, _ := strings.Cut(strings.TrimPrefix(mount.Path, "/"), "/")
		if !path.IsAbs(dir) || slices.Contains([]string{"", "proc", "sys", "dev", ".belljar"}, top) {
			return nil, fmt.Errorf("%q cannot be a writable folder: name an absolute path outside /proc, /sys, /dev and /.belljar", dir)
		}
		if !slices.ContainsFunc(mounts, func(m Mount) bool { return m.Path == mount.Path }) {
			mounts = append(mounts, mount)
		}
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	return mounts, nil
}

// LimitRemedy gives sandbox.Info.LimitRemedy for an engine that puts its containers in control groups.
func LimitRemedy(rootless, cgroupV2 bool) string {
	switch {
	case !rootless:
		return "enable those cgroup controllers in the kernel of its machine, or use another engine"
	case !cgroupV2:
		return "without root, limits need cgroup v2 and its machine has v1: " +
			"boot that with systemd.unified_cgroup_hierarchy=1, or use an engine that has root"
	}
	return "without root, limits need a login session of systemd (with the package dbus-user-session) that has those controllers: " +
		"put `Delegate=cpu memory pids` under [Service] in /etc/systemd/system/user@.service.d/delegate.conf, and restart the machine"
}

// RequireLimits gives an engine's description, or an error that names the requested limits that it would ignore.
func RequireLimits(ctx context.Context, engine sandbox.Runtime, asked sandbox.Limits) (sandbox.Info, error) {
	info, err := engine.Info(ctx)
	if err != nil {
		return info, err
	}
	var ignored []string
	for name, set := range map[string]bool{
		"cpus": asked.CPUs > 0, "memory": asked.Memory > 0, "pids": asked.PIDs > 0, "workspace": asked.Workspace > 0,
	} {
		if set && !slices.Contains(info.Enforced, name) {
			ignored = append(ignored, name)
		}
	}
	if ignored == nil {
		return info, nil
	}
	slices.Sort(ignored)
	return info, fmt.Errorf("%s %s would ignore the limit on %s: %s",
		info.Name, info.Version, strings.Join(ignored, ", "), info.LimitRemedy)
}

// Name makes a unique name that every engine accepts: at most 63 lower-case letters, digits and hyphens.
func Name(purpose string) string {
	words := strings.FieldsFunc(strings.ToLower(purpose), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name := strings.Join(append([]string{"belljar"}, words...), "-")
	return strings.TrimRight(name[:min(len(name), 50)], "-") + "-" + strings.ToLower(rand.Text()[:12])
}
