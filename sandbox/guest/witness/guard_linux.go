package witness

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SignalGuard keeps signals from interrupting calls that wait to be noted.
//
// Until the observer has received a call, the kernel lets any signal end the wait, and a handler without SA_RESTART turns that into
// EINTR, even for a mkdir. No flag of the filter prevents it up to Linux 7.3. So the guard traces the processes that such a signal can
// reach (signalcalls_linux.go finds them), and postpones a signal that has interrupted a noted call (postpone_linux.go). The program
// sees a signal that came just after its call began: a call that does not block completes, and one that blocks is interrupted as usual.
//
// A process is traced until it execs, or until a debugger wants it. Meanwhile /proc gives it a TracerPid, and a signal that it
// ignores can end its epoll_wait early. Signals from a terminal, and those of job control, are not guarded against, nor is a process
// that a debugger traces.
type SignalGuard struct {
	// Reap must collect the status of every child and traced thread, and pass each to Changed.
	Reap func()

	start     sync.Once
	tracer    atomic.Int64 // the id of the one thread that may call ptrace, once it runs
	sleeping  atomic.Bool
	postponed atomic.Int64 // how many threads have a postponed signal

	mu      sync.Mutex
	jobs    []func() // for the tracer's thread, which runs them with mu held
	threads map[int]*guardedThread
}

type guardedThread struct {
	id        int
	postponed *postponement
	resent    unix.Siginfo  // the details of a signal that has been sent again, which it now lacks
	due       bool          // the next signal is not to be postponed
	lastPC    uint64        // where the last signal was delivered
	detached  chan struct{} // if set, the thread is to be let go at its next stop
}

// Changed takes a status that wait has given.
func (g *SignalGuard) Changed(tid int, status unix.WaitStatus) {
	switch {
	case g.tracer.Load() == 0:
	case status.Stopped():
		g.submit(func() { g.resume(tid, status) })
	default:
		g.submit(func() { g.forget(tid) })
	}
}

func (g *SignalGuard) submit(job func()) {
	g.mu.Lock()
	g.jobs = append(g.jobs, job)
	g.mu.Unlock()
	if g.sleeping.Load() {
		_ = unix.Tgkill(os.Getpid(), int(g.tracer.Load()), unix.SIGCHLD) // The thread never ends.
	}
}

// do runs a job on the tracer's thread, and waits for it.
func (g *SignalGuard) do(job func()) {
	g.start.Do(func() {
		g.threads = map[int]*guardedThread{}
		go g.serve()
	})
	done := make(chan struct{})
	g.submit(func() {
		job()
		close(done)
	})
	<-done
}

// serve takes SIGCHLD straight from the kernel, since a traced thread stands still until it is answered.
func (g *SignalGuard) serve() {
	runtime.LockOSThread()
	var wanted unix.Sigset_t
	wanted.Val[0] = 1 << (unix.SIGCHLD - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &wanted, nil) // The arguments are valid.
	g.tracer.Store(int64(unix.Gettid()))
	for {
		g.Reap()
		g.mu.Lock()
		for _, job := range g.jobs {
			job()
		}
		g.jobs = g.jobs[:0]
		g.sleeping.Store(true)
		g.mu.Unlock()
		const kernelSetSize = 8
		_, _, _ = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&wanted)), 0, 0, kernelSetSize, 0, 0)
		g.sleeping.Store(false)
	}
}

func ptrace(request, tid int, data uintptr) bool {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0)
	return errno == 0
}

// ptraceValue is for the requests that read or write a value. Those that do not want its size ignore it.
func ptraceValue[T any](request, tid int, value *T) bool {
	size := unsafe.Sizeof(*value)
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), size, uintptr(unsafe.Pointer(value)), 0, 0)
	return errno == 0
}

// attach traces the process that a thread belongs to, with the threads and children that it makes, since they share its handlers.
func (g *SignalGuard) attach(tid int) {
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD
	g.do(func() {
		// A thread that is not yet traced may make another meanwhile. One that is traced already is refused.
		for found := true; found; {
			found = false
			for _, thread := range numberedEntries(fmt.Sprintf("/proc/%d/task", tid)) {
				found = ptrace(unix.PTRACE_SEIZE, thread, options) || found
			}
		}
	})
}

func numberedEntries(dir string) (numbers []int) {
	entries, _ := os.ReadDir(dir) // A process that is gone has none.
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// detach lets go of a thread at its next stop, and then closes the channel. That is nil if the guard does not trace the thread.
func (g *SignalGuard) detach(tid int) (detached chan struct{}) {
	if g.tracer.Load() != 0 {
		g.do(func() {
			if ptrace(unix.PTRACE_INTERRUPT, tid, 0) {
				t := g.thread(tid)
				if t.detached == nil {
					t.detached = make(chan struct{})
				}
				detached = t.detached
			}
		})
	}
	return detached
}

func (g *SignalGuard) thread(tid int) *guardedThread {
	if g.threads[tid] == nil {
		g.threads[tid] = &guardedThread{id: tid}
	}
	return g.threads[tid]
}

func (g *SignalGuard) forget(tid int) {
	if t := g.threads[tid]; t != nil {
		g.endPostponement(t)
		delete(g.threads, tid)
		if t.detached != nil {
			close(t.detached)
		}
	}
}

// resume lets a stopped thread go on. If a request fails, the thread has been killed.
func (g *SignalGuard) resume(tid int, status unix.WaitStatus) {
	const atCall = unix.SIGTRAP | 0x80
	t, event, request, signal := g.thread(tid), int(status>>16), unix.PTRACE_CONT, unix.Signal(0)
	switch {
	case event == unix.PTRACE_EVENT_EXEC: // The thread that execs takes over its leader's id.
		if former, err := unix.PtraceGetEventMsg(tid); err == nil && int(former) != tid {
			g.forget(tid)
			t = g.thread(int(former))
			delete(g.threads, t.id)
			t.id, g.threads[tid] = tid, t
		}
	case event == unix.PTRACE_EVENT_STOP && status.StopSignal() != unix.SIGTRAP: // Its process is stopped until a SIGCONT.
		request = unix.PTRACE_LISTEN
	case event == unix.PTRACE_EVENT_STOP && t.postponed != nil && !t.postponed.inNotedCall:
		g.release(t)
	case event == 0 && status.StopSignal() == atCall:
		g.stoppedAtCall(t)
	case event == 0:
		signal = g.signalToDeliver(t, status.StopSignal())
	}
	if event == unix.PTRACE_EVENT_EXEC || t.detached != nil {
		g.release(t)
		request = unix.PTRACE_DETACH
		defer g.forget(tid)
	} else if request == unix.PTRACE_CONT && t.postponed != nil {
		request = unix.PTRACE_SYSCALL
	}
	ptrace(request, tid, uintptr(signal))
}
