package witness

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	ID    uint64
	PID   uint32 // of the thread
	Flags uint32
	systemCall
}

// systemCall is the kernel's struct seccomp_data, which is all that a filter sees.
type systemCall struct {
	Number int32
	Arch   uint32
	IP     uint64
	Args   [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	ID    uint64
	Value int64
	Error int32
	Flags uint32
}

// observer is the state of the one goroutine that answers a filter's notifications.
type observer struct {
	witness  *Witness
	listener int
	mustPoll bool // before Linux 6.11, only poll tells that no process is left
	resolver resolver
	tasks    tasks
	buffer   [pageSize]byte
}

// call is a system call that waits to be noted.
type call struct {
	*observer
	notification
	task   *task
	rooted bool // absolute paths start at the directory too
	again  bool // the caller is to make the call anew
}

const pageSize = 4096

// Observe answers the filter until no process is left under it, and then closes the listener.
func (w *Witness) Observe(listener int) { w.ObserveFor(listener, 0, 0) }

// ObserveFor is Observe for a further filter, on a process that the supervisor has started for a witnessed one.
// The stream gives it as that caller's child.
func (w *Witness) ObserveFor(listener, pid, caller int) {
	o := &observer{witness: w, listener: listener, mustPoll: !linuxIsAtLeast(6, 11), tasks: newTasks(w)}
	o.tasks.first, o.tasks.caller = pid, caller
	defer unix.Close(listener)
	defer o.tasks.close()
	// From Linux 6.6 the two sides can hand over one CPU, which halves the cost of a call.
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	decoders := calls()
	maps.Copy(decoders, probeCalls())
	c, answer := new(call), new(response)
	for {
		*c = call{observer: o}
		if err := o.receive(&c.notification); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			w.Lost("the observer failed: " + err.Error())
			return
		}
		c.decode(decoders[c.Number])
		*answer = response{ID: c.ID, Flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if c.again {
			*answer = response{ID: c.ID, Error: restartAlways}
		}
		w.guard.received(int(c.PID))
		for errors.Is(o.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(answer)), unix.EINTR) {
		}
	}
}

// receive waits for the next call. It returns io.EOF once no process is left under the filter.
func (o *observer) receive(into *notification) error {
	for poll := o.mustPoll; ; poll = true {
		var err error
		if poll {
			waiting := []unix.PollFd{{Fd: int32(o.listener), Events: unix.POLLIN}}
			if _, err = unix.Poll(waiting, -1); err == nil && waiting[0].Revents&unix.POLLIN == 0 {
				return io.EOF
			}
		}
		if err == nil {
			err = o.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(into))
		}
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}

func (o *observer) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(o.listener), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

func (c *call) decode(decoder decoder) {
	if c.Number < 0 { // A tracer has cancelled it.
		return
	}
	if c.Arch == nativeArch && c.guardAgainstSignals() {
		return
	}
	if c.Arch != nativeArch || decoder == nil {
		c.witness.Lost("a process made the system calls of another architecture")
		return
	}
	var err error
	if c.task, err = c.tasks.find(int(c.PID)); err != nil {
		c.failed("a process could not be identified")
		return
	}
	decoder(c)
}

// failed records a gap, unless the caller has been killed meanwhile and so makes no call after all.
func (c *call) failed(reason string) {
	if c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.ID)) == nil {
		c.witness.Lost(reason)
	}
}

func (c *call) record(e event) {
	e.pid = c.task.process.pid
	c.witness.record(e)
}

// read copies from the caller's memory as much as is there.
func (c *call) read(address uint64, into []byte) int {
	n := c.task.read(address, into)
	if n == 0 {
		c.failed("a process's memory could not be read")
	}
	return n
}

// text reads a C string, or its first limit bytes.
func (c *call) text(address uint64, limit int) (string, bool) {
	var long []byte
	for size := 256; len(long) < limit; size = pageSize {
		part := c.buffer[:min(size, limit-len(long))]
		part = part[:c.read(address+uint64(len(long)), part)]
		if len(part) == 0 {
			return "", false
		}
		if end := bytes.IndexByte(part, 0); end >= 0 && long == nil {
			return string(part[:end]), true
		} else if end >= 0 {
			return string(append(long, part[:end]...)), true
		}
		long = append(long, part...)
	}
	return string(long), true
}
