package witness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/wire"
)

// decoder records what one system call is about to do.
type decoder func(*call)

// cwd stands for the argument that holds a directory's descriptor, in calls that have none.
const cwd = -1

// calls lists what the filter stops, by number.
func calls() map[int32]decoder {
	losesTrack := func(what string) decoder {
		return func(c *call) { c.witness.Lost("a process tried to " + what + ", after which paths cannot be trusted") }
	}
	table := map[int32]decoder{
		unix.SYS_EXECVE:   func(c *call) { c.exec(cwd, 0) },
		unix.SYS_EXECVEAT: func(c *call) { c.exec(0, 1) },

		unix.SYS_OPENAT:  func(c *call) { c.open(0, 1, c.Args[2]) },
		unix.SYS_OPENAT2: (*call).openat2,

		unix.SYS_TRUNCATE:    onTarget(opWrite, cwd, 0),
		unix.SYS_MKNODAT:     onName(opWrite, 0, 1),
		unix.SYS_MKDIRAT:     onName(opMkdir, 0, 1),
		unix.SYS_UNLINKAT:    onName(opRemove, 0, 1),
		unix.SYS_RENAMEAT:    both(onName(opRemove, 0, 1), onName(opWrite, 2, 3)),
		unix.SYS_RENAMEAT2:   both(onName(opRemove, 0, 1), onName(opWrite, 2, 3)),
		unix.SYS_LINKAT:      both(onLinked(0, 1), onName(opWrite, 2, 3)),
		unix.SYS_SYMLINKAT:   onName(opWrite, 1, 2),
		unix.SYS_FCHMODAT:    onTarget(opAlter, 0, 1),
		unix.SYS_FCHMODAT2:   onTarget(opAlter, 0, 1),
		unix.SYS_SETXATTR:    onTarget(opAlter, cwd, 0),
		unix.SYS_REMOVEXATTR: onTarget(opAlter, cwd, 0),
		unix.SYS_FCHOWNAT:    func(c *call) { c.file(opAlter, 0, 1, c.Args[4]&unix.AT_SYMLINK_NOFOLLOW == 0) },
		unix.SYS_UTIMENSAT:   func(c *call) { c.file(opAlter, 0, 1, c.Args[3]&unix.AT_SYMLINK_NOFOLLOW == 0) },

		unix.SYS_WRITE:  (*call).write,
		unix.SYS_WRITEV: (*call).writev,

		unix.SYS_CONNECT:  func(c *call) { c.dial(c.Args[1], c.Args[2]) },
		unix.SYS_SENDTO:   func(c *call) { c.dial(c.Args[4], c.Args[5]) },
		unix.SYS_SENDMSG:  func(c *call) { c.send(1) },
		unix.SYS_SENDMMSG: func(c *call) { c.send(min(c.Args[2], 1024)) },

		unix.SYS_PTRACE:            (*call).ptrace,
		unix.SYS_PROCESS_VM_WRITEV: func(c *call) { c.takeControl(c.Args[0]) },
		unix.SYS_PIDFD_GETFD:       losesTrack("take another's descriptor"),
		unix.SYS_OPEN_BY_HANDLE_AT: losesTrack("open a file by its handle"),
		unix.SYS_CHROOT:            func(c *call) { c.witness.chrooted.Store(true) },
		unix.SYS_PIVOT_ROOT:        losesTrack("change its root"),
		unix.SYS_MOUNT:             losesTrack("mount"),
		unix.SYS_MOVE_MOUNT:        losesTrack("mount"),
	}
	maps.Copy(table, olderCalls())
	return table
}

// onName decodes a call that acts on a name itself. onTarget decodes one that follows a link to its target.
func onName(op string, dirArg, pathArg int) decoder {
	return func(c *call) { c.file(op, dirArg, pathArg, false) }
}

func onTarget(op string, dirArg, pathArg int) decoder {
	return func(c *call) { c.file(op, dirArg, pathArg, true) }
}

// onLinked decodes the file that gets a further name, through which it can then be read and changed.
func onLinked(dirArg, pathArg int) decoder {
	return func(c *call) {
		follow := dirArg != cwd && c.Args[4]&unix.AT_SYMLINK_FOLLOW != 0
		if found, ok := c.locate(dirArg, pathArg, follow); ok {
			c.witness.programs.noteRead(found.path)
			c.record(event{op: opRead, location: found, linked: true})
		}
	}
}

func both(first, second decoder) decoder {
	return func(c *call) {
		first(c)
		second(c)
	}
}

// locate resolves a path argument as the kernel is about to.
func (c *call) locate(dirArg, pathArg int, follow bool) (location, bool) {
	asked := ""
	if c.Args[pathArg] != 0 {
		var ok bool
		asked, ok = c.text(c.Args[pathArg], unix.PathMax)
		if !ok {
			return location{}, false
		}
	}
	if c.rooted {
		asked = "./" + asked
	}
	c.resolver.root = "/"
	if c.witness.chrooted.Load() {
		var err error
		if c.resolver.root, err = c.resolver.readlink(c.task.dir, "root"); err != nil {
			c.failed("a process's root could not be found")
			return location{}, false
		}
	}
	start := c.resolver.root
	if asked == "" || asked[0] != '/' {
		descriptor := int32(unix.AT_FDCWD)
		if dirArg != cwd && int32(c.Args[dirArg]) != unix.AT_FDCWD {
			descriptor = int32(c.Args[dirArg])
		} else if asked == "" {
			return location{}, false
		}
		var err error
		start, err = c.pathOf(descriptor)
		if errors.Is(err, unix.ENAMETOOLONG) {
			c.witness.Lost("a process worked in a folder whose path is too long to name")
		} else if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			c.failed("a process's folder could not be found")
		}
		if err != nil || start[0] != '/' {
			return location{}, false
		}
		if asked == "" {
			return location{path: start, handle: fmt.Sprintf("/proc/%d/%s", c.PID, linkName(descriptor))}, true
		}
	}
	found := c.resolver.resolve(c.task.process.pid, start, asked, follow)
	if found.tooLong {
		c.witness.Lost("a process used a path that is too long to resolve")
	}
	return found, true
}

func (c *call) file(op string, dirArg, pathArg int, follow bool) {
	if found, ok := c.locate(dirArg, pathArg, follow); ok {
		if op == opRead && !found.missing {
			c.witness.programs.noteRead(found.path)
		}
		if found.path == "/etc/gai.conf" {
			c.task.process.sortsAddresses = true
		}
		c.record(event{op: op, location: found})
	}
}

func (c *call) open(dirArg, pathArg int, flags uint64) {
	op := opRead
	switch {
	case flags&unix.O_PATH != 0:
		// It gives no access, but it is how a client finds where a link leads before it opens that.
		if c.task.process.depth == 0 {
			if found, ok := c.locate(dirArg, pathArg, flags&unix.O_NOFOLLOW == 0); ok && found.asked != "" {
				c.record(event{op: opLink, location: found})
			}
		}
		return
	case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != unix.O_RDONLY:
		op = opWrite
	case flags&unix.O_DIRECTORY != 0:
		op = opList
	}
	c.file(op, dirArg, pathArg, flags&unix.O_NOFOLLOW == 0)
}

func (c *call) openat2() {
	var how [24]byte // flags, mode and resolve
	if c.read(c.Args[2], how[:]) == len(how) {
		c.rooted = binary.NativeEndian.Uint64(how[16:])&unix.RESOLVE_IN_ROOT != 0
		c.open(0, 1, binary.NativeEndian.Uint64(how[:]))
	}
}

// send decodes the destinations of an array of message headers.
func (c *call) send(count uint64) {
	const headerSize = 64 // of a struct mmsghdr, which starts with the address and its length
	for i := range count {
		var header [12]byte
		if c.read(c.Args[1]+i*headerSize, header[:]) < len(header) {
			return
		}
		c.dial(binary.NativeEndian.Uint64(header[:]), uint64(binary.NativeEndian.Uint32(header[8:])))
	}
}

func (c *call) dial(address, length uint64) {
	var raw [unix.SizeofSockaddrInet6]byte
	if address == 0 || uint32(length) < 2 || c.read(address, raw[:min(len(raw), int(uint32(length)))]) < 2 {
		return
	}
	port, to := binary.BigEndian.Uint16(raw[2:]), ""
	switch family := binary.NativeEndian.Uint16(raw[:]); family {
	case unix.AF_UNSPEC, unix.AF_UNIX, unix.AF_NETLINK: // None of these leaves the container.
		return
	case unix.AF_INET:
		to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:8])), port).String()
	case unix.AF_INET6:
		to = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:24])).Unmap(), port).String()
	default:
		to = fmt.Sprint("address family ", family)
	}
	if c.isAddressSorting(to) || to == wire.NameServer && c.witness.dials.NamesServed.Load() {
		return
	}
	if c.task.process.pid != c.witness.root {
		c.witness.dials.ByDescendants.Store(true)
	}
	c.record(event{op: opDial, location: location{path: to}})
}

// isAddressSorting finds getaddrinfo, which orders the addresses of localhost by connecting a UDP socket to each. That sends nothing.
func (c *call) isAddressSorting(to string) bool {
	address, err := netip.ParseAddrPort(to)
	if err != nil || c.Number != unix.SYS_CONNECT || !c.task.process.sortsAddresses || address.Port() == 53 ||
		!address.Addr().IsLoopback() && !address.Addr().IsUnspecified() {
		return false
	}
	var protocol [32]byte
	_, err = unix.Getxattr(fmt.Sprintf("/proc/%d/fd/%d", c.PID, int32(c.Args[0])), "system.sockprotoname", protocol[:])
	return err == nil && string(protocol[:3]) == "UDP"
}

// takeControl records that a process takes hold of another, as the write to its memory that this allows.
func (c *call) takeControl(target uint64) {
	pid := int(int32(target))
	if leader, err := leaderOf(pid); err == nil {
		pid = leader
	}
	c.record(event{op: opWrite, location: location{path: fmt.Sprintf("/proc/%d/mem", pid)}})
}
