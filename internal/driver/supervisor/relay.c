// The relay of one container's output. Like the supervisor, it runs before the Go
// runtime starts. See relay.go.

#include "log.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// The descriptors and the settings that relay.go passes.
enum { STREAM_FD = 3, LOG_DIR_FD, MARK_FD };
enum { STDOUT_PREFIX, STDERR_PREFIX, MAX_FILES, FILE_BYTES, SETTINGS };
static const char *const setting_names[SETTINGS] = {
	"STDOUT_PREFIX", "STDERR_PREFIX", "LOG_MAX_FILES", "LOG_FILE_BYTES",
};

// A frame precedes each piece of output. Any stream but the first is an error's.
struct frame {
	uint8_t stream, padding[3];
	uint32_t length; // big-endian
};

// receive fills the buffer, and fails at the end of the stream.
static bool receive(void *buffer, size_t length)
{
	for (char *next = buffer; length > 0;) {
		ssize_t got = read(STREAM_FD, next, length);
		if (got > 0) {
			next += got;
			length -= got;
		} else if (got < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = STREAM_FD, .events = POLLIN }, 1, -1);
		} else {
			return false;
		}
	}
	return true;
}

static bool copy_piece(struct log *log, uint32_t length)
{
	static char buffer[32 * 1024];
	while (length > 0) {
		uint32_t part = length < sizeof buffer ? length : sizeof buffer;
		if (!receive(buffer, part))
			return false;
		berth_log_append(log, buffer, part);
		length -= part;
	}
	return true;
}

// mark sets the file's time to a finer one than the kernel would choose.
static void mark(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	futimens(MARK_FD, (struct timespec[]){ now, now });
}

static int relay(void)
{
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	prctl(PR_SET_NAME, "berth-log");
	umask(022);

	const char *settings[SETTINGS];
	for (int i = 0; i < SETTINGS; i++)
		if ((settings[i] = getenv(setting_names[i])) == NULL)
			return EXIT_FAILURE;
	struct log out = {
		.pipe = STREAM_FD,
		.dir = LOG_DIR_FD,
		.prefix = settings[STDOUT_PREFIX],
		.max_files = atoll(settings[MAX_FILES]),
		.file_bytes = atoll(settings[FILE_BYTES]),
		.file = -1,
	};
	struct log err = out;
	err.prefix = settings[STDERR_PREFIX];
	berth_log_resume(&out);
	berth_log_resume(&err);

	for (bool more = true; more; mark()) {
		struct frame frame;
		more = receive(&frame, sizeof frame) &&
		       copy_piece(frame.stream == STDOUT_FILENO ? &out : &err, ntohl(frame.length));
	}
	return EXIT_SUCCESS;
}

__attribute__((constructor)) static void enter(void)
{
	if (getenv("_BERTH_RELAY") != NULL)
		_exit(relay());
}
