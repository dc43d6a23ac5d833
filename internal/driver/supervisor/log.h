#pragma once

#include <stdbool.h>

// A log copies one output stream to the files PREFIX0, PREFIX1 and so on.
struct log {
	int pipe; // -1 once the stream has ended, or if it is not logged
	int dir;
	const char *prefix;
	long long max_files, file_bytes;

	int file; // -1 while the current file cannot be opened
	long long index, size;
};

// berth_log_resume continues in the newest file that an earlier run left.
void berth_log_resume(struct log *log);

// berth_log_append writes data that came by another way than the pipe.
void berth_log_append(struct log *log, const char *data, long long length);

// berth_log_pump copies one buffer, and reports whether there may be more. What
// cannot be written is dropped, so that a full disk never blocks the task.
bool berth_log_pump(struct log *log);

// berth_log_drain copies what the pipe holds. It does not wait for the stream's end,
// as the task may have passed its pipes to an outsider.
void berth_log_drain(struct log *log);
