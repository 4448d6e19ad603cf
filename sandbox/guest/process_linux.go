package guest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/guest/groupkill"
	"github.com/belljar/belljar/sandbox/guest/witness"
	"github.com/belljar/belljar/sandbox/wire"
)

const (
	launchTimeout = time.Minute
	// pollInterval is how often the memory limit is checked and the kernel's events are sent on.
	pollInterval = 250 * time.Millisecond
)

// process is a command that the host started.
type process struct {
	id, pid int
	command wire.Command
	channel *wire.Channel
	stdio   *stdio
	witness *witness.Witness // nil unless it was asked for
	began   time.Time
	// The control group's counts at its start.
	before       wire.Usage
	machineKills int64

	replied chan struct{} // closed once the host has its Reply, which must be the first frame
	exited  chan struct{} // closed once status and ended are set
	status  unix.WaitStatus
	ended   time.Time
	killed  atomic.Bool
	// forgotten is closed once its descendants are dead too.
	forgotten chan struct{}
	markers   atomic.Int64
	// filledDisk says that it was killed because the workspace outgrew its size.
	filledDisk bool
	// filledRoot says the same of the changes to a writable root.
	filledRoot bool
}

func (s *supervisor) start(channel *wire.Channel, command wire.Command, terminal *wire.Size) (*process, error) {
	if len(command.Argv) == 0 {
		return nil, errors.New("the command is empty")
	}
	p := &process{command: command, channel: channel, replied: make(chan struct{}), exited: make(chan struct{})}
	p.forgotten = make(chan struct{})
	s.offerSudo(command.User)
	defer close(p.replied)
	p.before, p.machineKills = s.group.usage()
	var err error
	if p.stdio, err = newStdio(terminal); err != nil {
		return nil, err
	}
	unobserved, err := s.launch(p)
	if err != nil {
		p.stdio.close()
		if p.pid != 0 {
			err = errors.Join(err, s.lockAndKill(p))
			s.forget(p)
		}
		if p.witness != nil {
			p.witness.Close()
		}
		return nil, err
	}
	// If this fails the link is gone, and the supervisor is about to exit.
	_ = channel.SendJSON(wire.KindReply, wire.Reply{Process: p.id, Unobserved: unobserved})
	return p, nil
}

// launch returns once the launcher has become the command.
func (s *supervisor) launch(p *process) (unobserved string, err error) {
	s.killLock.Lock()
	defer s.killLock.Unlock()
	answers, err := s.spawn(p)
	if err != nil {
		return "", err
	}
	defer answers.Close()
	_ = answers.SetReadDeadline(time.Now().Add(launchTimeout))
	if p.command.Observe {
		p.witness = witness.New(p.pid, p.command.Watch, p.command.CallVariable, &s.programs, &s.dials, &s.guard)
	}
	answer, fds, err := receiveFiles(answers)
	if err != nil || len(answer) == 0 {
		return "", errors.New("its launcher died, as it does when the container has no memory or PIDs to spare")
	}
	if answer[0] != answerReady {
		return "", errors.New(string(answer[1:]))
	}
	unobserved = string(answer[1:])
	p.began = time.Now()
	switch {
	case len(fds) == 1:
		go p.witness.Observe(fds[0])
	case p.witness != nil:
		p.witness.Lost(unobserved)
		fallthrough
	default:
		s.dials.ByDescendants.Store(true)
	}
	answer, _, _ = receiveFiles(answers) // A successful exec closes the socket, so any answer is an error.
	if len(answer) > 0 {
		return "", errors.New(string(answer[1:]))
	}
	return unobserved, nil
}

// spawn starts the launcher and sends it the command.
func (s *supervisor) spawn(p *process) (*net.UnixConn, error) {
	defer p.stdio.closeChildEnds()
	return s.spawnLauncher(p.stdio.child, p.stdio.terminal, func(pid int) launchOrder {
		s.lastID++
		p.id, p.pid = s.lastID, pid
		s.processes[p.id] = p
		_ = groupkill.Exempt() // Where this is needed, the engine has seen that it works.
		return launchOrder{Command: p.command, Tag: tagOf(p.id)}
	})
}

// spawnLauncher starts a launcher with three standard descriptors. register is called with s.mu held, and gives its order.
func (s *supervisor) spawnLauncher(standard []int, terminal bool, register func(pid int) launchOrder) (*net.UnixConn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	ours := os.NewFile(uintptr(pair[0]), "launcher")
	defer ours.Close()
	orders, theirs, err := newPipe(false)
	if err != nil {
		return nil, err
	}
	defer orders.Close()

	s.mu.Lock() // The reaper must find the process registered.
	var order launchOrder
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"supervisor", "launch"}, &syscall.ProcAttr{
		Env: []string{"GOMAXPROCS=1", "GOGC=off", "GODEBUG=asyncpreemptoff=1"},
		Files: []uintptr{
			uintptr(standard[0]), uintptr(standard[1]), uintptr(standard[2]),
			launchOrderFD: uintptr(theirs), answerFD: uintptr(pair[1]),
		},
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: terminal},
	})
	if err == nil {
		order = register(pid)
	}
	s.mu.Unlock()
	_ = unix.Close(theirs)
	if err != nil {
		return nil, fmt.Errorf("starting its launcher: %w", err)
	}
	if err := json.NewEncoder(orders).Encode(order); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// serveProcess carries a process's streams until it and its descendants are dead, and reports its end.
func (s *supervisor) serveProcess(p *process) {
	go func() {
		p.stdio.feed(p.channel.Data())
		_, _, _ = p.channel.Receive() // Nothing more is due, so this waits until the host lets go.
		select {
		case <-p.exited:
		default:
			_ = s.killOnRequest(p.id)
		}
	}()
	p.stdio.forward(p.channel)
	if p.witness != nil {
		p.witness.SendTo(p.channel.Writer(wire.KindKernel), pollInterval)
	}
	var ended wire.Ended
	err := s.await(p)
	ended.Outlived, ended.DiskFull = p.command.Keep && s.hasDescendants(p), p.filledRoot || s.root.exceeded(false)
	if !ended.Outlived {
		err = cmp.Or(err, s.lockAndKill(p))
		s.forget(p)
	}
	p.stdio.finish(ended.Outlived)
	if p.witness != nil && ended.Outlived {
		p.witness.Outlived()
		defer p.witness.Close()
	} else if p.witness != nil {
		p.witness.Close()
	}

	ended.Code, ended.Elapsed = p.status.ExitStatus(), max(0, p.ended.Sub(p.began))
	if p.status.Signaled() {
		ended.Code, ended.Signal = 128+int(p.status.Signal()), cmp.Or(unix.SignalName(p.status.Signal()), p.status.Signal().String())
	}
	byKill := p.status.Signaled() && p.status.Signal() == unix.SIGKILL
	ended.Killed = byKill && p.killed.Load()
	usage, machineKills := s.group.usage()
	ended.Usage = usageSince(p.before, usage)
	ended.OOM, ended.WorkspaceFull = ended.Usage.OOMKills > 0, p.filledDisk || s.disk.exceeded(true)
	if err != nil {
		ended.Error = err.Error()
	} else if machineKills > p.machineKills && !ended.OOM {
		ended.Error = "the machine ran out of memory and killed a process that was within its limit: run fewer trials in parallel"
	}
	_ = p.channel.SendJSON(wire.KindEnded, ended)
	<-p.forgotten
}

// await returns when the process itself has exited, having killed it if the limit of memory or disk was hit.
func (s *supervisor) await(p *process) (err error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.exited:
			if kills, _ := s.group.oomKills(); kills != p.before.OOMKills {
				groupkill.Expose() // A kill of the whole container has left no other process.
			}
			return err
		case <-ticker.C:
			if kills, _ := s.group.oomKills(); !p.stdio.terminal && kills != p.before.OOMKills {
				err = s.lockAndKill(p)
			} else if !p.stdio.terminal && s.disk.exceeded(false) {
				p.filledDisk, err = true, s.lockAndKill(p)
			} else if !p.stdio.terminal && s.root.exceeded(false) {
				p.filledRoot, err = true, s.lockAndKill(p)
			}
		}
	}
}

// reap collects every dead child, the orphans of the whole container among them, and the news of the threads that the guard traces.
func (s *supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if err != nil || pid <= 0 {
			return
		}
		s.guard.Changed(pid, status)
		if ended := s.sudoEndings[pid]; ended != nil && !status.Stopped() {
			ended <- status
			delete(s.sudoEndings, pid)
		}
		for _, p := range s.processes {
			if p.pid == pid && p.ended.IsZero() && !status.Stopped() {
				p.status, p.ended = status, time.Now()
				close(p.exited)
			}
		}
	}
}

func (s *supervisor) forget(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.processes[p.id] != nil {
		delete(s.processes, p.id)
		close(p.forgotten)
	}
	if len(s.processes) == 0 {
		groupkill.Expose()
	}
}

// running lists the processes that may have living descendants.
func (s *supervisor) running() []*process {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]*process, 0, len(s.processes))
	for _, p := range s.processes {
		list = append(list, p)
	}
	return list
}

func (s *supervisor) resize(id int, size wire.Size) error {
	for _, p := range s.running() {
		if p.id == id {
			return p.stdio.resize(size)
		}
	}
	return io.ErrClosedPipe
}
