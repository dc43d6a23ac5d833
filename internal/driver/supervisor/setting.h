#pragma once

#include "log.h"

#include <stdlib.h>
#include <unistd.h>

// setting returns one of the values that the Go side puts in the environment.
static inline const char *setting(const char *name)
{
	const char *value = getenv(name);
	if (value == NULL)
		_exit(EXIT_FAILURE);
	return value;
}

static inline long long number(const char *name)
{
	return atoll(setting(name));
}

static inline struct log open_log(const char *pipe_setting, const char *prefix_setting)
{
	struct log log = {
		.pipe = number(pipe_setting),
		.dir = number("LOG_DIR_FD"),
		.prefix = setting(prefix_setting),
		.max_files = number("LOG_MAX_FILES"),
		.file_bytes = number("LOG_FILE_BYTES"),
		.file = -1,
	};
	berth_log_resume(&log);
	return log;
}
