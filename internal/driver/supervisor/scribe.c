// The scribe of one task: the log writer alone, for a task whose parent is an engine's.
// Like the supervisor, it runs before the Go runtime.

#include "log.h"
#include "setting.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int scribe(void)
{
	// What is aimed at the agent by name must not end it.
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	syscall(SYS_close_range, (unsigned)number("FIRST_FOREIGN_FD"), ~0U, 0);
	prctl(PR_SET_NAME, "berth-log");
	umask(022);

	struct log out = open_log("STDOUT_FD", "STDOUT_PREFIX");
	struct log err = open_log("STDERR_FD", "STDERR_PREFIX");
	struct pollfd stop = { .fd = number("CONTROL_FD"), .events = POLLIN };

	// A named pipe reports no hang-up until it has had a writer.
	while (out.pipe >= 0 || err.pipe >= 0) {
		struct pollfd events[] = { { .fd = out.pipe, .events = POLLIN }, { .fd = err.pipe, .events = POLLIN }, stop };
		if (poll(events, sizeof events / sizeof *events, -1) < 0)
			continue;
		if (events[0].revents)
			berth_log_pump(&out);
		if (events[1].revents)
			berth_log_pump(&err);
		if (events[2].revents)
			break;
	}
	berth_log_drain(&out);
	berth_log_drain(&err);
	return unlink(setting("ALIVE_PATH")) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

__attribute__((constructor)) static void enter(void)
{
	if (getenv("_BERTH_SCRIBE") != NULL)
		_exit(scribe());
}
