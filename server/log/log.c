#include "server/log/log.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/clock.h"
#include "server/log/line.h"
#include "server/log/worker.h"

enum {
    QUEUE_BYTES = 256 << 10,
    STOP_WAIT_MS = 1000,
};

enum log_state {
    LOG_DIRECT,   /* each caller writes its own line */
    LOG_QUEUED,   /* the writer thread does */
    LOG_STOPPING, /* it is writing its last lines, or is stuck */
};

static enum log_level least_level = LOG_LEVEL_INFO;
static enum log_format line_format = LOG_FORMAT_TEXT;

static struct worker_thread writer = WORKER_INITIALIZER;

/* Under the writer's lock. */
static struct {
    enum log_state state;
    struct buffer lines;
    struct list limited_sites;
    uint64_t overflow_count; /* not yet reported */
    uint64_t dropped_count;
} queue = {.limited_sites = {&queue.limited_sites, &queue.limited_sites}};

bool log_set_level(const char *name)
{
    for (enum log_level level = LOG_LEVEL_DEBUG; level <= LOG_LEVEL_ERROR; level++) {
        if (strcmp(name, log_level_name(level)) == 0) {
            least_level = level;
            return true;
        }
    }
    return false;
}

bool log_set_format(const char *name)
{
    const bool json = strcmp(name, "json") == 0;
    if (!json && strcmp(name, "text") != 0) {
        return false;
    }
    line_format = json ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
    return true;
}

static void write_and_free(struct buffer *lines)
{
    for (size_t at = 0; at < lines->size;) {
        const ssize_t written = write(STDERR_FILENO, lines->data + at, lines->size - at);
        if (written >= 0) {
            at += (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    buffer_free(lines);
}

static void enqueue(enum log_level level, const char *message)
{
    if (queue.lines.size >= QUEUE_BYTES) {
        queue.overflow_count++;
        queue.dropped_count++;
        return;
    }
    log_line_put(&queue.lines, line_format, level, message);
    pthread_cond_signal(&writer.wake);
}

static void site_report(struct log_site *site)
{
    char message[LOG_MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "dropped %" PRIu64 " lines like this one: %s",
                   site->dropped_count, site->example != NULL ? site->example : "");
    enqueue(site->level, message);
    list_remove(&site->link);
    free(site->example);
    site->example = NULL;
    site->dropped_count = 0;
}

static void site_drop(struct log_site *site, enum log_level level, const char *message)
{
    queue.dropped_count++;
    if (site->dropped_count++ == 0) {
        site->level = level;
        site->example = strdup(message);
        list_append(&queue.limited_sites, &site->link);
        pthread_cond_signal(&writer.wake);
    }
}

static void site_offer(struct log_site *site, enum log_level level, const char *message)
{
    const int64_t now_ms = clock_now_ms();
    if (now_ms >= site->window_ends_ms) {
        if (site->dropped_count > 0) {
            site_report(site);
        }
        site->window_ends_ms = now_ms + LOG_WINDOW_MS;
        site->written_count = 0;
    }
    if (site->written_count < LOG_SITE_LINES) {
        site->written_count++;
        enqueue(level, message);
    } else {
        site_drop(site, level, message);
    }
}

/* Reports the sites whose windows have ended by `now_ms`, and returns when the next one ends. */
static int64_t report_limited_sites(int64_t now_ms)
{
    int64_t next_ms = WORKER_NEVER;
    LIST_EACH (link, &queue.limited_sites) {
        struct log_site *site = CONTAINER_OF(link, struct log_site, link);
        if (site->window_ends_ms <= now_ms) {
            site_report(site);
        } else if (site->window_ends_ms < next_ms) {
            next_ms = site->window_ends_ms;
        }
    }
    return next_ms;
}

static void report_overflow(void)
{
    char message[LOG_MESSAGE_BYTES];
    (void)snprintf(message, sizeof message,
                   "dropped %" PRIu64 " lines because standard error was not being read",
                   queue.overflow_count);
    queue.overflow_count = 0;
    enqueue(LOG_LEVEL_WARN, message);
}

/* Lets go of the lock while it writes. */
static void write_queued(void)
{
    struct buffer lines = queue.lines;
    queue.lines = (struct buffer){0};
    if (queue.overflow_count > 0) {
        report_overflow();
    }
    pthread_mutex_unlock(&writer.lock);
    write_and_free(&lines);
    pthread_mutex_lock(&writer.lock);
}

static void *run_writer([[maybe_unused]] void *argument)
{
    pthread_mutex_lock(&writer.lock);
    while (queue.state != LOG_DIRECT) {
        const bool stopping = queue.state == LOG_STOPPING;
        const int64_t next_ms = report_limited_sites(stopping ? WORKER_NEVER : clock_now_ms());
        if (queue.lines.size > 0) {
            write_queued();
        } else if (stopping) {
            queue.state = LOG_DIRECT;
            pthread_cond_signal(&writer.wake); /* for log_stop */
        } else {
            worker_wait(&writer, next_ms);
        }
    }
    pthread_mutex_unlock(&writer.lock);
    return NULL;
}

void log_start(void)
{
    pthread_mutex_lock(&writer.lock);
    if (atexit(log_stop) == 0 && worker_start(&writer, "carpool-log", run_writer, NULL)) {
        pthread_detach(writer.thread); /* it may be stuck in a write at exit */
        queue.state = LOG_QUEUED;
    }
    pthread_mutex_unlock(&writer.lock);
}

void log_stop(void)
{
    const int64_t deadline_ms = clock_now_ms() + STOP_WAIT_MS;
    pthread_mutex_lock(&writer.lock);
    if (queue.state == LOG_QUEUED) {
        queue.state = LOG_STOPPING;
        pthread_cond_signal(&writer.wake);
        while (queue.state != LOG_DIRECT && clock_now_ms() < deadline_ms) {
            worker_wait(&writer, deadline_ms);
        }
    }
    pthread_mutex_unlock(&writer.lock);
}

uint64_t log_dropped_count(void)
{
    pthread_mutex_lock(&writer.lock);
    const uint64_t count = queue.dropped_count;
    pthread_mutex_unlock(&writer.lock);
    return count;
}

static void log_message(struct log_site *site, enum log_level level, const char *message)
{
    pthread_mutex_lock(&writer.lock);
    if (queue.state == LOG_DIRECT) {
        struct buffer line = {0};
        log_line_put(&line, line_format, level, message);
        write_and_free(&line);
    } else {
        site_offer(site, level, message);
    }
    pthread_mutex_unlock(&writer.lock);
}

void log_write_at(struct log_site *site, enum log_level level, const char *format, ...)
{
    if (level < least_level) {
        return;
    }
    char message[LOG_MESSAGE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (size >= LOG_MESSAGE_BYTES) {
        memcpy(message + sizeof message - sizeof "...", "...", sizeof "...");
    }
    log_message(site, level, message);
}
