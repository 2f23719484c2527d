/* One connection to Redis that makes itself again, and never keeps a command waiting long: if an
 * answer is late or is an error, the connection is dropped with all that is on it. */
#pragma once

#include <hiredis/hiredis.h>

#include "proto/base/buffer.h"
#include "server/backend/redis/address.h"

struct engine;
struct redis_link;

/* Embed it. */
struct redis_link_listener {
    /* `run` tells this run of this Redis from every other. */
    void (*on_up)(struct redis_link_listener *listener, const char *run);
    /* Also after an attempt that failed. */
    void (*on_down)(struct redis_link_listener *listener);
};

/* A command's words. Starts zeroed. */
struct redis_command {
    struct buffer bytes;
    struct buffer sizes;
};

void command_add(struct redis_command *command, struct carpool_text word);
[[gnu::format(printf, 2, 3)]] void command_printf(struct redis_command *command, const char *format,
                                                  ...);

/* Borrows all. `name` is for the log. */
[[nodiscard]] struct redis_link *redis_link_new(struct engine *engine,
                                                const struct redis_address *address,
                                                const char *name,
                                                struct redis_link_listener *listener);
void redis_link_start(struct redis_link *link);
void redis_link_free(struct redis_link *link);

/* `reply` is NULL if the command failed, and may or may not have run. */
typedef void reply_reader(void *context, const redisReply *reply);

/* Frees the command. `read` runs exactly once, at once if the link is down; it may be NULL. */
void redis_link_send(struct redis_link *link, struct redis_command *command, reply_reader *read,
                     void *context);
