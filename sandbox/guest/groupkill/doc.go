// Package groupkill keeps belljar's own processes alive in a container that the kernel kills as a whole at its memory limit.
//
// Under cgroup v2 a kubelet sets memory.oom.group, so that one process's out-of-memory kill takes all the others with it.
// The trial would then lose its workspace, which it keeps on every other engine. The kernel spares only a process whose
// oom_score_adj is -1000, and setting that takes the capability SYS_RESOURCE.
package groupkill
