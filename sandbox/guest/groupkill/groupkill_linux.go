package groupkill

import (
	"bytes"
	"os"
	"sync"
)

const (
	scoreFile = "/proc/self/oom_score_adj"
	exempt    = "-1000"
)

// applies says whether the kernel kills this container as a whole.
var applies = sync.OnceValue(func() bool {
	setting, _ := os.ReadFile("/sys/fs/cgroup/memory.oom.group") // cgroup v1 has no such file.
	return bytes.HasPrefix(setting, []byte("1"))
})

var usualScore = sync.OnceValue(func() []byte {
	score, _ := os.ReadFile(scoreFile) // If it cannot be read, it cannot be changed either.
	return score
})

// Exempt makes the kernel spare this process. It does nothing in a container that is not killed as a whole.
func Exempt() error {
	if !applies() {
		return nil
	}
	usualScore()
	return os.WriteFile(scoreFile, []byte(exempt), 0)
}

// Expose undoes Exempt. It is for when no other process is left to kill: if files in memory then fill the limit,
// a process that is exempt waits for memory for ever, where it should die and have the limit named as the cause.
func Expose() {
	if applies() {
		_ = os.WriteFile(scoreFile, usualScore(), 0) // Any process may raise its own score.
	}
}
