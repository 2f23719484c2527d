/* One line an event, on standard error. Any thread. Pass no keys, values or passwords.
 *
 * Until log_start every line is written at once, so start-up loses none. From then on a thread of
 * the log's own writes them, nobody waits for it, and each call site is rate-limited by itself. */
#pragma once

#include <stdint.h>

#include "proto/base/list.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

enum {
    LOG_SITE_LINES = 10, /* from one call site in one window; the rest are only counted */
    LOG_WINDOW_MS = 5000,
    LOG_MESSAGE_BYTES = 2048, /* a longer message is cut */
};

#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

#define log_write(level, ...)                        \
    do {                                             \
        static struct log_site log_site;             \
        log_write_at(&log_site, level, __VA_ARGS__); \
    } while (0)

/* Both before any other thread exists. False, changing nothing, for an unknown name. */
[[nodiscard]] bool log_set_level(const char *name);  /* debug, info (the default), warn, error */
[[nodiscard]] bool log_set_format(const char *name); /* text (the default), json */

/* Once, when start-up has said all it has to say. */
void log_start(void);

/* Writes what is queued, waiting a second at most; later lines are written at once again. Also
 * runs at exit. */
void log_stop(void);

/* Any thread. Lines lost to the rate limit or to a full queue. */
uint64_t log_dropped_count(void);

/* The rest is for the macros above. */

struct log_site {
    struct list link; /* among the sites that have dropped lines to report */
    int64_t window_ends_ms;
    uint32_t written_count;
    uint64_t dropped_count;
    enum log_level level;
    char *example; /* the first message dropped */
};

[[gnu::format(printf, 3, 4)]] void log_write_at(struct log_site *site, enum log_level level,
                                                const char *format, ...);
