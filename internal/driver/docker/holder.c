// The process that holds a group's network namespace. It takes over before the Go
// runtime starts, which would cost megabytes a group.

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((constructor)) static void hold(void)
{
	if (getenv("_BERTH_HOLDER") == NULL)
		return;
	prctl(PR_SET_NAME, "berth-net");
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	int received;
	_exit(sigwait(&stop, &received));
}
