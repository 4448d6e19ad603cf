package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belljar/belljar/sandbox/guest/witness"
	"github.com/belljar/belljar/sandbox/wire"
)

// The launcher is a child of the supervisor that gives up its privileges and becomes the command.
// It reads the command from a pipe and answers on a socket, which a successful exec closes.
const (
	launchOrderFD = 3
	answerFD      = 4

	answerReady  = 'r' // then why there is no witness, or else its descriptor
	answerFailed = 'f' // then the error

	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// niceness keeps the supervisor responsive beside any number of busy processes.
	niceness = 10
)

type launchOrder struct {
	wire.Command
	Tag  uint64
	Sudo *sudoCaller // if set, the command is the image's sudo
}

func launch() error {
	// Credentials, priority and filter are set for this thread alone, which is all that an exec keeps.
	runtime.LockOSThread()
	unix.CloseOnExec(launchOrderFD)
	unix.CloseOnExec(answerFD)
	pipe := os.NewFile(launchOrderFD, "order")
	var o launchOrder
	err := json.NewDecoder(pipe).Decode(&o)
	if err == nil {
		err = o.execCommand()
	}
	_, err = unix.Write(answerFD, append([]byte{answerFailed}, err.Error()...))
	return err
}

// execCommand confines the thread and replaces the launcher by the command. It returns only if it fails.
func (o launchOrder) execCommand() error {
	unix.Umask(0o022)
	setTimerSlack(usualTimerSlack)
	id, err := identity{uid: wire.UID, gid: wire.UID}, error(nil)
	if o.Sudo != nil {
		id, o.Argv = identity{gid: o.Sudo.GID, groups: o.Sudo.Groups}, append([]string{realSudo}, o.Argv[min(1, len(o.Argv)):]...)
	} else if o.User != "" {
		if id, err = lookUpUser(o.User); err != nil {
			return err
		}
	}
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := errors.Join(
		unix.Setrlimit(tagLimit, &unix.Rlimit{Cur: o.Tag, Max: o.Tag}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Setpriority(unix.PRIO_PROCESS, 0, min(19, currentNiceness()+niceness)),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		dropPrivileges(id),
	); err != nil {
		return fmt.Errorf("confining it: %w", err)
	}
	if err := os.Chdir(o.Dir); err != nil {
		return err
	}
	env := lastOfEachName(o.Env)
	program, err := lookPath(o.Argv[0], env)
	if err != nil {
		return err
	}
	answer, rights := []byte{answerReady}, []byte(nil)
	if o.Observe {
		if listener, err := witness.Install(len(o.Watch) > 0); err != nil {
			answer = append(answer, err.Error()...)
		} else {
			rights = unix.UnixRights(listener)
		}
	}
	// Another thread sends it: on this one, sendmsg would wait for the witness that it is to start.
	sent := make(chan error)
	go func() { sent <- unix.Sendmsg(answerFD, answer, rights, nil, 0) }()
	if err := <-sent; err != nil {
		return err
	}
	if o.Sudo != nil {
		return o.startSudo()
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = syscall.Exec(program, o.Argv, env)
	}
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("%s: it, its interpreter or its C library is not in the image", program)
	}
	return fmt.Errorf("%s: %w", program, err)
}

func currentNiceness() int {
	inverted, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
	if err != nil {
		return 0
	}
	return 20 - inverted
}

// dropPrivileges takes every capability from an ordinary user. From root it takes those that could read the supervisor's memory
// or exempt a process from the memory limit.
// With no new privileges, an exec gives neither of them anything back.
func dropPrivileges(id identity) error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	uid, gid := uintptr(id.uid), uintptr(id.gid)
	if err := errors.Join(
		unix.Setgroups(id.groups), setThreadIDs(unix.SYS_SETRESGID, gid, gid, gid), setThreadIDs(unix.SYS_SETRESUID, uid, uid, uid),
	); err != nil {
		return err
	}
	if uid == 0 {
		if err := unix.Capget(&header, &sets[0]); err != nil {
			return err
		}
		held := sets[0].Permitted &^ (1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_SYS_RESOURCE)
		sets = [2]unix.CapUserData{{Permitted: held, Effective: held}}
	}
	return unix.Capset(&header, &sets[0])
}

// setThreadIDs changes the calling thread only, where the standard library would change them all.
func setThreadIDs(call, actual, effective, saved uintptr) error {
	if _, _, errno := unix.RawSyscall(call, actual, effective, saved); errno != 0 {
		return errno
	}
	return nil
}

func lastOfEachName(env []string) []string {
	var kept []string
	seen := map[string]bool{}
	for _, variable := range slices.Backward(env) {
		if name, _, _ := strings.Cut(variable, "="); !seen[name] {
			seen[name] = true
			kept = append(kept, variable)
		}
	}
	slices.Reverse(kept)
	return kept
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	dirs := defaultPath
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	for _, dir := range filepath.SplitList(dirs) {
		program := filepath.Join(dir, name)
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && unix.Access(program, unix.X_OK) == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%.200s is not on the image's PATH", name)
}
