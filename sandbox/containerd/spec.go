package containerd

import (
	"fmt"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// runtimeSpec describes the container to the OCI runtime. disk is the folder for a workspace on disk.
func (e *Engine) runtimeSpec(id string, spec sandbox.Spec, disk specs.Mount) (*specs.Spec, error) {
	writable, err := containerspec.Mounts(spec)
	if err != nil {
		return nil, err
	}
	var capabilities []string
	for _, name := range sandbox.Capabilities(spec) {
		capabilities = append(capabilities, "CAP_"+name)
	}
	mount := func(path, kind, options string) specs.Mount {
		return specs.Mount{Destination: path, Type: kind, Source: kind, Options: strings.Split(options, ",")}
	}
	s := &specs.Spec{
		Version:  "1.0.2",
		Hostname: containerspec.Hostname,
		Root:     &specs.Root{Path: "rootfs", Readonly: !spec.WritableRoot},
		Process: &specs.Process{
			Args:            []string{incontainer.Supervisor, "serve"},
			Cwd:             "/",
			NoNewPrivileges: true,
			Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Permitted: capabilities, Effective: capabilities},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "nosuid,noexec,nodev"),
			mount("/dev", "tmpfs", "nosuid,strictatime,mode=755,size=64m"),
			mount("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
			mount("/dev/shm", "tmpfs", fmt.Sprintf("nosuid,noexec,nodev,mode=1777,size=%d", containerspec.SharedMemory)),
			mount("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
			mount("/sys", "sysfs", "nosuid,noexec,nodev,ro"),
			mount("/sys/fs/cgroup", "cgroup", "nosuid,noexec,nodev,ro"),
		},
		Linux: &specs.Linux{
			CgroupsPath: "/" + id, // A parent cgroup would be left behind after the removal.
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.MountNamespace}, {Type: specs.NetworkNamespace},
			},
			Seccomp: containerspec.Seccomp(),
			// As in Docker, any user can listen on any port of the container's loopback.
			Sysctl:    map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"},
			Resources: containerspec.WithHeadroom(spec.Limits).Resources(),
			MaskedPaths: []string{
				"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
				"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
			},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
	for _, m := range writable {
		made := mount(m.Path, "tmpfs", strings.Join(m.Options(), ","))
		if m.OnDisk(spec) {
			made.Type, made.Source, made.Options = disk.Type, disk.Source, append(disk.Options, "nosuid", "nodev")
		}
		s.Mounts = append(s.Mounts, made)
	}
	if !spec.WritableRoot { // Without the image's file, names are looked up at 127.0.0.1, as on the other engines.
		s.Linux.MaskedPaths = append(s.Linux.MaskedPaths, "/etc/resolv.conf")
	}
	if e.cgroups.unified { // Without it, /sys/fs/cgroup would show the machine's and not the container's.
		s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	resources := s.Linux.Resources
	resources.Devices = []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}} // The runtime adds the harmless ones, such as /dev/null.
	if resources.Memory != nil && !e.cgroups.swap {
		resources.Memory.Swap = nil
	}
	return s, nil
}
