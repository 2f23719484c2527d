#include "server/backend/feed/feed.h"

#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/backend/feed/inspect.h"
#include "server/backend/feed/replication.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/engine/engine.h"
#include "server/log/log.h"
#include "server/log/worker.h"

enum {
    SHORTEST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 1600,
};

struct feed {
    struct engine *engine;
    struct mailbox mailbox;
    struct arena arena;
    struct event *news;
    struct worker_thread worker;
    bool is_started;
};

static bool is_stopped_within(const struct mailbox *mailbox, int pause_ms)
{
    return poll(&(struct pollfd){mailbox->stop_descriptor, POLLIN, 0}, 1, pause_ms) > 0;
}

static void *run(void *argument)
{
    struct mailbox *mailbox = argument;
    int pause_ms = 0;
    do {
        const int64_t began_ms = clock_now_ms();
        char *reason = replication_run(mailbox);
        if (!is_stopped_within(mailbox, 0)) {
            log_warn("the change feed is down, so reads go to the database: %s", reason);
        }
        free(reason);
        if (pause_ms == 0 || clock_now_ms() - began_ms > LONGEST_PAUSE_MS) {
            pause_ms = SHORTEST_PAUSE_MS;
        } else if (pause_ms < LONGEST_PAUSE_MS) {
            pause_ms *= 2;
        }
    } while (!is_stopped_within(mailbox, pause_ms));
    return NULL;
}

static void on_news([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                    void *argument)
{
    struct feed *feed = argument;
    engine_read_clock(feed->engine);
    mailbox_deliver(&feed->mailbox);
}

/* The schema belongs to the engine, which may replace it. */
static struct watch make_watch(struct arena *arena, const struct feed_subject *subject)
{
    const struct schema *schema = cache_schema(subject->cache);
    struct watch watch = {.subject = *subject, .is_table = schema->kind == SCHEMA_TABLE};
    watch.key_count = watch.is_table && schema->exact_key ? schema->key_count : 0;
    watch.key = arena_take(arena, watch.key_count * sizeof *watch.key);
    for (uint16_t i = 0; i < watch.key_count; i++) {
        watch.key[i] = (struct field){
            .type = schema->fields[i].type,
            .column = arena_printf(arena, "%s", schema->fields[i].column).data,
            .sql_type = "",
            .lowest = INT64_MIN,
            .highest = INT64_MAX,
        };
    }
    return watch;
}

static void warn_of_full_evictions(const struct watch *watch, struct feed_problems *problems)
{
    if (watch->is_served && watch->key_count > 0 && !watch->has_old_keys) {
        const char *sql = buffer_string(&problems->old_key_sql);
        log_warn("pipeline %s: its key is not part of the replica identity, so any UPDATE or "
                 "DELETE empties its cache%s%s",
                 watch->subject.config->settings.name, *sql != '\0' ? "; to evict by key, run" : "",
                 sql);
    }
}

static bool inspect_all(struct feed_link *link, struct mailbox *mailbox,
                        struct feed_problems *problems)
{
    struct feed_link stream = {.stop_descriptor = -1};
    const char *refusal = feed_link_open(&stream, mailbox->database, true) ? NULL : stream.problem;
    bool is_inspected = inspect_server(link, mailbox->watches, refusal, problems);
    feed_link_close(&stream);
    for (size_t i = 0; i < mailbox->watch_count && is_inspected; i++) {
        is_inspected = inspect_tables(link, &mailbox->watches[i], problems);
        warn_of_full_evictions(&mailbox->watches[i], problems);
    }
    return is_inspected;
}

static char *check(struct mailbox *mailbox, const struct config *config)
{
    struct feed_link link = {.stop_descriptor = -1};
    struct feed_problems problems = {0};
    char *error = NULL;
    if (!feed_link_open(&link, mailbox->database, false) ||
        !inspect_all(&link, mailbox, &problems)) {
        error = memory_printf("cannot check the change feed: %s", link.problem);
    } else if (problems.first != NULL) {
        char *explanation = problems_explain(&problems);
        error =
            config_message(config, problems.first->subject.config->cache.line, "%s", explanation);
        free(explanation);
    }
    problems_free(&problems);
    feed_link_close(&link);
    return error;
}

struct feed *feed_open(struct engine *engine, const struct config *config,
                       const struct feed_subject *subjects, size_t count, char **error)
{
    struct feed *feed = memory_new(1, sizeof *feed);
    struct mailbox *mailbox = &feed->mailbox;
    feed->engine = engine;
    *mailbox = (struct mailbox){
        .database = config->database,
        .watches = arena_take(&feed->arena, count * sizeof(struct watch)),
        .watch_count = count,
        .stop_descriptor = eventfd(0, EFD_CLOEXEC),
        .news_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    for (size_t i = 0; i < count; i++) {
        mailbox->watches[i] = make_watch(&feed->arena, &subjects[i]);
    }
    feed->news = event_new(engine_events(engine), mailbox->news_descriptor, EV_READ | EV_PERSIST,
                           on_news, feed);
    memory_require(mailbox->stop_descriptor >= 0 && mailbox->news_descriptor >= 0 &&
                   feed->news != NULL && event_add(feed->news, NULL) == 0);
    *error = check(mailbox, config);
    if (*error != NULL) {
        feed_close(feed);
        return NULL;
    }
    return feed;
}

bool feed_start(struct feed *feed)
{
    feed->is_started = worker_start(&feed->worker, "feed", run, &feed->mailbox);
    return feed->is_started;
}

int64_t feed_read_boot_clock(void)
{
    return clock_us(CLOCK_BOOTTIME);
}

void feed_close(struct feed *feed)
{
    struct mailbox *mailbox = &feed->mailbox;
    if (feed->is_started) {
        eventfd_write(mailbox->stop_descriptor, 1);
        pthread_join(feed->worker.thread, NULL);
    }
    event_free(feed->news);
    close(mailbox->stop_descriptor);
    close(mailbox->news_descriptor);
    for (size_t i = 0; i < mailbox->watch_count; i++) {
        dependencies_free(&mailbox->watches[i].dependencies);
        buffer_free(&mailbox->watches[i].relations);
        buffer_free(&mailbox->watches[i].news.hashes);
    }
    arena_free(&feed->arena);
    free(feed);
}
