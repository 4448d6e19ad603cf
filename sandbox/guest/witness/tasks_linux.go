package witness

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxTasks     = 128 // each holds two descriptors
	maxProcesses = 8192
)

// process is a thread group that the stream has introduced.
type process struct {
	pid   int
	start string // tells it from a later one with its PID
	depth int    // 0 for the started process and 1 for its children
	// sortsAddresses says that it has read /etc/gai.conf, as getaddrinfo does before it orders addresses.
	sortsAddresses bool
}

// task is a thread. Its descriptors go dead with it, so a reused PID is never taken for it.
type task struct {
	process *process
	dir     int // its folder in /proc
	memory  int // -1 until it is needed
	// lastWrite is the latest short one to standard error.
	lastWrite string
}

// isAlive asks for access to the task's folder in /proc, which is refused once the thread is gone.
func (t *task) isAlive() bool {
	return unix.Faccessat2(t.dir, "", unix.F_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS) == nil
}

func (t *task) read(address uint64, into []byte) int {
	for range 2 {
		if t.memory < 0 {
			fd, err := unix.Openat(t.dir, "mem", unix.O_RDONLY|unix.O_CLOEXEC, 0)
			if err != nil {
				return 0
			}
			t.memory = fd
		}
		if n, _ := unix.Pread(t.memory, into, int64(address)); n > 0 {
			return n
		}
		t.forgetMemory()
	}
	return 0
}

// forgetMemory is due at an exec, as the descriptor would go on reading the old address space.
func (t *task) forgetMemory() {
	if t.memory >= 0 {
		_ = unix.Close(t.memory)
		t.memory = -1
	}
}

type tasks struct {
	witness   *Witness
	threads   map[int]*task
	processes map[int]*process
	pruneAt   int
	links     [64]folderLink
	// first, if set, was started by the supervisor for caller.
	first, caller int
}

func newTasks(w *Witness) tasks {
	return tasks{witness: w, threads: map[int]*task{}, processes: map[int]*process{}, pruneAt: maxProcesses}
}

func (ts *tasks) drop(tid int) {
	if t := ts.threads[tid]; t != nil {
		t.forgetMemory()
		_ = unix.Close(t.dir)
		delete(ts.threads, tid)
	}
}

func (ts *tasks) close() {
	for tid := range ts.threads {
		ts.drop(tid)
	}
	for i := range ts.links {
		ts.links[i].close()
	}
}

// folderLink is the link in /proc to a task's working folder or to one of its descriptors. The link itself is held open, which
// saves looking it up. Reading it gives where it leads at that moment, so it is never out of date.
type folderLink struct {
	task       *task // nil if none is held
	descriptor int32 // the task's, or AT_FDCWD
	held       int
}

func (l *folderLink) close() {
	if l.task != nil {
		_ = unix.Close(l.held)
		l.task = nil
	}
}

func linkName(descriptor int32) string {
	if descriptor == unix.AT_FDCWD {
		return "cwd"
	}
	return "fd/" + strconv.Itoa(int(descriptor))
}

// pathOf gives the path of one of the caller's descriptors, or with AT_FDCWD that of its working folder.
func (c *call) pathOf(descriptor int32) (string, error) {
	link := &c.tasks.links[(c.PID*16+uint32(descriptor))%uint32(len(c.tasks.links))]
	if link.task != c.task || link.descriptor != descriptor {
		link.close()
		held, err := unix.Openat(c.task.dir, linkName(descriptor), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", err
		}
		*link = folderLink{c.task, descriptor, held}
	}
	return c.resolver.readlink(link.held, "")
}

func (ts *tasks) find(tid int) (*task, error) {
	if t := ts.threads[tid]; t != nil && t.isAlive() {
		return t, nil
	}
	ts.drop(tid)
	if len(ts.threads) >= maxTasks {
		ts.close()
	}
	pid, err := leaderOf(tid)
	if err != nil {
		return nil, err
	}
	t := &task{memory: -1}
	if t.process, err = ts.recordProcess(pid); err != nil {
		return nil, err
	}
	if t.dir, err = unix.Open("/proc/"+strconv.Itoa(tid), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	ts.threads[tid] = t
	return t, nil
}

// leaderOf gives the process that a thread belongs to.
func leaderOf(tid int) (int, error) {
	if err := unix.Tgkill(tid, tid, 0); err == nil {
		return tid, nil
	}
	return strconv.Atoi(statusField(tid, "Tgid"))
}

// recordProcess puts a process into the stream, after those of its ancestors that are not there yet.
func (ts *tasks) recordProcess(pid int) (*process, error) {
	const parentField, groupField, startField = 1, 2, 19 // counted from after the name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) <= startField {
		return nil, errors.Join(err, unix.ESRCH)
	}
	if p := ts.processes[pid]; p != nil && p.start == fields[startField] {
		return p, nil
	}
	p := &process{pid: pid, start: fields[startField]}
	forked := event{op: opFork, pid: pid}
	if pid != ts.witness.root {
		p.depth = 2
		if number, _ := strconv.Atoi(fields[parentField]); pid == ts.first {
			forked.parent, ts.first = ts.caller, 0
		} else if number > 1 {
			if parent, err := ts.recordProcess(number); err == nil {
				forked.parent, p.depth = number, parent.depth+1
			}
		}
		// An orphan's process group still tells where it came from.
		if group, _ := strconv.Atoi(fields[groupField]); forked.parent == 0 && group != pid && ts.processes[group] != nil {
			forked.group = group
		}
		if p.depth == 1 {
			forked.path, _ = os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		}
		ts.witness.record(forked)
	}
	if len(ts.processes) >= ts.pruneAt {
		maps.DeleteFunc(ts.processes, func(pid int, _ *process) bool { return unix.Kill(pid, 0) != nil })
		ts.pruneAt = len(ts.processes) + maxProcesses
	}
	ts.processes[pid] = p
	return p, nil
}
