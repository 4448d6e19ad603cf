package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/guest/witness"
	"github.com/belljar/belljar/sandbox/wire"
)

// hostTimeout is how long a container waits to be spoken to.
const hostTimeout = 10 * time.Minute

type supervisor struct {
	link    *wire.Link
	started time.Time
	group   controlGroup
	disk    diskLimit // of the workspace
	root    diskLimit // of the changes to a writable root
	relay   int       // the PID that carries the stream on Kubernetes, else 0
	dials   witness.Dials
	guard   witness.SignalGuard
	// These have a slot for each accepted connection.
	connections, namedConnections chan struct{}
	programs                      witness.Programs

	// killLock keeps a kill from meeting a process that does not carry its tag yet.
	killLock    sync.Mutex
	lookupLock  sync.Mutex
	sudoOffered sync.Once

	mu        sync.Mutex
	lastID    int
	processes map[int]*process // by id, until they and their descendants are dead
	ports     map[string]bool  // by address and port
	baseline  map[string]fileState
	// sudoEndings takes the end of each running sudo, by its PID. sudoCallers gives who asked for it, by the id of its Linux session.
	sudoEndings map[int]chan unix.WaitStatus
	sudoCallers map[int]int
}

// opener gives the stream to the host, and the PID of the process that relays it, if any.
type opener func() (stream io.ReadWriteCloser, relay int, err error)

// supervise serves the stream that open returns, and then exits. It returns only if it cannot begin.
func supervise(open opener) error {
	// Killing "everything" is safe only in a PID namespace of our own.
	if os.Getpid() != 1 {
		return errors.New("it must be the first process of its container: turn off the engine's init and PID sharing")
	}
	slowTheRuntimesMonitor()
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	unix.Umask(0)
	runtime.GOMAXPROCS(2)
	debug.SetMemoryLimit(24 << 20)
	abandoned := time.AfterFunc(hostTimeout, func() { os.Exit(1) })
	s := &supervisor{
		started: time.Now(), group: findControlGroup("/"), connections: make(chan struct{}, maxConnections),
		processes: map[int]*process{}, ports: map[string]bool{}, baseline: map[string]fileState{},
		sudoEndings: map[int]chan unix.WaitStatus{}, sudoCallers: map[int]int{},
		namedConnections: make(chan struct{}, maxNamedConnections),
	}
	s.guard.Reap = s.reap
	s.handleSignals()
	if err := s.listenForMarkers(); err != nil {
		return err
	}
	reserveThreads()
	go func() { os.Exit(exitCode(s.serve(open, abandoned))) }()
	awaitTermination()
	return nil
}

// serve answers the host until the stream ends.
func (s *supervisor) serve(open opener, abandoned *time.Timer) error {
	stream, relay, err := open()
	if err != nil {
		return err
	}
	s.relay = relay
	if s.link, err = wire.Accept(stream); err != nil {
		return err
	}
	abandoned.Stop()
	go s.accept()
	<-s.link.Done()
	if err := s.link.Err(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// The timer slack of a thread is how late the kernel may end its sleeps.
const (
	usualTimerSlack   = 50 * time.Microsecond
	monitorTimerSlack = time.Millisecond
)

// slowTheRuntimesMonitor halves the CPU time that the kernel witness takes from a build or a client. Whenever a system call returns
// after a pause, Go's monitor thread starts to wake every 20 µs. That thread inherits its timer slack before any code of ours runs,
// so the supervisor raises its own, and starts again. If any of this fails, it only uses more CPU time.
func slowTheRuntimesMonitor() {
	isRaised := func() bool {
		slack, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		return slack == int(monitorTimerSlack)
	}
	if program, err := os.Executable(); err == nil && !isRaised() {
		setTimerSlack(monitorTimerSlack)
		if isRaised() {
			_ = unix.Exec(program, os.Args, os.Environ())
		}
	}
	setTimerSlack(usualTimerSlack)
}

func setTimerSlack(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)
}

// reserveThreads makes the runtime create, now, the threads that it may want later. It never gives
// an idle one back, and it would die if a fork bomb kept it from making another.
func reserveThreads() {
	const runtimesOwn = 4
	var held sync.WaitGroup
	held.Add(wire.Threads - runtimesOwn)
	for range wire.Threads - runtimesOwn {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			setTimerSlack(usualTimerSlack)
			held.Done()
			held.Wait()
		}()
	}
	held.Wait()
}

// files joins the two ends of a stream.
type files struct {
	io.Reader
	io.Writer
}

// Close leaves them open: the supervisor exits next, and the host then finds its exit code ready.
func (files) Close() error { return nil }

func standardStream() (io.ReadWriteCloser, int, error) {
	return files{pollable(0), pollable(1)}, 0, nil
}

// pollable wraps a descriptor so that waiting on it takes no thread.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // If it stays blocking, it works all the same.
	return os.NewFile(uintptr(fd), "stream")
}

func (s *supervisor) accept() {
	for {
		stream, err := s.link.Accept()
		if err != nil {
			s.link.Abort(err)
			return
		}
		go s.handle(stream)
	}
}

func (s *supervisor) handle(stream net.Conn) {
	defer func() {
		_ = stream.Close()
		_, _ = io.Copy(io.Discard, stream)
	}()
	channel := wire.NewChannel(stream)
	var request wire.Request
	var reply wire.Reply
	err := channel.ReceiveJSON(wire.KindRequest, &request)
	switch op := request.Op; {
	case err != nil:
	case op == wire.OpHello:
		if err = confirmOffline(); err == nil && request.DiskWorkspace > 0 {
			err = s.disk.useWorkspaceOnDisk(request.DiskWorkspace)
		}
		s.root.limitRoot(request.Disk)
	case op == wire.OpPut && len(request.Paths) == 1:
		archive := channel.Data()
		err = s.put(request.Paths[0], archive, request.AsRoot)
		_, _ = io.Copy(io.Discard, archive)
	case op == wire.OpBaseline:
		err = s.takeBaseline(request.Paths)
	case op == wire.OpStart && request.Command != nil:
		var p *process
		if p, err = s.start(channel, *request.Command, request.Terminal); err == nil {
			s.serveProcess(p)
			return
		}
	case op == wire.OpKill:
		err = s.killOnRequest(request.Process)
	case op == wire.OpResize && request.Terminal != nil:
		err = s.resize(request.Process, *request.Terminal)
	case op == wire.OpListen:
		err = s.listen(request.Address, request.Port, request.Callers)
	case op == wire.OpReady, op == wire.OpDial:
		var server *net.TCPConn
		if server, err = dialLocal(request.Address, request.Port); err == nil && op == wire.OpReady {
			err = server.Close()
		} else if err == nil {
			_ = channel.SendJSON(wire.KindReply, reply)
			forward(stream, server)
			return
		}
	case op == wire.OpPorts:
		reply.Ports = listeningPorts()
	case op == wire.OpNames:
		err = s.serveNames()
	case op == wire.OpUsage:
		usage, _ := s.group.usage()
		reply.Usage = &usage
	case op == wire.OpCollect && request.Collect != nil:
		go func() { // The host closes the stream if it wants no more.
			_, _ = io.Copy(io.Discard, stream)
			_ = stream.Close()
		}()
		reply.Incomplete, err = s.collect(channel, request.Paths, *request.Collect)
	default:
		err = fmt.Errorf("the request %q is not understood", op)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = channel.SendJSON(wire.KindReply, reply)
}

// asSubject runs work on a thread that the file system takes for the subject.
func asSubject(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setFileSystemID := func(id int) error { return errors.Join(unix.Setfsgid(id), unix.Setfsuid(id)) }
	err := setFileSystemID(wire.UID)
	if err == nil {
		err = work()
	}
	return errors.Join(err, setFileSystemID(0))
}
