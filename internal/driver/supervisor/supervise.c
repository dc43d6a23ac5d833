// The supervisor of one task. It is written in C so that it can run before the Go
// runtime and the binary's package initializers, which would cost megabytes a task.

#include "log.h"
#include "setting.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A byte on the control pipe is a signal for the main process. With this bit, the
// task is killed instead, and the signal is recorded as the cause. See signal.go.
#define FATAL_BIT 0x80

struct task {
	pid_t pid;
	bool ended; // the main process is reaped, and its PID may be another's
	int status;
	int fatal_signal;
};

static pid_t parent_of(pid_t pid)
{
	char text[256];
	snprintf(text, sizeof text, "/proc/%d/stat", pid);
	int fd = open(text, O_RDONLY);
	if (fd < 0)
		return 0;
	ssize_t length = read(fd, text, sizeof text - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';

	pid_t parent = 0;
	const char *after_name = strrchr(text, ')');
	if (after_name != NULL)
		sscanf(after_name, ") %*c %d", &parent);
	return parent;
}

// kill_children kills one generation. The next becomes ours, as we are a subreaper.
// A child's PID cannot be reused before we reap it.
static void kill_children(void)
{
	DIR *proc = opendir("/proc");
	if (proc == NULL)
		return;
	for (struct dirent *entry; (entry = readdir(proc)) != NULL;) {
		pid_t pid = atoi(entry->d_name);
		if (pid > 0 && parent_of(pid) == getpid())
			kill(pid, SIGKILL);
	}
	closedir(proc);
}

// reap collects the dead, and reports whether any process of the task is left.
static bool reap(struct task *task)
{
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
		if (pid == task->pid && !task->ended) {
			task->ended = true;
			task->status = status;
		}
	}
	if (pid < 0)
		return false;
	if (task->ended)
		kill_children();
	return true;
}

static void obey(struct task *task, int control)
{
	unsigned char order;
	if (read(control, &order, 1) != 1 || task->ended)
		return;
	int signal = order & ~FATAL_BIT;
	if (order & FATAL_BIT) {
		if (task->fatal_signal == 0)
			task->fatal_signal = signal;
		signal = SIGKILL;
	}
	kill(task->pid, signal);
}

// record_exit overwrites blanks that the launcher wrote, so it needs no free space.
static bool record_exit(const struct task *task, int file)
{
	int signal = WIFSIGNALED(task->status) ? WTERMSIG(task->status) : 0;
	if (signal == SIGKILL && task->fatal_signal != 0)
		signal = task->fatal_signal;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);

	char text[128];
	int length = snprintf(text, sizeof text, "{\"Code\":%d,\"Signal\":%d,\"Seconds\":%lld,\"Nanoseconds\":%ld}",
			      signal != 0 ? 128 + signal : WEXITSTATUS(task->status), signal,
			      (long long)now.tv_sec, now.tv_nsec);
	return pwrite(file, text, length, 0) == length;
}

// watch_children returns a descriptor for SIGCHLD. It blocks every other signal too:
// what is aimed at the agent by name must not end its tasks.
static int watch_children(void)
{
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, 0);
}

static int supervise(void)
{
	int children = watch_children();
	if (children < 0)
		return EXIT_FAILURE;
	prctl(PR_SET_NAME, "berth-task");
	umask(022);

	struct task task = { .pid = number("TASK_PID") };
	int control = number("CONTROL_FD");
	struct log out = open_log("STDOUT_FD", "STDOUT_PREFIX");
	struct log err = open_log("STDERR_FD", "STDERR_PREFIX");
	close(number("STARTING_FD"));

	for (bool alive = reap(&task); alive;) {
		struct pollfd events[] = {
			{ .fd = out.pipe, .events = POLLIN },
			{ .fd = err.pipe, .events = POLLIN },
			{ .fd = control, .events = POLLIN },
			{ .fd = children, .events = POLLIN },
		};
		if (poll(events, sizeof events / sizeof *events, -1) < 0)
			continue;
		if (events[0].revents)
			berth_log_pump(&out);
		if (events[1].revents)
			berth_log_pump(&err);
		if (events[2].revents)
			obey(&task, control);
		struct signalfd_siginfo info;
		if (events[3].revents && read(children, &info, sizeof info) > 0)
			alive = reap(&task);
	}

	berth_log_drain(&out);
	berth_log_drain(&err);
	return task.ended && record_exit(&task, number("EXIT_FD")) ? EXIT_SUCCESS : EXIT_FAILURE;
}

__attribute__((constructor)) static void enter(void)
{
	if (getenv("_BERTH_SUPERVISOR") != NULL)
		_exit(supervise());
}
