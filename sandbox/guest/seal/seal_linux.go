package seal

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/guest/groupkill"
	"github.com/belljar/belljar/sandbox/wire"
)

// Main takes every network interface but loopback down, and gives each folder, named as
// OWNER:MODE:PATH, the owner and mode that an emptyDir cannot have. It returns the exit code.
// With the first argument "exec", it instead becomes the supervisor with the others, without io_uring.
func Main(args []string) int {
	if len(args) > 0 && args[0] == "exec" {
		fmt.Fprintln(os.Stderr, "start the supervisor:", execConfined(args[1:]))
		return 1
	}
	if err := groupkill.Exempt(); err != nil {
		fmt.Fprintln(os.Stderr, "exempt the supervisor from the kill of a whole container:", err)
		return wire.ExitNotExempt
	}
	err := disconnect()
	for i := 0; i < len(args) && err == nil; i++ {
		err = prepare(args[i])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "seal the pod:", err)
		return 1
	}
	return 0
}

// execConfined adds what a runtime's default seccomp profile can lack. The calls of io_uring have
// the same three numbers in every table, but for the bit that marks x32.
func execConfined(args []string) error {
	const x32 = 0x40000000
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: ^uint32(x32)},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: unix.SYS_IO_URING_SETUP, Jf: 2},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: unix.SYS_IO_URING_REGISTER, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	runtime.LockOSThread() // The filter is this thread's, and exec keeps only this thread.
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return fmt.Errorf("install a seccomp filter: %w", errno)
	}
	return unix.Exec(os.Args[0], append([]string{os.Args[0]}, args...), nil)
}

func disconnect() error {
	// A pod's hostNetwork can be set behind belljar's back, and this would then cut off the node.
	// Only the downward API knows, so the engine passes both addresses.
	if pod := os.Getenv("POD_IP"); pod == "" || pod == os.Getenv("NODE_IP") {
		return fmt.Errorf("its address %q does not show a network of its own", pod)
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback != 0 || i.Flags&net.FlagUp == 0 {
			continue
		}
		request, err := unix.NewIfreq(i.Name)
		if err == nil {
			err = unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request)
		}
		if err == nil {
			request.SetUint16(request.Uint16() &^ unix.IFF_UP)
			err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
		}
		if err != nil {
			return fmt.Errorf("take %s down: %w", i.Name, err)
		}
	}
	return nil
}

func prepare(folder string) error {
	var owner int
	var mode uint32
	var path string
	if _, err := fmt.Sscanf(folder, "%d:%o:%q", &owner, &mode, &path); err != nil {
		return fmt.Errorf("%s: %w", folder, err)
	}
	if err := unix.Chmod(path, mode); err != nil {
		return fmt.Errorf("chmod %s: %w", path, err)
	}
	return os.Chown(path, owner, owner)
}
