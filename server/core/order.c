#include "server/core/order.h"

static struct item *behind(const struct item *item)
{
    return CONTAINER_OF(item->same_key.next, struct item, same_key);
}

static void hand_key_over(struct key_index *holders, struct item *from, struct item *to)
{
    key_index_remove(holders, from);
    from->holds_key = false;
    key_index_add(holders, to);
    to->holds_key = true;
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
    if (next == item) {
        key_index_remove(holders, item);
        item->holds_key = false;
        return NULL;
    }
    hand_key_over(holders, item, next);
    return next;
}

static bool is_plain_upsert(const struct item *item)
{
    return item->op == CARPOOL_UPSERT && item->expected == NULL && !item->return_row &&
           !item->has_sequence;
}

static bool may_be_ranked(const struct item *item, const struct schema *schema)
{
    return is_plain_upsert(item) && schema->exact_key && schema->version != NO_FIELD &&
           schema->fields[schema->version].type == FIELD_INTEGER;
}

static bool competes(const struct item *item, const struct item *holder, int64_t now_us)
{
    return item != holder && is_plain_upsert(item) && item->generation == holder->generation &&
           item_compare_fields(item, holder) == 0 && !call_is_over(item->call, now_us);
}

struct item *order_choose_highest(struct key_index *holders, struct item *holder,
                                  const struct schema *schema, int64_t now_us)
{
    const uint16_t version = schema->version;
    if (list_is_empty(&holder->same_key) || !may_be_ranked(holder, schema)) {
        return holder;
    }
    order_clear_outranked(holder);
    struct item *highest = holder;
    for (struct item *item = behind(holder); competes(item, holder, now_us); item = behind(item)) {
        item->outranked = true;
        if (item_cell(item, version)->integer > item_cell(highest, version)->integer) {
            highest = item;
        }
    }
    if (highest != holder) {
        highest->outranked = false;
        holder->outranked = true;
        holder->state = ITEM_BEHIND;
        list_remove(&highest->same_key);
        list_append(&holder->same_key, &highest->same_key);
        hand_key_over(holders, holder, highest);
    }
    return highest;
}

struct item *order_likely_follower(const struct item *item, const struct schema *schema)
{
    struct item *next = behind(item);
    const bool is_likely = next->state == ITEM_BEHIND && item->op != CARPOOL_DELETE &&
                           next->op != CARPOOL_INSERT && next->expected == NULL &&
                           !may_be_ranked(next, schema);
    return is_likely ? next : NULL;
}

struct item *order_first_outranked(const struct item *holder)
{
    struct item *next = behind(holder);
    return holder->holds_key && next->outranked ? next : NULL;
}

void order_clear_outranked(const struct item *holder)
{
    if (!holder->holds_key) {
        return;
    }
    for (struct item *item = behind(holder); item->outranked; item = behind(item)) {
        item->outranked = false;
    }
}
