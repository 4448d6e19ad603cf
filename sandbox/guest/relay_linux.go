package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/guest/groupkill"
)

// On Kubernetes the stream belongs to a second process, which an exec starts. It hands its standard
// input and output to the supervisor and then only stays alive, since the exec ends with it.
const (
	relaySocket = "@belljar-attach"
	relayUID    = 65533
)

// awaitAttach takes one stream, ever: that is what makes a pod run its trial at most once.
func awaitAttach() (io.ReadWriteCloser, int, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: relaySocket})
	if err != nil {
		return nil, 0, err
	}
	defer listener.Close()
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, 0, err
	}
	defer conn.Close()
	peer, err := peerOf(conn)
	if err != nil || peer.Uid != 0 {
		return nil, 0, errors.Join(err, errors.New("only root may attach"))
	}
	_, fds, err := receiveFiles(conn)
	if err != nil || len(fds) != 2 {
		return nil, 0, errors.Join(err, errors.New("the attaching process sent no stream"))
	}
	return files{pollable(fds[0]), pollable(fds[1])}, int(peer.Pid), nil
}

func attach() error {
	conn, err := net.Dial("unix", relaySocket)
	for giveUp := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(giveUp); {
		time.Sleep(10 * time.Millisecond)
		conn, err = net.Dial("unix", relaySocket)
	}
	if err != nil {
		return fmt.Errorf("no supervisor is waiting for a stream, so this container has been used: %w", err)
	}
	if err := groupkill.Exempt(); err != nil {
		return err
	}
	// With a user of its own it is out of reach of the subject, and of the signal that kills all of them.
	if err := syscall.Setresuid(relayUID, relayUID, relayUID); err != nil {
		return err
	}
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte{0}, unix.UnixRights(0, 1), nil); err != nil {
		return err
	}
	for {
		time.Sleep(time.Hour)
	}
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	control := withDescriptor(conn, func(fd int) { peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(control, err)
}

func withDescriptor(conn syscall.Conn, use func(fd int)) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(int(fd)) })
}

// receiveFiles reads one short message and the descriptors that come with it.
func receiveFiles(conn *net.UnixConn) (message []byte, fds []int, err error) {
	message, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(3*4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(message, control)
	if err != nil {
		return nil, nil, err
	}
	headers, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err == nil && len(headers) > 0 {
		fds, err = unix.ParseUnixRights(&headers[0])
	}
	return message[:n], fds, err
}
