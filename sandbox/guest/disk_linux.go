package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/wire"
)

const (
	// leastFileCost is what an empty file counts for, so that a million of them are not free.
	leastFileCost = 512
	// maxFolderDepth bounds the descriptors that a count holds. A deeper folder counts as over the limit.
	maxFolderDepth = 500
	// leastPause lies between two counts for which the disk gives no cause.
	leastPause = 5 * time.Second
)

// diskLimit limits the size of a folder on the engine's disk, which no engine does by itself.
// Counting a large folder is slow, so it is counted when the disk has lost as much room as the folder had left, and otherwise seldom.
// The disk alone is not enough to go by: what others free on it hides what the subject writes at the same moment.
type diskLimit struct {
	mu    sync.Mutex
	dir   string
	limit int64 // 0 if there is no such folder
	left  int64
	free  int64     // of the whole disk, at the last look
	due   time.Time // when it is counted in any case
	// For the root, only the files count that have changed since this time, in the folders of this device.
	since  time.Time
	device uint64
}

// useWorkspaceOnDisk gives the workspace to the subject, since an engine makes a volume for root, and starts to limit it.
func (d *diskLimit) useWorkspaceOnDisk(limit int64) error {
	var stat unix.Stat_t
	err := unix.Stat(wire.Workspace, &stat)
	if err == nil && stat.Uid != wire.UID {
		if err = unix.Chmod(wire.Workspace, 0o755); err == nil {
			err = unix.Chown(wire.Workspace, wire.UID, wire.UID)
		}
	}
	if err != nil {
		return fmt.Errorf("giving %s to the subject: %w", wire.Workspace, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dir, d.limit, d.left, d.free = wire.Workspace, limit, limit, freeBytes(wire.Workspace)
	d.due = time.Now().Add(leastPause)
	return nil
}

// limitRoot starts to limit the changes to a writable root. A limit of 0 is none.
func (d *diskLimit) limitRoot(limit int64) {
	var root unix.Stat_t
	_ = unix.Stat("/", &root) // It is always there.
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dir, d.limit, d.left, d.free = "/", limit, limit, freeBytes("/")
	d.due = time.Now().Add(leastPause)
	d.since, d.device = time.Now().Add(-20*time.Millisecond), root.Dev // The kernel stamps files by a coarse clock.
}

func freeBytes(dir string) int64 {
	var stat unix.Statfs_t
	_ = unix.Statfs(dir, &stat) // If it fails, the folder is still counted when each process ends.
	return int64(stat.Bfree)*stat.Bsize + int64(min(stat.Ffree, 1<<40))*leastFileCost
}

// exceeded says whether the folder holds more than its limit. With exact, it is counted in any case.
func (d *diskLimit) exceeded(exact bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limit == 0 {
		return false
	}
	free := freeBytes(d.dir)
	d.left, d.free = d.left-max(0, d.free-free), free
	if start := time.Now(); d.left < 0 || exact || start.After(d.due) {
		d.left = d.limit - d.sizeOf(unix.AT_FDCWD, d.dir, 0) - sizeOfRemovedFiles(d.dir)
		d.due = time.Now().Add(max(leastPause, 100*time.Since(start))) // That takes at most a hundredth of the time.
	}
	return d.left < 0
}

// sizeOf counts a file, or a folder with all that it holds. It follows no link, and what vanishes meanwhile counts for nothing.
func (d *diskLimit) sizeOf(parent int, name string, depth int) int64 {
	var stat unix.Stat_t
	if depth > maxFolderDepth {
		return d.limit
	} else if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return 0
	}
	size := max(stat.Blocks*512, leastFileCost)
	if time.Unix(stat.Ctim.Unix()).Before(d.since) {
		size = 0
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return size / max(1, int64(stat.Nlink))
	} else if !d.since.IsZero() && stat.Dev != d.device {
		return 0
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return size
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	for err == nil && size <= d.limit {
		var names []string
		names, err = folder.Readdirnames(256)
		for _, inner := range names {
			size += d.sizeOf(fd, inner, depth+1)
		}
	}
	return size
}

// sizeOfRemovedFiles counts the files of a folder's disk that have no name any more, and that a process keeps open.
func sizeOfRemovedFiles(dir string) (size int64) {
	var stat unix.Stat_t
	var folder, disk unix.Statfs_t // Under an overlay, a file's device can differ from its folder's.
	if unix.Statfs(dir, &folder) != nil {
		return 0
	}
	counted := map[uint64]bool{}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // The pattern is well formed.
	for _, descriptor := range descriptors {
		if unix.Stat(descriptor, &stat) == nil && stat.Nlink == 0 && !counted[stat.Ino] &&
			unix.Statfs(descriptor, &disk) == nil && disk.Fsid == folder.Fsid {
			counted[stat.Ino] = true
			size += stat.Blocks * 512
		}
	}
	return size
}
