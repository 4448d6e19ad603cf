package witness

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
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
	// From Linux 5.19 a signal need not interrupt a call that the observer has received. SignalGuard covers the time before that.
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
	// These calls are stopped only for the SignalGuard, and only for some signals.
	onSignals := func(number int32, signalArg uint32, signals signalSet, first ...unix.SockFilter) {
		tests := append(first, load(offsetArgs+signalArg*8))
		for signal := range unix.Signal(65) {
			if signals.has(signal) {
				tests = append(tests, jump(unix.BPF_JEQ, uint32(signal), 0, 1), notify)
			}
		}
		program = slices.Concat(program, []unix.SockFilter{jump(unix.BPF_JEQ, uint32(number), 0, uint8(len(tests)+1))}, tests)
		program = append(program, allow)
	}
	// Without a new action it only asks for the old one. The address of an action is hardly ever a multiple of 4 GiB.
	onSignals(unix.SYS_RT_SIGACTION, 0, routineSignals, load(offsetArgs+8), jump(unix.BPF_JEQ, 0, 0, 1), allow)
	for _, number := range slices.Sorted(maps.Keys(signalArgs)) {
		onSignals(number, signalArgs[number], sentSignals)
	}
	program = append(program, jump(unix.BPF_JEQ, unix.SYS_TIMER_CREATE, 0, 1), notify)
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

var widestFilter = sync.OnceValue(func() []unix.SockFilter { return filter(true) })

// isNoted runs the filter on a call as the kernel does, and says whether the call is stopped.
func isNoted(call systemCall) bool {
	words := (*[unsafe.Sizeof(call) / 4]uint32)(unsafe.Pointer(&call))
	var loaded uint32
	for program := widestFilter(); ; {
		step, passed := program[0], false
		switch step.Code {
		case unix.BPF_RET | unix.BPF_K:
			return step.K == unix.SECCOMP_RET_USER_NOTIF
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			loaded = words[step.K/4]
		case unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K:
			passed = loaded == step.K
		case unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K:
			passed = loaded > step.K
		case unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K:
			passed = loaded >= step.K
		case unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K:
			passed = loaded&step.K != 0
		}
		if passed {
			program = program[1+int(step.Jt):]
		} else {
			program = program[1+int(step.Jf):]
		}
	}
}
