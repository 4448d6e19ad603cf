package podman

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belljar/belljar/sandbox/internal/containerspec"
)

// serviceScript runs Podman's service on a socket in the folder $1. When standard input closes, as it does however belljar
// ends, it removes the folder and stops the service. It turns off the mounts and devices that Podman's
// settings would add to every container, which no request can do.
const serviceScript = `exec 3<&0
(read -r _ <&3; rm -rf "$1"; kill 0) >/dev/null 2>&1 &
printf '[containers]\nvolumes = []\ndevices = []\n' >"$1/containers.conf"
export CONTAINERS_CONF_OVERRIDE="${CONTAINERS_CONF_OVERRIDE:-$1/containers.conf}"
exec podman --log-level=error --default-mounts-file=/dev/null system service --time=0 "unix://$1/socket"`

// service is a `podman system service` of this process alone. It has the same images and containers as the user's podman command.
type service struct {
	mu     sync.Mutex
	closed bool
	socket string
	input  io.Closer
	ended  chan struct{} // nil before the first start
}

// dial connects to the service, and first starts it if it is not running. So a batch outlives a service that is killed.
func (s *service) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	if s.ended != nil {
		if conn, err := dialSocket(ctx, s.socket); err == nil || ctx.Err() != nil || errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		s.stop()
	}
	return s.start(ctx)
}

func (s *service) start(ctx context.Context) (net.Conn, error) {
	// A socket's path has at most 107 bytes, which TMPDIR can exceed. Only this user can enter the folder.
	dir, err := os.MkdirTemp("/tmp", "belljar-podman-")
	if err != nil {
		return nil, err
	}
	var messages containerspec.Tail
	cmd := exec.Command("sh", "-c", serviceScript, "sh", dir)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = "/", &messages, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // After a Ctrl-C the running trials still need it.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	ended := make(chan struct{})
	s.socket, s.input, s.ended = filepath.Join(dir, "socket"), input, ended
	go func() {
		_ = cmd.Wait() // How it ended matters only below.
		close(ended)
	}()
	for {
		if conn, err := dialSocket(ctx, s.socket); err == nil {
			return conn, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ended:
			said := strings.Join(strings.Fields(messages.String()), " ")
			return nil, fmt.Errorf("its service did not start: %s", cmp.Or(said, cmd.ProcessState.String()))
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *service) stop() {
	_ = s.input.Close() // It is closed already if the service has ended.
	select {
	case <-s.ended:
	case <-time.After(5 * time.Second):
	}
}

func (s *service) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.ended != nil {
		s.stop()
	}
}

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}
