package wire

// ExitCrashed is the exit code of a supervisor that was brought down from within its container. It is also how the Go runtime dies.
const ExitCrashed = 2

// ExitNotExempt is the exit code of a pod's init container that finds that the kernel would kill the supervisor along with the subject.
const ExitNotExempt = 3
