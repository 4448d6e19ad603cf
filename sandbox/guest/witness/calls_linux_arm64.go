package witness

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// olderCalls are those that this architecture leaves out.
func olderCalls() map[int32]decoder { return map[int32]decoder{} }

func olderProbeCalls() map[int32]decoder { return nil }

// positionOf goes by the registers, since the kernel has already forgotten the call and moved an interrupted thread back to it.
func positionOf(tid int) (position, error) {
	const callInstruction = "\x01\x00\x00\xd4" // svc #0
	var r unix.PtraceRegs
	var next [len(callInstruction)]byte
	err := unix.PtraceGetRegs(tid, &r)
	if err == nil {
		_, err = unix.PtracePeekText(tid, uintptr(r.Pc), next[:])
	}
	number := int32(r.Regs[8])
	_, sentSignal := signalArgs[number]
	return position{
		pc: r.Pc, restarting: string(next[:]) == callInstruction,
		betweenCalls: int64(r.Regs[0]) != -int64(unix.EINTR) && !sentSignal && number != unix.SYS_RT_SIGPROCMASK,
		call:         systemCall{Number: number, Arch: nativeArch, Args: [6]uint64(r.Regs[:6])},
	}, err
}
