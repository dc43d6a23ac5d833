#include "log.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// The largest pipe that a task can ask for, by default, holds this many buffers.
#define BUFFERS_IN_A_PIPE 16

// A task's two streams together are copied at this rate, after a burst of one second's worth.
#define BYTES_A_SECOND (32 << 20)
#define SECOND 1000000000LL

// pace waits until the rate allows for that many bytes. The task then blocks on its full pipe, so
// nothing is lost. One buffer's wait is 2 ms, which does not hold up a signal.
static void pace(long long bytes)
{
	static long long paid_until; // A process serves one task.
	struct timespec clock;
	clock_gettime(CLOCK_MONOTONIC, &clock);
	long long now = clock.tv_sec * SECOND + clock.tv_nsec;
	if (paid_until < now - SECOND)
		paid_until = now - SECOND;
	paid_until += bytes * SECOND / BYTES_A_SECOND;
	if (paid_until > now)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){ paid_until / SECOND, paid_until % SECOND }, NULL);
}

// index_of returns the number of one of the log's files, and -1 for any other name.
static long long index_of(const struct log *log, const char *name)
{
	size_t length = strlen(log->prefix);
	if (strncmp(name, log->prefix, length) != 0 || !isdigit((unsigned char)name[length]))
		return -1;
	char *end;
	long long index = strtoll(name + length, &end, 10);
	return *end == '\0' && index <= INT_MAX ? index : -1;
}

// prune removes the files numbered below oldest, and returns the highest number seen.
static long long prune(const struct log *log, long long oldest)
{
	long long newest = 0;
	DIR *dir = fdopendir(openat(log->dir, ".", O_RDONLY | O_DIRECTORY));
	if (dir == NULL)
		return newest;
	for (struct dirent *entry; (entry = readdir(dir)) != NULL;) {
		long long index = index_of(log, entry->d_name);
		if (index >= 0 && index < oldest)
			unlinkat(log->dir, entry->d_name, 0);
		if (index > newest)
			newest = index;
	}
	closedir(dir);
	return newest;
}

// open_current opens nothing but a regular file, since tasks may write to the directory.
static void open_current(struct log *log)
{
	char name[PATH_MAX];
	snprintf(name, sizeof name, "%s%lld", log->prefix, log->index);
	prune(log, log->index - log->max_files + 1);

	struct stat status;
	log->size = 0;
	log->file = openat(log->dir, name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0644);
	if (log->file < 0)
		return;
	if (fstat(log->file, &status) == 0 && S_ISREG(status.st_mode)) {
		log->size = status.st_size;
		return;
	}
	close(log->file);
	log->file = -1;
}

// A log never returns to a file once the next one exists. Readers rely on that.
void berth_log_append(struct log *log, const char *data, long long length)
{
	pace(length);
	while (length > 0) {
		if (log->file < 0)
			open_current(log);
		if (log->file < 0)
			return;
		long long room = log->file_bytes - log->size;
		if (room <= 0) {
			close(log->file);
			log->file = -1;
			log->index++;
			continue;
		}
		ssize_t written = write(log->file, data, length < room ? length : room);
		if (written <= 0)
			return;
		log->size += written;
		data += written;
		length -= written;
	}
}

void berth_log_resume(struct log *log)
{
	if (log->pipe < 0)
		return;
	fcntl(log->pipe, F_SETFL, O_NONBLOCK);
	log->index = prune(log, 0);
	open_current(log);
}

bool berth_log_pump(struct log *log)
{
	static char buffer[64 * 1024];
	if (log->pipe < 0)
		return false;
	ssize_t length = read(log->pipe, buffer, sizeof buffer);
	if (length > 0) {
		berth_log_append(log, buffer, length);
		return true;
	}
	if (length == 0 || errno != EAGAIN) {
		close(log->pipe);
		log->pipe = -1;
	}
	return false;
}

void berth_log_drain(struct log *log)
{
	for (int i = 0; i < BUFFERS_IN_A_PIPE; i++)
		berth_log_pump(log);
}
