package witness

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// olderCalls are those that newer architectures leave out.
func olderCalls() map[int32]decoder {
	write, remove, alter := onName(opWrite, cwd, 0), onName(opRemove, cwd, 0), onTarget(opAlter, cwd, 0)
	return map[int32]decoder{
		unix.SYS_OPEN:      func(c *call) { c.open(cwd, 0, c.Args[1]) },
		unix.SYS_CREAT:     onTarget(opWrite, cwd, 0),
		unix.SYS_MKNOD:     write,
		unix.SYS_MKDIR:     onName(opMkdir, cwd, 0),
		unix.SYS_RMDIR:     remove,
		unix.SYS_UNLINK:    remove,
		unix.SYS_RENAME:    both(remove, onName(opWrite, cwd, 1)),
		unix.SYS_LINK:      both(onLinked(cwd, 0), onName(opWrite, cwd, 1)),
		unix.SYS_SYMLINK:   onName(opWrite, cwd, 1),
		unix.SYS_CHMOD:     alter,
		unix.SYS_CHOWN:     alter,
		unix.SYS_LCHOWN:    onName(opAlter, cwd, 0),
		unix.SYS_UTIME:     alter,
		unix.SYS_UTIMES:    alter,
		unix.SYS_FUTIMESAT: onTarget(opAlter, 0, 1),
	}
}

func olderProbeCalls() map[int32]decoder {
	return map[int32]decoder{unix.SYS_STAT: probe(cwd, 0, true), unix.SYS_LSTAT: probe(cwd, 0, false), unix.SYS_ACCESS: probe(cwd, 0, true)}
}

func positionOf(tid int) (position, error) {
	var r unix.PtraceRegs
	err := unix.PtraceGetRegs(tid, &r)
	inCall := int64(r.Orig_rax) >= 0
	return position{
		pc: r.Rip, betweenCalls: !inCall, restarting: inCall && int64(r.Rax) == restartUnlessHandled,
		call: systemCall{Number: int32(r.Orig_rax), Arch: nativeArch, Args: [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}},
	}, err
}
