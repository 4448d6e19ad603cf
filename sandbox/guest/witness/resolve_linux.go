package witness

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // as in the kernel

// location is where a path leads.
type location struct {
	path    string // absolute, through links and dot-dots
	asked   string // absolute but otherwise as it was given, if links made a difference
	missing bool
	tooLong bool
	handle  string // a name under /proc that opens it even if it has no name left
}

type resolver struct {
	root   string // that of the process, if it is not /
	buffer [unix.PathMax]byte
	// partByPart switches the shortcut off, for the test that compares the two ways.
	partByPart bool
}

func (r *resolver) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, r.buffer[:])
	if err != nil {
		return "", err
	}
	return string(r.buffer[:n]), nil
}

// withoutLinks is the shortcut for a path of many parts, none of which is a link: the kernel walks it in one go.
// It opens nothing but folders, because the watch on a file would report that.
func (r *resolver) withoutLinks(start, rest string) (location, bool) {
	if strings.Count(rest, "/") < 2 {
		return location{}, false
	}
	whole := start + "/" + rest
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	folder, err := unix.Openat2(unix.AT_FDCWD, whole, &how)
	exists, missing := err == nil, errors.Is(err, unix.ENOENT)
	if exists {
		_ = unix.Close(folder)
	} else if errors.Is(err, unix.ENOTDIR) { // Some part is a file. It may be the last one.
		_, err = r.readlink(unix.AT_FDCWD, whole)
		exists = errors.Is(err, unix.EINVAL)
	}
	return location{path: path.Clean(whole), missing: missing}, exists || missing
}

// resolve walks a path as the kernel would for the given process. start has no links in it.
// Once a part is missing, the rest is only joined on as text.
func (r *resolver) resolve(pid int, start, asked string, follow bool) location {
	found, links := location{path: start}, 0
	for rest, tried := asked, -1; rest != ""; {
		if tried < links && r.root == "/" && !r.partByPart {
			tried = links
			if whole, ok := r.withoutLinks(found.path, rest); ok {
				found = whole
				break
			}
		}
		part, after, more := strings.Cut(rest, "/")
		rest = after
		switch {
		case part == "" || part == "." || part == ".." && found.path == r.root:
			continue
		case part == "..":
			found.path, found.handle = path.Dir(found.path), ""
			continue
		case found.path == "/proc" && (part == "self" || part == "thread-self"):
			part = strconv.Itoa(pid)
		}
		parent := found.path
		found.path, found.handle = strings.TrimSuffix(parent, "/")+"/"+part, ""
		if found.missing || found.tooLong {
			continue
		}
		target, err := r.readlink(unix.AT_FDCWD, found.path)
		switch {
		case errors.Is(err, unix.ENAMETOOLONG) && len(part) <= unix.NAME_MAX:
			found.tooLong = true
		case err != nil:
			found.missing = !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EACCES)
		case !more && !follow:
		case strings.HasPrefix(parent, "/proc/") && strings.Contains(target, ":") && target[0] != '/':
			// A pipe or a socket has no better name than this.
		case links == maxLinks:
			found.missing = true
		default:
			links++
			if !more && strings.HasPrefix(parent, "/proc/") && strings.HasSuffix(target, " (deleted)") {
				return location{path: target, asked: path.Join(start, asked), handle: found.path}
			}
			found.path = parent
			if target[0] == '/' {
				found.path = "/"
			}
			// A link of /proc gives the path as the supervisor sees it.
			if target[0] == '/' && r.root != "" && !strings.HasPrefix(parent, "/proc/") {
				found.path = r.root
			}
			if more {
				target += "/" + rest
			}
			rest = target
		}
	}
	if links > 0 {
		found.asked = path.Join(start, asked)
	}
	return found
}
