#include "server/backend/redis/link.h"

#include <hiredis/adapters/libevent.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/list.h"
#include "proto/base/text.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/log/log.h"

#define RUN_LABEL "run_id:"

enum {
    /* How long Redis may be silent, and how long a command may take while others are answered. */
    PATIENCE_US = 250 * 1000,
    LONGEST_WAIT_US = 1000 * 1000,
    RETRY_US = 250 * 1000,
    LONGEST_RUN = 64,
};

struct redis_link {
    struct engine *engine;
    const struct redis_address *address;
    const char *name;
    struct redis_link_listener *listener;

    struct offload *resolving;
    struct addrinfo *hosts;
    const struct addrinfo *next_host;

    redisAsyncContext *context; /* NULL between attempts */
    struct list requests;       /* oldest first */
    struct event *deadline;     /* not after the oldest request's */
    struct event *retry;
    int64_t heard_us;
    bool is_up;
    bool has_complained;
    bool is_closing;
};

struct request_sent {
    struct list link;
    int64_t sent_us;
    reply_reader *read;
    void *context;
};

void command_add(struct redis_command *command, struct carpool_text word)
{
    buffer_append(&command->bytes, word.data, word.size);
    buffer_append(&command->sizes, &word.size, sizeof word.size);
}

void command_printf(struct redis_command *command, const char *format, ...)
{
    char word[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    command_add(command, text_of(word));
}

static void set_timer(struct event *timer, int64_t after_us)
{
    const struct timeval after = clock_timeval(after_us);
    event_add(timer, &after);
}

/* Whoever calls this sees to it that the context is freed. */
static void go_down(struct redis_link *link, const char *reason)
{
    const bool tries_next = !link->is_up && link->next_host != NULL;
    link->context = NULL;
    link->is_up = false;
    set_timer(link->retry, tries_next ? 0 : RETRY_US);
    if (tries_next) {
        return;
    }
    if (!link->has_complained && !link->is_closing) {
        log_warn("pipeline %s: Redis is away, so reads go to the database: %.100s", link->name,
                 reason);
    }
    link->has_complained = true;
    link->listener->on_down(link->listener);
}

static void drop(struct redis_link *link, const char *reason)
{
    redisAsyncContext *context = link->context;
    go_down(link, reason);
    redisAsyncFree(context);
}

static void on_disconnect(const redisAsyncContext *context, [[maybe_unused]] int status)
{
    struct redis_link *link = context->data;
    if (link->context == context) {
        go_down(link, context->err != 0 ? context->errstr : "it closed the connection");
    }
}

/* An error can quote the command after its first clause, and with it a key. */
static void drop_for_error(struct redis_link *link, const redisReply *error)
{
    char *reason = memory_printf("%.*s", (int)strcspn(error->str, ",'`"), error->str);
    drop(link, reason);
    free(reason);
}

static void on_reply(redisAsyncContext *context, void *answer, void *argument)
{
    struct redis_link *link = context->data;
    struct request_sent *request = argument;
    const redisReply *reply = answer;
    link->heard_us = engine_read_clock(link->engine);
    list_remove(&request->link);
    if (reply == NULL) {
        on_disconnect(context, REDIS_ERR);
    } else if (reply->type == REDIS_REPLY_ERROR && link->context == context) {
        drop_for_error(link, reply);
    }
    if (request->read != NULL) {
        request->read(request->context, link->context == context ? reply : NULL);
    }
    free(request);
}

static bool send_words(struct redis_link *link, const struct redis_command *command,
                       struct request_sent *request)
{
    memory_require(!command->bytes.failed && !command->sizes.failed);
    const size_t *sizes = (const size_t *)command->sizes.data;
    const size_t count = command->sizes.size / sizeof *sizes;
    const char **words = memory_new(count, sizeof *words);
    const char *word = command->bytes.data;
    for (size_t i = 0; i < count; word += sizes[i++]) {
        words[i] = word;
    }
    const int status =
        redisAsyncCommandArgv(link->context, on_reply, request, (int)count, words, sizes);
    free(words);
    return status == REDIS_OK;
}

void redis_link_send(struct redis_link *link, struct redis_command *command, reply_reader *read,
                     void *context)
{
    struct request_sent *request = memory_new(1, sizeof *request);
    *request = (struct request_sent){
        .sent_us = engine_now_us(link->engine), .read = read, .context = context};
    const bool is_sent = link->context != NULL && send_words(link, command, request);
    buffer_free(&command->bytes);
    buffer_free(&command->sizes);
    if (is_sent) {
        list_append(&link->requests, &request->link);
        if (!evtimer_pending(link->deadline, NULL)) {
            set_timer(link->deadline, PATIENCE_US);
        }
        return;
    }
    free(request);
    if (read != NULL) {
        read(context, NULL);
    }
}

static void on_deadline([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                        void *argument)
{
    struct redis_link *link = argument;
    if (list_is_empty(&link->requests)) {
        return;
    }
    const int64_t sent_us = CONTAINER_OF(link->requests.next, struct request_sent, link)->sent_us;
    const int64_t now_us = engine_read_clock(link->engine);
    const int64_t left_us =
        (sent_us > link->heard_us ? sent_us : link->heard_us) + PATIENCE_US - now_us;
    if (left_us > 0 && now_us - sent_us < LONGEST_WAIT_US) {
        set_timer(link->deadline, left_us);
    } else {
        drop(link, "it did not answer in time");
    }
}

static void on_greeted(void *context, const redisReply *reply)
{
    struct redis_link *link = context;
    if (reply == NULL) {
        return;
    }
    const char *label = reply->type == REDIS_REPLY_STRING ? strstr(reply->str, RUN_LABEL) : NULL;
    char run[LONGEST_RUN + 1];
    if (label == NULL || sscanf(label, RUN_LABEL "%64s", run) != 1) {
        drop(link, "its INFO has no run_id");
        return;
    }
    log_info("pipeline %s: Redis is up", link->name);
    link->is_up = true;
    link->has_complained = false;
    link->next_host = NULL;
    link->listener->on_up(link->listener, run);
}

/* `first` may be NULL. */
static void say(struct redis_link *link, const char *verb, const char *first, const char *last,
                reply_reader *read)
{
    struct redis_command command = {0};
    command_add(&command, text_of(verb));
    if (first != NULL) {
        command_add(&command, text_of(first));
    }
    command_add(&command, text_of(last));
    redis_link_send(link, &command, read, link);
}

static void greet(struct redis_link *link, redisAsyncContext *context)
{
    const struct redis_address *address = link->address;
    if (context == NULL) {
        go_down(link, "there is no memory to connect");
        return;
    }
    link->context = context;
    context->data = link;
    if (context->err != 0) {
        drop(link, context->errstr);
        return;
    }
    redisLibeventAttach(context, engine_events(link->engine));
    redisAsyncSetDisconnectCallback(context, on_disconnect);
    if (address->password != NULL) {
        say(link, "AUTH", address->user, address->password, NULL);
    }
    if (address->database != NULL) {
        say(link, "SELECT", NULL, address->database, NULL);
    }
    say(link, "INFO", NULL, "server", on_greeted);
}

/* Given a number, hiredis has no name to look up, and does not block. */
static void try_next_host(struct redis_link *link)
{
    const struct addrinfo *host = link->next_host;
    char number[NI_MAXHOST];
    link->next_host = host->ai_next;
    if (getnameinfo(host->ai_addr, host->ai_addrlen, number, sizeof number, NULL, 0,
                    NI_NUMERICHOST) != 0) {
        go_down(link, "its address cannot be used");
        return;
    }
    greet(link, redisAsyncConnect(number, link->address->port));
}

static void forget_hosts(struct redis_link *link)
{
    if (link->hosts != NULL) {
        freeaddrinfo(link->hosts);
    }
    link->hosts = NULL;
    link->next_host = NULL;
}

static void resolve(void *argument)
{
    struct redis_link *link = argument;
    if (getaddrinfo(link->address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &link->hosts) != 0) {
        link->hosts = NULL;
    }
}

static void on_resolved(void *argument)
{
    struct redis_link *link = argument;
    link->resolving = NULL;
    link->next_host = link->hosts;
    engine_read_clock(link->engine);
    if (link->hosts == NULL || link->is_closing) {
        go_down(link, "its host's name was not found");
    } else {
        try_next_host(link);
    }
}

void redis_link_start(struct redis_link *link)
{
    engine_read_clock(link->engine);
    if (link->address->path != NULL) {
        greet(link, redisAsyncConnectUnix(link->address->path));
    } else if (link->next_host != NULL) {
        try_next_host(link);
    } else {
        forget_hosts(link);
        link->resolving = offload_start(engine_events(link->engine), resolve, on_resolved, link);
        if (link->resolving == NULL) {
            go_down(link, "there is no thread to look up its name");
        }
    }
}

static void on_retry([[maybe_unused]] evutil_socket_t descriptor, [[maybe_unused]] short what,
                     void *link)
{
    redis_link_start(link);
}

struct redis_link *redis_link_new(struct engine *engine, const struct redis_address *address,
                                  const char *name, struct redis_link_listener *listener)
{
    struct redis_link *link = memory_new(1, sizeof *link);
    *link = (struct redis_link){
        .engine = engine,
        .address = address,
        .name = name,
        .listener = listener,
        .deadline = evtimer_new(engine_events(engine), on_deadline, link),
        .retry = evtimer_new(engine_events(engine), on_retry, link),
    };
    memory_require(link->deadline != NULL && link->retry != NULL);
    list_init(&link->requests);
    return link;
}

void redis_link_free(struct redis_link *link)
{
    link->is_closing = true;
    if (link->resolving != NULL) {
        offload_wait(link->resolving);
    }
    if (link->context != NULL) {
        drop(link, "closed");
    }
    forget_hosts(link);
    event_free(link->deadline);
    event_free(link->retry);
    free(link);
}
