/* One cache, as the feed's thread follows it, and the news that waits for the engine. */
#pragma once

#include <pthread.h>

#include "proto/base/buffer.h"
#include "server/backend/feed/feed.h"
#include "server/base/arena.h"
#include "server/core/schema/schema.h"

/* For the engine to act on in this order. */
struct news {
    bool is_lost;
    bool forgets_all;
    struct buffer hashes;
    bool has_mark;
    struct feed_mark mark;
};

struct watch {
    /* Fixed. */
    struct feed_subject subject;
    bool is_table;
    struct field *key; /* copies; none if its rows cannot be told apart by their bytes */
    uint16_t key_count;

    /* The feed's thread's own: what the catalog last said. */
    uint64_t digest;
    bool is_served;    /* the feed carries all its changes */
    bool has_old_keys; /* and the key that each changed row had before */
    struct dependencies dependencies;
    struct buffer relations; /* sorted u32: its tables, with their partitions and parents */

    struct news news; /* under the mailbox's lock */
};

/* All that the two threads share. */
struct mailbox {
    const char *database;
    struct watch *watches;
    size_t watch_count;
    int stop_descriptor;
    int news_descriptor;
    pthread_mutex_t lock;
};

/* The feed's thread posts news between these two. Unlocking wakes the engine. */
void mailbox_lock(struct mailbox *mailbox);
void mailbox_unlock(struct mailbox *mailbox);

void watch_post_row(struct watch *watch, uint64_t hash);
void watch_post_all(struct watch *watch);
void watch_post_mark(struct watch *watch, const struct feed_mark *mark);
void watch_post_loss(struct watch *watch);

/* Engine thread. Passes the news on to the caches. */
void mailbox_deliver(struct mailbox *mailbox);

void watch_sort_relations(struct watch *watch);
bool watch_has_relation(const struct watch *watch, uint32_t relation);
