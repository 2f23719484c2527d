#include "server/backend/feed/changes.h"

#include <sodium/utils.h>
#include <stdlib.h>
#include <uthash.h>

#include "server/base/memory.h"
#include "server/core/call/key_index.h"
#include "server/core/schema/convert.h"

enum {
    /* Enough for most keys' cells, so that a change costs no allocation. */
    KEY_MEMORY_WORDS = 32,
};

struct relation {
    UT_hash_handle hh;
    uint32_t number;
    struct buffer columns;
};

struct change {
    struct watch *watch;
    uint64_t hash;
    uint32_t xid;
    bool is_all;
};

void changes_free(struct changes *changes)
{
    struct relation *relation = changes->relations;
    HASH_CLEAR(hh, changes->relations);
    while (relation != NULL) {
        struct relation *next = relation->hh.next;
        buffer_free(&relation->columns);
        free(relation);
        relation = next;
    }
    buffer_free(&changes->waiting);
}

static struct relation *relation_of(struct changes *changes, uint32_t number)
{
    struct relation *relation = NULL;
    HASH_FIND(hh, changes->relations, &number, sizeof number, relation);
    if (relation == NULL) {
        relation = memory_new(1, sizeof *relation);
        relation->number = number;
        HASH_ADD(hh, changes->relations, number, sizeof number, relation);
    }
    return relation;
}

size_t changes_waiting_count(const struct changes *changes)
{
    return changes->waiting.size / sizeof(struct change);
}

static void add(struct changes *changes, struct change change)
{
    const size_t count = changes_waiting_count(changes);
    const struct change *last =
        count > 0 ? (struct change *)changes->waiting.data + count - 1 : NULL;
    change.xid = changes->xid;
    if (last == NULL || !last->is_all || last->watch != change.watch || last->xid != change.xid) {
        buffer_append(&changes->waiting, &change, sizeof change);
        memory_require(!changes->waiting.failed);
    }
}

static bool to_cell(struct checker *checker, const struct field *field, struct carpool_text text,
                    struct cell *cell)
{
    struct carpool_value value = {.type = CARPOOL_TEXT, .text = text};
    if (field->type == FIELD_BYTES) {
        const size_t prefix = strlen("\\x");
        unsigned char *bytes = arena_take(checker->arena, text.size / 2);
        value = (struct carpool_value){.type = CARPOOL_BYTES, .text.data = (const char *)bytes};
        if (text.size < prefix ||
            sodium_hex2bin(bytes, text.size / 2, text.data + prefix, text.size - prefix, NULL,
                           &value.text.size, NULL) != 0) {
            return false;
        }
    }
    return convert_value(checker, field, &value, cell);
}

static bool hash_key(const struct watch *watch, struct carpool_text columns,
                     struct carpool_text row, uint64_t *hash)
{
    int64_t memory[KEY_MEMORY_WORDS];
    struct arena arena = {.next = (char *)memory, .left_bytes = sizeof memory};
    struct checker checker = {.arena = &arena};
    struct cell *cells = arena_take(&arena, watch->key_count * sizeof *cells);
    bool is_known = true;
    for (uint16_t i = 0; i < watch->key_count && is_known; i++) {
        struct carpool_text text;
        cells[i].field = i;
        is_known = pgoutput_find(columns, row, watch->key[i].column, &text) &&
                   to_cell(&checker, &watch->key[i], text, &cells[i]);
    }
    *hash = is_known ? key_hash(cells, watch->key_count) : 0;
    arena_free(&arena);
    return is_known;
}

/* Misses are not cached, so a table's cache can hold only the key that a row had before. */
static void take_row(struct changes *changes, struct watch *watch,
                     const struct pgoutput_message *message)
{
    if (message->kind == PGOUTPUT_INSERT && watch->is_table) {
        return;
    }
    const struct carpool_text columns =
        buffer_text(&relation_of(changes, message->relation)->columns);
    const struct carpool_text row = message->old_row.size > 0 ? message->old_row : message->new_row;
    struct change change = {.watch = watch};
    change.is_all = !watch->has_old_keys || !hash_key(watch, columns, row, &change.hash);
    add(changes, change);
}

static void take_truncate(struct changes *changes, struct watch *watch,
                          struct carpool_text relations)
{
    uint32_t relation = 0;
    while (pgoutput_next_relation(&relations, &relation)) {
        if (watch_has_relation(watch, relation)) {
            add(changes, (struct change){.watch = watch, .is_all = true});
        }
    }
}

static void take_for_watches(struct changes *changes, const struct pgoutput_message *message)
{
    const struct mailbox *mailbox = changes->mailbox;
    for (struct watch *watch = mailbox->watches; watch < mailbox->watches + mailbox->watch_count;
         watch++) {
        if (message->kind == PGOUTPUT_TRUNCATE) {
            take_truncate(changes, watch, message->relations);
        } else if (watch_has_relation(watch, message->relation)) {
            take_row(changes, watch, message);
        }
    }
}

static void take_relation(struct changes *changes, const struct pgoutput_message *message)
{
    struct buffer *columns = &relation_of(changes, message->relation)->columns;
    buffer_clear(columns);
    buffer_append(columns, message->columns.data, message->columns.size);
    memory_require(!columns->failed);
}

void changes_take(struct changes *changes, const struct pgoutput_message *message)
{
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        changes->xid = message->xid;
        break;
    case PGOUTPUT_RELATION:
        take_relation(changes, message);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
    case PGOUTPUT_TRUNCATE:
        take_for_watches(changes, message);
        break;
    default:
        break;
    }
}

/* A snapshot is "oldest:next:running,running...". Its ids have 64 bits, but the log's have 32 and
 * wrap around. */
static bool is_visible(uint32_t xid, const char *snapshot)
{
    char *at = NULL;
    if ((int32_t)(xid - (uint32_t)strtoull(snapshot, &at, 10)) < 0) {
        return true;
    }
    bool visible = *at == ':' && (int32_t)(xid - (uint32_t)strtoull(at + 1, &at, 10)) < 0;
    while (visible && at[0] != '\0' && at[1] != '\0') {
        visible = (uint32_t)strtoull(at + 1, &at, 10) != xid;
    }
    return visible;
}

void changes_release(struct changes *changes, const char *snapshot)
{
    struct change *waiting = (struct change *)changes->waiting.data;
    const size_t count = changes_waiting_count(changes);
    size_t kept_count = 0;
    uint32_t xid = 0;
    bool visible = false;
    mailbox_lock(changes->mailbox);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || waiting[i].xid != xid) {
            xid = waiting[i].xid;
            visible = is_visible(xid, snapshot);
        }
        if (!visible) {
            waiting[kept_count++] = waiting[i];
        } else if (waiting[i].is_all) {
            watch_post_all(waiting[i].watch);
        } else {
            watch_post_row(waiting[i].watch, waiting[i].hash);
        }
    }
    mailbox_unlock(changes->mailbox);
    changes->waiting.size = kept_count * sizeof *waiting;
}
