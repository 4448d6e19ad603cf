// Each case prints what a program with signal handlers can tell. None of its handlers has SA_RESTART.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { enough = 300 };
static _Atomic int handled, failed, wrong;
static int wanted_code;
static char *self;

static void count(int signal, siginfo_t *info, void *context) {
	// The kernel gives real-time signals in the order of their sending.
	wrong += info->si_code != wanted_code || (wanted_code == SI_QUEUE && info->si_value.sival_int != handled);
	handled++;
}

static void handle(int signal, int code) {
	wanted_code = code;
	sigaction(signal, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL);
}

static void tick(int microseconds) {
	struct timeval period = {0, microseconds};
	setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

// work makes calls that never block, and so never fail with EINTR, until enough signals have come.
static void *work(void *unused) {
	char name[32];
	struct stat info;
	sigset_t mask;
	snprintf(name, sizeof name, "d%d", gettid());
	for (int round = 0; round < 20 || handled < enough; round++) {
		failed += mkdir(name, 0700) != 0;
		failed += close(open(name, O_RDONLY)) != 0;
		failed += stat(name, &info) != 0;
		failed += rmdir(name) != 0;
		pthread_sigmask(SIG_BLOCK, NULL, &mask);
		wrong += !sigisemptyset(&mask);
	}
	return NULL;
}

static void report(void) { printf("%d failed, %d wrong\n", failed, wrong); }

static void timer(void) { handle(SIGALRM, SI_KERNEL), tick(500), work(NULL), tick(0), report(); }

// This timer is faster than a tracer can pass its signals on.
static void flood(void) { handle(SIGALRM, SI_KERNEL), tick(40), work(NULL), tick(0), report(); }

static void threads(void) {
	pthread_t before, after;
	pthread_create(&before, NULL, work, NULL);
	handle(SIGALRM, SI_KERNEL);
	pthread_create(&after, NULL, work, NULL);
	sigset_t all;
	sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
	tick(500), pthread_join(before, NULL), pthread_join(after, NULL), tick(0), report();
}

static void forked(void) {
	handle(SIGALRM, SI_KERNEL);
	if (fork() == 0) tick(500), work(NULL), tick(0), report();
	else wait(NULL);
}

static void posix_timer(void) {
	timer_t id;
	struct timespec period = {0, 500000};
	handle(SIGUSR2, SI_TIMER);
	timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2}, &id);
	timer_settime(id, 0, &(struct itimerspec){period, period}, NULL), work(NULL), timer_delete(id), report();
}

// sent has a child send signals: to its parent, to the process group, through a descriptor, or with numbers.
static void sent(int signal, char how) {
	int parent = getpid();
	handle(signal, how == 'q' ? SI_QUEUE : SI_USER);
	int child = fork();
	if (child == 0) {
		int descriptor = syscall(SYS_pidfd_open, parent, 0);
		sigaction(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
		for (int n = 0;; n++, usleep(n % 3 ? 0 : 200)) {
			if (how == 'q') sigqueue(parent, signal, (union sigval){n});
			else if (how == 'd') syscall(SYS_pidfd_send_signal, descriptor, signal, NULL, 0);
			else kill(how == 'g' ? 0 : parent, signal);
		}
	}
	work(NULL), kill(child, SIGKILL), report();
}

static void killed(void) { sent(SIGTERM, 'p'); }
static void group(void) { sent(SIGINT, 'g'); }
static void pidfd(void) { sent(SIGUSR1, 'd'); }
static void queued(void) { sent(SIGRTMIN, 'q'); }

// A noted call that does block must still be interrupted.
static void blocked(void) {
	int ends[2];
	char full[4096] = {0};
	mkfifo("fifo", 0600), pipe(ends), fcntl(ends[1], F_SETPIPE_SZ, sizeof full), dup2(ends[1], 2);
	while (fcntl(2, F_SETFL, O_NONBLOCK), write(2, full, sizeof full) > 0) {}
	fcntl(2, F_SETFL, 0), handle(SIGALRM, SI_KERNEL), tick(20000);
	failed += open("fifo", O_RDONLY) != -1 || errno != EINTR;
	failed += write(2, full, 100) != -1 || errno != EINTR;
	failed += read(ends[0], full, sizeof full) > 0 && pause() != -1;
	tick(0), unlink("fifo"), report();
}

static int is_traced(void) {
	char status[4096] = {0};
	read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1);
	return !strstr(status, "TracerPid:\t0\n");
}

// Most programs catch only these, and are not traced. Nor do their timers have the slack of the supervisor's monitor thread.
static void ordinary(void) {
	handle(SIGINT, SI_USER), handle(SIGTERM, SI_USER);
	wrong += is_traced() || prctl(PR_GET_TIMERSLACK) != 50000;
	report();
}

static void replaced(void) { handle(SIGCHLD, 0), execl(self, self, "ordinary", NULL); }

static void debugged(void) {
	int status, child;
	handle(SIGALRM, SI_KERNEL);
	if ((child = fork()) == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 || raise(SIGUSR1));
	failed += waitpid(child, &status, 0) != child || !WIFSTOPPED(status) || WSTOPSIG(status) != SIGUSR1;
	kill(child, SIGKILL);
	if ((child = fork()) == 0) for (;;) pause();
	failed += ptrace(PTRACE_ATTACH, child, 0, 0) != 0 || waitpid(child, &status, 0) != child || !WIFSTOPPED(status);
	kill(child, SIGKILL), report();
}

static void stopped(void) {
	int status, child;
	handle(SIGALRM, SI_KERNEL);
	if ((child = fork()) == 0) raise(SIGSTOP), _exit(7);
	failed += waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status);
	failed += usleep(50000) || waitpid(child, &status, WNOHANG) != 0;
	failed += kill(child, SIGCONT) || waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7;
	report();
}

int main(int count, char **args) {
#define CASE(name) if (strcmp(args[1], #name) == 0) name();
	self = args[0];
	CASE(timer) CASE(flood) CASE(threads) CASE(forked) CASE(posix_timer) CASE(killed) CASE(group) CASE(pidfd) CASE(queued)
	CASE(blocked) CASE(ordinary) CASE(replaced) CASE(debugged) CASE(stopped)
}
