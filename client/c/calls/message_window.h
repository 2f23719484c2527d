/* The numbers that the latest message ids were given. An id counts within its pipeline, so that one
 * message may be written to several. Starts zeroed but for `max_count`. */
#pragma once

#include "proto/carpool_types.h"

struct window_entry;

struct message_window {
    uint32_t max_count;
    struct window_entry *messages; /* a hash table, oldest first */
};

struct message_sends {
    int64_t sequence;
    uint64_t count; /* of those that have taken effect, or may */
};

struct message_name {
    struct carpool_text pipeline; /* each under 256 bytes */
    struct carpool_text id;
};

/* NULL if the id is new, or forgotten. It lasts until the next is added. */
struct message_sends *message_window_find(const struct message_window *window,
                                          struct message_name name);

/* With one send. Forgets the oldest if the window is full. False if memory ran out. */
[[nodiscard]] bool message_window_add(struct message_window *window, struct message_name name,
                                      int64_t sequence);

void message_window_free(struct message_window *window);
