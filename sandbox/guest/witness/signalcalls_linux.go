package witness

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// signalSet has bit N-1 for signal N, as the kernel's sets do.
type signalSet uint64

func signalSetOf(signals ...unix.Signal) (set signalSet) {
	for _, signal := range signals {
		set |= 1 << (signal - 1)
	}
	return set
}

func (s signalSet) has(signal unix.Signal) bool { return signal > 0 && s>>(signal-1)&1 != 0 }

const firstRealTimeSignal = 32

var (
	jobControlSignals = signalSetOf(unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	// routineSignals come from the kernel, or from a language's runtime. A process is guarded once it sets a handler for one of them
	// without SA_RESTART. Nearly every program catches some other signal, and is guarded only when that is about to be sent.
	routineSignals = signalSetOf(
		unix.SIGCHLD, unix.SIGALRM, unix.SIGVTALRM, unix.SIGPROF, unix.SIGIO, unix.SIGURG, unix.SIGWINCH, unix.SIGPWR)
	// The C library keeps the first two real-time signals for itself, with SA_RESTART.
	sentSignals = ^(routineSignals | jobControlSignals | signalSetOf(unix.SIGKILL, firstRealTimeSignal, firstRealTimeSignal+1))
)

// signalArgs gives, for each call that sends a signal, the argument that holds it. The argument before it holds the receiver.
var signalArgs = map[int32]uint32{
	unix.SYS_KILL: 1, unix.SYS_TKILL: 1, unix.SYS_TGKILL: 2, unix.SYS_RT_SIGQUEUEINFO: 1, unix.SYS_RT_TGSIGQUEUEINFO: 2,
	unix.SYS_PIDFD_SEND_SIGNAL: 1,
}

// guardAgainstSignals attaches the guard to the processes that a call exposes to signals. It says whether the filter stopped the call
// only for that, in which case the stream takes no notice of it.
func (c *call) guardAgainstSignals() bool {
	switch c.Number {
	case unix.SYS_RT_SIGACTION:
		if c.setsInterruptingHandler() {
			c.witness.guard.attach(int(c.PID))
		}
	case unix.SYS_TIMER_CREATE: // Its timer can send any signal.
		c.witness.guard.attach(int(c.PID))
	default:
		arg, sends := signalArgs[c.Number]
		if !sends {
			return false
		}
		for _, receiver := range c.receivers(int(int32(c.Args[arg-1]))) {
			if receiver != int(c.PID) && catches(receiver, unix.Signal(int32(c.Args[arg]))) && isWitnessed(receiver) {
				c.witness.guard.attach(receiver)
			}
		}
	}
	return true
}

func catches(pid int, signal unix.Signal) bool {
	caught, _ := strconv.ParseUint(statusField(pid, "SigCgt"), 16, 64) // A process that is gone catches nothing.
	return signalSet(caught).has(signal)
}

// isWitnessed says whether a process has a filter that the supervisor lacks. No observer would receive the calls of any other.
func isWitnessed(pid int) bool {
	return statusField(pid, "Seccomp_filters") != statusField(os.Getpid(), "Seccomp_filters")
}

func statusField(pid int, name string) string {
	return procField(fmt.Sprintf("/proc/%d/status", pid), name)
}

func (c *call) setsInterruptingHandler() bool {
	const ignore, restart = 1, 0x1000_0000 // SIG_IGN and SA_RESTART
	var action [16]byte                    // the handler and the flags
	local, remote := unix.Iovec{Base: &action[0], Len: 16}, unix.RemoteIovec{Base: uintptr(c.Args[1]), Len: len(action)}
	_, err := unix.ProcessVMReadv(int(c.PID), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	return err == nil && binary.NativeEndian.Uint64(action[:]) > ignore && binary.NativeEndian.Uint64(action[8:])&restart == 0
}

// receivers lists the processes or threads that a call's signal goes to.
func (c *call) receivers(target int) (receivers []int) {
	if c.Number == unix.SYS_PIDFD_SEND_SIGNAL {
		target, _ = strconv.Atoi(procField(fmt.Sprintf("/proc/%d/fdinfo/%d", c.PID, target), "Pid"))
	}
	if target > 0 || c.Number != unix.SYS_KILL {
		return []int{target}
	}
	wanted := -target
	if target == 0 {
		wanted, _ = unix.Getpgid(int(c.PID))
	}
	for _, pid := range numberedEntries("/proc") {
		if group, err := unix.Getpgid(pid); err == nil && (group == wanted || target == -1) {
			receivers = append(receivers, pid)
		}
	}
	return receivers
}

// procField reads the value of a "Name:\tvalue" line other than the first. It is empty if the process is gone.
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// ptrace records a process that takes hold of another. A thread can have only one tracer, so the guard makes way.
func (c *call) ptrace() {
	switch c.Args[0] {
	case unix.PTRACE_ATTACH, unix.PTRACE_SEIZE:
		c.takeControl(c.Args[1])
		if detached := c.witness.guard.detach(int(int32(c.Args[1]))); detached != nil && uint32(c.Args[1]) != c.PID {
			select {
			case <-detached:
			case <-time.After(5 * time.Second): // It cannot stop while it waits for a child of vfork.
			}
		}
	case unix.PTRACE_TRACEME: // The caller cannot stop, and so be let go, while it waits for this answer.
		c.again = c.witness.guard.detach(int(c.PID)) != nil
	}
}
