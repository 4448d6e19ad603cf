package witness

import (
	"time"

	"golang.org/x/sys/unix"
)

// The kernel's own results for a call that it may start again, ERESTARTSYS and ERESTARTNOINTR.
const (
	restartUnlessHandled = -512
	restartAlways        = -513
)

// postponeFor is how long a signal waits for a thread that computes, or whose call has been noted and blocks.
const postponeFor = time.Millisecond

// postponable leaves out the signals of faults, and those of job control, which would undo later ones if they were sent again.
var postponable = ^(jobControlSignals | signalSetOf(unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP, unix.SIGSYS))

// postponement is a signal that has been taken from a thread. Until it is sent again the thread's other signals are blocked, and it
// stops at each system call. So the only call that runs with the changed mask is a noted one, and none of those shows the mask.
type postponement struct {
	signal      unix.Siginfo
	mask        signalSet // the thread's own
	inNotedCall bool
	received    bool // the observer has that call
	timer       *time.Timer
}

// position is where a signal has stopped a thread.
type position struct {
	pc           uint64
	call         systemCall
	restarting   bool // the call starts again unless a handler runs
	betweenCalls bool // the thread does not count on a handler having run before it goes on
}

// signalToDeliver gives the signal that a thread has stopped for, or 0 if it postpones that.
func (g *SignalGuard) signalToDeliver(t *guardedThread, signal unix.Signal) unix.Signal {
	at, err := positionOf(t.id)
	if err != nil || signal == unix.SIGSTOP {
		return signal
	}
	interrupted := at.restarting && isNoted(at.call)
	// A timer can fire again before the guard has passed its last signal on. The thread would then run nothing but its handler.
	starved := at.betweenCalls && at.pc == t.lastPC
	switch {
	case t.resent.Signo == int32(signal):
		ptraceValue(unix.PTRACE_SETSIGINFO, t.id, &t.resent)
		t.resent.Signo = 0
	case (interrupted || starved) && !t.due && postponable.has(signal) && g.postpone(t, interrupted):
		return 0
	}
	t.due, t.lastPC = false, at.pc
	g.release(t) // A handler must not start with the changed mask.
	return signal
}

func (g *SignalGuard) postpone(t *guardedThread, inNotedCall bool) bool {
	p := &postponement{inNotedCall: inNotedCall}
	if !ptraceValue(unix.PTRACE_GETSIGINFO, t.id, &p.signal) || !ptraceValue(unix.PTRACE_GETSIGMASK, t.id, &p.mask) ||
		!ptraceValue(unix.PTRACE_SETSIGMASK, t.id, new(p.mask|postponable)) {
		return false
	}
	t.postponed = p
	g.postponed.Add(1)
	p.timer = time.AfterFunc(postponeFor, func() {
		g.submit(func() {
			if t.postponed == p {
				if !p.inNotedCall || p.received {
					ptrace(unix.PTRACE_INTERRUPT, t.id, 0)
				}
				p.timer.Reset(postponeFor)
			}
		})
	})
	return true
}

// received says that the observer has a thread's call. If that is interrupted from now on, it was the call itself that blocked.
func (g *SignalGuard) received(tid int) {
	if g.postponed.Load() > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		if t := g.threads[tid]; t != nil && t.postponed != nil && t.postponed.inNotedCall {
			t.postponed.received = true
		}
	}
}

// callStop is the kernel's struct ptrace_syscall_info.
type callStop struct {
	op             uint8
	arch           uint32
	_              [2]uint64
	numberOrResult int64
	args           [6]uint64
}

// stoppedAtCall releases the signal before a call that is not noted, and after one that is.
func (g *SignalGuard) stoppedAtCall(t *guardedThread) {
	var stop callStop
	if t.postponed == nil || !ptraceValue(unix.PTRACE_GET_SYSCALL_INFO, t.id, &stop) {
		return
	}
	if stop.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
		t.postponed.inNotedCall = isNoted(systemCall{Number: int32(stop.numberOrResult), Arch: stop.arch, Args: stop.args})
	} else if t.postponed.received || stop.numberOrResult != restartUnlessHandled {
		t.postponed.inNotedCall = false
	}
	if !t.postponed.inNotedCall {
		g.release(t)
	}
}

// release gives a stopped thread its mask and its signal back.
func (g *SignalGuard) release(t *guardedThread) {
	if p := t.postponed; p != nil {
		g.endPostponement(t)
		ptraceValue(unix.PTRACE_SETSIGMASK, t.id, &p.mask)
		_, _, errno := unix.RawSyscall(unix.SYS_TKILL, uintptr(t.id), uintptr(p.signal.Signo), 0)
		if errno == 0 {
			t.resent, t.due = p.signal, true
		}
	}
}

func (g *SignalGuard) endPostponement(t *guardedThread) {
	if t.postponed != nil {
		t.postponed.timer.Stop()
		t.postponed = nil
		g.postponed.Add(-1)
	}
}
