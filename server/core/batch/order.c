#include "server/core/batch/order.h"

static struct item *behind(const struct item *item)
{
    return CONTAINER_OF(item->same_key.next, struct item, same_key);
}

bool order_claim(struct key_index *holders, struct item *item, bool exact_key)
{
    const struct key key = {item->key_hash, item->cells, exact_key ? item->key_count : 0};
    struct item *holder = key_index_find(holders, key);
    if (holder != NULL) {
        list_append(&holder->same_key, &item->same_key);
        item->state = ITEM_BEHIND;
        return false;
    }
    key_index_add(holders, item);
    item->holds_key = true;
    return true;
}

struct item *order_release(struct key_index *holders, struct item *item)
{
    struct item *next = behind(item);
    list_remove(&item->same_key);
    if (!item->holds_key) {
        return NULL;
    }
    key_index_remove(holders, item);
    item->holds_key = false;
    if (next == item) {
        return NULL;
    }
    key_index_add(holders, next);
    next->holds_key = true;
    return next;
}

struct item *order_next_waiting(const struct item *item)
{
    struct item *next = behind(item);
    return next->state == ITEM_BEHIND && !next->holds_key ? next : NULL;
}
