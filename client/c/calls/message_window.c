#include "client/c/calls/message_window.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct window_entry {
    UT_hash_handle hh;
    struct message_sends sends;
    char key[];
};

static size_t key_bytes(struct message_name name)
{
    return name.pipeline.size + 1 + name.id.size;
}

static void put_key(char *key, struct message_name name)
{
    char *gap = mempcpy(key, name.pipeline.data, name.pipeline.size);
    *gap = '\0';
    memcpy(gap + 1, name.id.data, name.id.size);
}

// NOLINTBEGIN(readability-function-cognitive-complexity): uthash's macros

struct message_sends *message_window_find(const struct message_window *window,
                                          struct message_name name)
{
    char key[2 * (UINT8_MAX + 1)];
    put_key(key, name);
    struct window_entry *found = NULL;
    HASH_FIND(hh, window->messages, key, key_bytes(name), found);
    return found != NULL ? &found->sends : NULL;
}

static void forget_oldest(struct message_window *window)
{
    struct window_entry *oldest = window->messages;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that the head has no predecessor
    HASH_DEL(window->messages, oldest);
    free(oldest);
}

bool message_window_add(struct message_window *window, struct message_name name, int64_t sequence)
{
    struct window_entry *message = malloc(sizeof *message + key_bytes(name));
    if (message == NULL) {
        return false;
    }
    message->sends = (struct message_sends){.sequence = sequence, .count = 1};
    put_key(message->key, name);
    HASH_ADD_KEYPTR(hh, window->messages, message->key, key_bytes(name), message);
    if (message->hh.tbl == NULL) {
        free(message);
        return false;
    }
    if (HASH_COUNT(window->messages) > window->max_count) {
        forget_oldest(window);
    }
    return true;
}

// NOLINTEND(readability-function-cognitive-complexity)

void message_window_free(struct message_window *window)
{
    while (window->messages != NULL) {
        forget_oldest(window);
    }
}
