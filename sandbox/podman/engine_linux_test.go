package podman

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/images"
	"github.com/belljar/belljar/sandbox"
	"github.com/belljar/belljar/sandbox/conformance"
	"github.com/belljar/belljar/sandbox/sandboxtest"
	"github.com/belljar/belljar/test/batchtest"
)

func TestWithRoot(t *testing.T) {
	t.Parallel()
	sandboxtest.RunOnScratchEngine(t, "podman", "^Test(OnPodman|AsRoot)", freezeStudy(t))
}

func TestRootless(t *testing.T) {
	t.Parallel()
	sandboxtest.RunOnScratchEngine(t, "rootless-podman", "^Test(OnPodmanConformance|AsUser)")
}

func TestSoakOtherPodmans(t *testing.T) {
	batchtest.SoakSize(t, 0, 0)
	const debian12 = "BELLJAR_TEST_PODMAN_SUITE=bookworm"
	sandboxtest.RunOnScratchEngine(t, "rootless-podman", "^Test(OnPodman|AsUser)")
	sandboxtest.RunOnScratchEngine(t, "rootless-podman", "^Test(OnPodman|AsUser)", debian12)
	sandboxtest.RunOnScratchEngine(t, "podman", "^Test(OnPodman|AsRoot)", debian12, freezeStudy(t))
}

// TestSoakCgroupV2 tests what needs cgroup v2: the limits of rootless Podman and Docker, and the kill of a whole container.
func TestSoakCgroupV2(t *testing.T) {
	if batchtest.SoakSize(t, 0, 1) == 0 {
		t.Skip("`make soak` runs this")
	}
	dir := t.TempDir()
	sandboxtest.InstallBelljar(t, dir)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	machine := exec.Command("../../scripts/with-vm", "--arch", runtime.GOARCH, dir, "bash", "/work/cgroup-v2.sh")
	machine.Stdout, machine.Stderr = t.Output(), t.Output()
	require.NoError(t, machine.Run())
}

func open(t *testing.T) *Engine {
	t.Helper()
	sandboxtest.OnScratchEngine(t)
	engine, err := Open(t.Context(), Options{})
	require.NoError(t, err)
	t.Cleanup(func() { engine.Close() })
	return engine
}

func (e *Engine) list(ctx context.Context) (all []sandboxtest.Listed, err error) {
	var listed []struct {
		Labels map[string]string
		State  string
	}
	err = e.call(ctx, http.MethodGet, "/containers/json?all=true", nil, &listed)
	for _, c := range listed {
		all = append(all, sandboxtest.Listed{Labels: c.Labels, Running: c.State == "running"})
	}
	return all, err
}

func TestOnPodmanConformance(t *testing.T) {
	engine := open(t)
	sandboxtest.Conformance(t, engine, engine.list, sandboxtest.Unenforced()...)
}

func TestAsUserARunThatWouldHaveNoLimitsIsRefused(t *testing.T) {
	sandboxtest.OnScratchEngine(t)
	sandboxtest.RequireRefusalOfRun(t, "podman")
}

// configure adds settings to the containers.conf of the services that a test starts.
func configure(t *testing.T, settings string) {
	usual, err := os.ReadFile("/etc/containers/containers.conf")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "containers.conf")
	require.NoError(t, os.WriteFile(path, bytes.Replace(usual, []byte("[containers]"), []byte("[containers]\n"+settings), 1), 0o644))
	t.Setenv("CONTAINERS_CONF", path)
}

func TestOnPodmanTheUsersSettingsWeakenNoWall(t *testing.T) {
	sandboxtest.OnScratchEngine(t)
	image := sandboxtest.Image(t)
	configure(t, `netns = "host"
pidns = "host"
ipcns = "host"
utsns = "host"
cgroups = "disabled"
privileged = true
init = true
seccomp_profile = "unconfined"
default_capabilities = ["SYS_ADMIN"]`)
	engine := open(t)
	for _, check := range conformance.Checks() {
		if check.Name == "isolation" || check.Limit == "pids" && sandboxtest.Unenforced() == nil {
			_, err := check.Run(t.Context(), engine, image)
			require.NoError(t, err)
		}
	}

	configure(t, `volumes = ["`+t.TempDir()+`:/private"]`+"\n"+`devices = ["/dev/zero:/dev/extra"]`)
	if os.Getenv("BELLJAR_TEST_PODMAN_SUITE") != "bookworm" { // That Podman takes no override.
		box, err := sandbox.Open(t.Context(), open(t), sandbox.Spec{Image: image})
		require.NoError(t, err)
		defer box.Close()
		process, err := box.Start(t.Context(), sandbox.Command{Argv: []string{"sh", "-c", "test ! -e /private -a ! -e /dev/extra"}})
		require.NoError(t, err)
		ending, err := process.Wait()
		require.Equal(t, []any{nil, 0}, []any{err, ending.Code})
	}
	t.Setenv("CONTAINERS_CONF_OVERRIDE", os.Getenv("CONTAINERS_CONF"))
	_, err := open(t).Start(t.Context(), sandbox.Spec{Image: image})
	require.ErrorContains(t, err, "/private")
	require.ErrorContains(t, err, "/dev/")
	require.ErrorContains(t, err, "take that out of containers.conf")
}

func TestOnPodmanNoByteDetachesTheStream(t *testing.T) {
	t.Parallel()
	engine := open(t)
	container, err := engine.Start(t.Context(), sandbox.Spec{Image: sandboxtest.Image(t)})
	require.NoError(t, err)
	// Podman would take these for Ctrl-P and Ctrl-Q, and end the stream. The supervisor answers even a wrong greeting with its own.
	for _, b := range []byte{16, 17, '\n'} {
		_, err := container.Write([]byte{b})
		require.NoError(t, err)
		time.Sleep(200 * time.Millisecond)
	}
	answer, _ := io.ReadAll(container)
	require.Contains(t, string(answer), "belljar")
	require.NoError(t, container.Remove(t.Context()))
}

func TestOnPodmanTheServiceIsStartedAgainAndLeavesNothing(t *testing.T) {
	t.Parallel()
	engine, spec := open(t), sandbox.Spec{Image: sandboxtest.Image(t)}
	box, err := sandbox.Open(t.Context(), engine, spec)
	require.NoError(t, err)
	first := engine.service.socket
	conn, err := dialSocket(t.Context(), first)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(peerProcess(t, conn), syscall.SIGKILL))
	<-box.Done()
	_, err = box.Usage(t.Context())
	require.ErrorIs(t, err, sandbox.ErrLost, "a lost service is not the subject's doing")
	require.NoError(t, box.Close())

	box, err = sandbox.Open(t.Context(), engine, spec)
	require.NoError(t, err)
	require.NoError(t, box.Close())
	require.NoError(t, engine.Close())
	<-engine.service.ended
	require.NoDirExists(t, filepath.Dir(first))
	require.NoDirExists(t, filepath.Dir(engine.service.socket))
}

func TestOnPodmanADockerfileBuilds(t *testing.T) {
	t.Parallel()
	engine, ctx := open(t), t.Context()
	base := sandboxtest.Image(t, conformance.File{Path: "base", Mode: 0o644, Content: []byte("loaded\n")})
	require.NoError(t, engine.Load(ctx, base))
	var steps []string
	build := func(lines string) (id, printed string, err error) {
		var context, output bytes.Buffer
		text, archive := "FROM belljar:"+strings.TrimPrefix(base.Digest, "sha256:")+"\n"+lines, tar.NewWriter(&context)
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: "sub/file", Mode: 0o644, Size: int64(len(text))}))
		_, err = archive.Write([]byte(text))
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		id, err = engine.Build(ctx, images.DockerfileBuild{
			Context: &context, Name: "sub/file", Text: text, Output: &output, Step: func(step string) { steps = append(steps, step) },
		})
		return id, output.String(), err
	}
	_, printed, err := build("RUN echo no luck; exit 3")
	require.ErrorContains(t, err, "3")
	require.Contains(t, printed, "no luck")

	id, printed, err := build("COPY --chmod=755 sub/file /copied\nARG TARGETARCH\nHEALTHCHECK CMD up\nRUN echo $(cat /base) $TARGETARCH")
	require.NoError(t, err)
	require.Equal(t, "loaded "+engine.info.Arch+"\n", printed)
	require.Contains(t, steps, "COPY --chmod=755 sub/file /copied")
	store, err := images.Open(t.TempDir())
	require.NoError(t, err)
	built, err := store.BaseFromEngine(ctx, engine, id, engine.info.Arch)
	require.NoError(t, err)
	require.Equal(t, []string{"/bin/sh", "-c", "up"}, built.Start.Health)
	require.NoError(t, engine.Unload(ctx, id))
	require.ErrorIs(t, engine.Save(ctx, id, io.Discard), fs.ErrNotExist)
	unused := sandboxtest.Image(t, conformance.File{Path: "unused"})
	require.NoError(t, errors.Join(engine.Load(ctx, unused), engine.Unload(ctx, unused.Digest)))
	require.ErrorIs(t, engine.Save(ctx, unused.ConfigDigest, io.Discard), fs.ErrNotExist)

	_, printed, err = build("RUN read line <<ENV && echo \"$line\"\n# kept\nENV\n")
	if buildsHeredocs(engine.info.Version) {
		require.Equal(t, []any{nil, "# kept\n"}, []any{err, printed})
	} else {
		require.ErrorContains(t, err, "line 2 has a here-document")
	}
}

func TestWhatIsMissingIsNamedWithItsRemedy(t *testing.T) {
	sh, err := exec.LookPath("sh")
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(sh, filepath.Join(bin, "sh")))
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("CONTAINER_HOST", "ssh://elsewhere/run/podman.sock")
	_, err = Open(t.Context(), Options{})
	require.ErrorContains(t, err, "run belljar on Podman's machine")

	t.Setenv("CONTAINER_HOST", "")
	usual := os.Getenv("PATH")
	t.Setenv("PATH", bin)
	_, err = Open(t.Context(), Options{})
	require.ErrorContains(t, err, "install Podman")

	t.Setenv("PATH", bin+":"+usual)
	require.NoError(t, os.WriteFile(filepath.Join(bin, "podman"), []byte("#!/bin/sh\necho Error: no newuidmap >&2; exit 125"), 0o755))
	engine, err := Open(t.Context(), Options{})
	require.NoError(t, err)
	defer engine.Close()
	_, err = engine.Info(t.Context())
	require.ErrorContains(t, err, "its service did not start: Error: no newuidmap: check it with `podman info`")
}

func TestLimitsCountOnlyWhereContainersGetControlGroups(t *testing.T) {
	host := hostInfo{CgroupVersion: "v2", CgroupManager: "cgroupfs", CgroupControllers: []string{"memory", "pids"}}
	require.Equal(t, []string{"memory", "pids", "workspace"}, host.enforced())
	host.Security.Rootless = true
	require.Equal(t, []string{"workspace"}, host.enforced())
	host.CgroupManager = "systemd"
	require.Equal(t, []string{"memory", "pids", "workspace"}, host.enforced())
}

// peerProcess gives the id of the process that listens at the other end of a connection, and closes it.
func peerProcess(t *testing.T, conn net.Conn) int {
	defer conn.Close()
	file, err := conn.(*net.UnixConn).File()
	require.NoError(t, err)
	defer file.Close()
	peer, err := syscall.GetsockoptUcred(int(file.Fd()), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	require.NoError(t, err)
	return int(peer.Pid)
}
