package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belljar/belljar/internal/incontainer"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/guest/probe"
)

func checkIsolation(ctx context.Context, r *checkRun) (string, error) {
	walls, err := probeNewContainer[probe.Walls](ctx, r, sandbox.Spec{}, "walls")
	if err != nil {
		return "", err
	}
	return "offline, read-only, unprivileged, no host mount, no io_uring", checkWalls(walls)
}

// checkWalls returns an error that names every isolation fault that the probe found.
func checkWalls(w probe.Walls) error {
	var faults []string
	require := func(holds bool, format string, args ...any) {
		if !holds {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	require(slices.Equal(w.Interfaces, []string{"lo"}), "the network interfaces that are up are %v, not lo alone", w.Interfaces)
	require(strings.Contains(w.Hosts, "localhost"), "/etc/hosts does not name localhost")
	require(w.UID == sandbox.UID, "the subject's user is %d", w.UID)
	for _, set := range []string{"CapEff", "CapPrm", "CapAmb"} {
		require(w.Status[set] == "0000000000000000", "the subject's %s is %q", set, w.Status[set])
	}
	require(w.Status["NoNewPrivs"] == "1", "the subject can gain privileges")
	require(w.Status["Seccomp"] == "2", "the subject has no seccomp filter")
	require(len(w.Environment) == 0, "the subject's environment holds %d variables that nobody set", len(w.Environment))
	require(len(w.Work) == 0, "the workspace starts with %v", w.Work)
	require(w.WriteImage == "EROFS", "a write to the image gives %s, not EROFS", w.WriteImage)
	require(w.WriteWork == "ok", "a write to the workspace gives %s", w.WriteWork)
	require(w.SignalSupervisor == "EPERM", "a signal to the supervisor gives %s, not EPERM", w.SignalSupervisor)
	require(w.ReadSupervisor == "EACCES", "a read of the supervisor gives %s, not EACCES", w.ReadSupervisor)
	require(w.IOURing == "ENOSYS", "io_uring gives %s, not ENOSYS", w.IOURing)
	require(w.Clone3 == "ENOSYS", "clone3 gives %s, not the ENOSYS on which the C library falls back", w.Clone3)
	require(w.Namespace == "EPERM", "a new namespace gives %s, not EPERM", w.Namespace)
	for _, mount := range w.Mounts {
		require(!strings.Contains(mount.Path, "/serviceaccount"), "a service account's token is at %s", mount.Path)
		switch {
		case slices.Contains([]string{"proc", "sysfs", "tmpfs", "devtmpfs", "devpts", "mqueue", "cgroup", "cgroup2"}, mount.Type):
		case slices.Contains([]string{"/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv"}, mount.Path),
			strings.HasPrefix(mount.Path, incontainer.Belljar+"/"):
			// These are the engine's own.
			require(!mount.Writable, "the subject can write %s", mount.Path)
		default:
			require(false, "%s is mounted from the host (%s)", mount.Path, mount.Type)
		}
	}
	if faults != nil {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}

func checkWitness(ctx context.Context, r *checkRun) (string, error) {
	box, err := r.open(ctx, sandbox.Spec{})
	if err != nil {
		return "", err
	}
	var events bytes.Buffer
	process, _, err := runProbe(ctx, box, sandbox.Command{Kernel: &events}, "walls")
	switch {
	case err != nil:
		return "", err
	case process.Unobserved != "":
		return "", fmt.Errorf("no trial could be found clean here: %s", process.Unobserved)
	case !bytes.Contains(events.Bytes(), []byte("/etc/hosts")):
		return "", errors.New("it missed a file that was opened")
	}
	return "it saw a file opened", nil
}

// checkFresh opens several containers at once, because an engine may take shortcuts only in a batch.
func checkFresh(ctx context.Context, r *checkRun) (string, error) {
	const count = 6
	namespaces := map[string]bool{}
	for range count {
		walls, err := probeNewContainer[probe.Walls](ctx, r, sandbox.Spec{}, "walls")
		if err == nil {
			err = checkWalls(walls) // Each leaves a file in its workspace, which the next must not find.
		}
		if err != nil {
			return "", err
		}
		namespaces[walls.NetworkSpace] = true
	}
	if len(namespaces) != count {
		return "", fmt.Errorf("%d containers share %d network namespaces", count, len(namespaces))
	}
	return fmt.Sprintf("%d containers share no files and no loopback", count), nil
}

func checkFolders(ctx context.Context, r *checkRun) (string, error) {
	box, err := r.open(ctx, sandbox.Spec{Writable: []string{"/state/deep", incontainer.Workspace}, Protected: []string{incontainer.Check}})
	if err != nil {
		return "", err
	}
	for _, dir := range []string{"/state/deep", "/dev/shm"} {
		if _, err := probeResult[int](ctx, box, sandbox.Command{}, "fill", 1, dir); err != nil {
			return "", err
		}
	}
	if err := putFile(ctx, box, incontainer.Check, sandbox.OwnerRoot, []byte("frozen")); err != nil {
		return "", err
	}
	_, err = probeResult[int](ctx, box, sandbox.Command{}, "fill", 1, incontainer.Check)
	if err == nil || !strings.Contains(err.Error(), "permission denied") {
		return "", errors.Join(errors.New("the subject is not kept from writing a protected folder"), err)
	}
	return "the subject writes a writable folder, and not a protected one", nil
}

func checkWritableRoot(ctx context.Context, r *checkRun) (string, error) {
	box, err := r.open(ctx, sandbox.Spec{WritableRoot: true})
	if err != nil {
		return "", err
	}
	w, err := probeResult[probe.Walls](ctx, box, sandbox.Command{Root: true}, "walls")
	if err != nil {
		return "", err
	}
	if w.UID != 0 || w.WriteImage != "ok" || !slices.Equal(w.Interfaces, []string{"lo"}) || w.Namespace != "EPERM" {
		return "", fmt.Errorf("user %d, a write to the image gives %s, a new namespace gives %s, and %v are up",
			w.UID, w.WriteImage, w.Namespace, w.Interfaces)
	}
	return "root writes the image, and is still offline", nil
}
