/* What a line of the log looks like. */
#pragma once

#include "proto/base/buffer.h"
#include "server/log/log.h"

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

const char *log_level_name(enum log_level level);

/* Appends exactly one line of valid UTF-8, stamped with the time now, whatever `message` holds. */
void log_line_put(struct buffer *out, enum log_format format, enum log_level level,
                  const char *message);
