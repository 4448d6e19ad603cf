package witness

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets into the kernel's struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16

	foreignCalls = 0x4000_0000 // the numbers of the x32 ABI start here
)

// Install puts the filter on the calling thread, for good, and returns the descriptor for Observe.
// With probes it also stops the calls that only ask about a name, which are many.
func Install(probes bool) (int, error) {
	program := filter(probes)
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	install := func(flags uintptr) (int, unix.Errno) {
		fd, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
		return int(fd), errno
	}
	// An older kernel cannot let a noted call go on, or tell when no process is left.
	if !linuxIsAtLeast(5, 8) {
		return 0, errors.New("the kernel witness needs Linux 5.8 or later")
	}
	// From Linux 5.19 a signal need not interrupt a call that is being noted.
	fd, errno := install(flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errno == unix.EINVAL {
		fd, errno = install(flags)
	}
	if errno != 0 {
		return 0, fmt.Errorf("this kernel or engine has no seccomp user notification (%w)", errno)
	}
	return fd, nil
}

func linuxIsAtLeast(wantedMajor, wantedMinor int) bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > wantedMajor || major == wantedMajor && minor >= wantedMinor)
}

func filter(probes bool) []unix.SockFilter {
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, value uint32, yes, no uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: yes, Jf: no}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	notify, allow := answer(unix.SECCOMP_RET_USER_NOTIF), answer(unix.SECCOMP_RET_ALLOW)

	program := []unix.SockFilter{
		load(offsetArch), jump(unix.BPF_JEQ, nativeArch, 1, 0), notify,
		load(offsetNumber), jump(unix.BPF_JGE, foreignCalls, 0, 1), notify,
		// io_uring would open and connect unseen. Programs do without it on kernels that lack it.
		jump(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
		// A child that is given its parent's parent could pass for one that the client started. The flags of clone3 cannot be read here.
		jump(unix.BPF_JEQ, unix.SYS_CLONE3, 0, 1), answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
		jump(unix.BPF_JEQ, unix.SYS_CLONE, 0, 4), load(offsetArgs), jump(unix.BPF_JSET, unix.CLONE_PARENT, 0, 1),
		answer(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)), allow,
		// send is sendto with an address of no length.
		jump(unix.BPF_JEQ, unix.SYS_SENDTO, 0, 4), load(offsetArgs + 5*8), jump(unix.BPF_JEQ, 0, 0, 1), allow, notify,
		// Only a short write to standard error can be a shell's complaint.
		jump(unix.BPF_JEQ, unix.SYS_WRITE, 0, 7), load(offsetArgs), jump(unix.BPF_JEQ, 2, 0, 3),
		load(offsetArgs + 2*8), jump(unix.BPF_JGT, maxComplaint, 1, 0), jump(unix.BPF_JGE, minComplaint, 1, 0), allow, notify,
		jump(unix.BPF_JEQ, unix.SYS_WRITEV, 0, 4), load(offsetArgs), jump(unix.BPF_JEQ, 2, 1, 0), allow, notify,
	}
	stopped := calls()
	if probes {
		// fstat is one of these with an empty path.
		for _, call := range [][2]uint32{{unix.SYS_NEWFSTATAT, 3}, {unix.SYS_STATX, 2}} {
			program = append(program, jump(unix.BPF_JEQ, call[0], 0, 4),
				load(offsetArgs+call[1]*8), jump(unix.BPF_JSET, unix.AT_EMPTY_PATH, 0, 1), allow, notify)
		}
		maps.Copy(stopped, probeCalls())
	}
	for _, number := range slices.Sorted(maps.Keys(stopped)) {
		program = append(program, jump(unix.BPF_JEQ, uint32(number), 0, 1), notify)
	}
	return append(program, allow)
}
