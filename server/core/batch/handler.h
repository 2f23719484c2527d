/* What runs a pipeline's batches. A handler only carries a batch out and says how that went; what
 * follows from a failure is core's to decide. */
#pragma once

#include "server/core/call/item.h"
#include "server/core/schema/schema.h"

enum batch_kind {
    BATCH_READ,
    BATCH_WRITE,    /* all or nothing, wave after wave; no two items of one wave have equal keys */
    BATCH_IDENTIFY, /* set each entry's `key_hash`, equal for equal keys; only if not `exact_key` */
    BATCH_VERIFY,   /* no items: see whether the schema has changed */
};

enum verdict {
    VERDICT_DONE,      /* committed, and each entry has its status */
    VERDICT_FAULT,     /* not applied, because of some item; `failure` is for one that is alone */
    VERDICT_LOCKED,    /* not applied: waited `lock_wait_us`; entries known to be `locked` say so */
    VERDICT_RETRYABLE, /* not applied, by nobody's fault; `failure` is for if it keeps happening */
    VERDICT_REFUSED,   /* not applied, and no item would fare better; `failure` is for all */
    VERDICT_UNKNOWN,   /* may have been committed */
};

/* One item's place in a batch, and what the handler found for it. */
struct entry {
    struct item *item;
    const char *message;        /* to go with the status, or NULL; borrowed like `failure` */
    enum carpool_status status; /* starts as OK for a write or with `many`, else NOT_FOUND */
    uint32_t row_count;
    size_t row_bytes;
    uint64_t key_hash;
    uint32_t follows; /* past the first wave: the position of the write before it to its key */
    uint16_t wave;    /* how many writes to its key come before it in this batch */
    bool locked;

    /* It outranks other upserts to its key, whose answers depend on the version that was stored
     * before. Unless there was none, the handler gives that. */
    bool wants_old_version;
    bool has_old_version;
    int64_t old_version;
};

struct batch {
    /* For the handler to read. */
    enum batch_kind kind;
    struct entry *entries; /* by wave, and then in arrival order; an atomic call's are adjacent */
    uint32_t count;
    bool aside;        /* one write that is expected to wait for a lock */
    uint32_t attempts; /* with these items, counting this one */
    int64_t started_us;
    int64_t lock_wait_us;
    int64_t timeout_us;
    int64_t wanted_us; /* until every caller's own deadline has passed; at most `timeout_us` */

    /* For the handler to set. */
    int64_t sent_us;
    struct carpool_outcome failure; /* borrowed until batch_finish returns */
    const struct entry *culprit;    /* the one whose own statement failed, or NULL */
    struct buffer rows;             /* each row after the u32 position of its entry */
};

/* What a handler could take on beyond a pipeline's usual slots. */
struct headroom {
    bool has_spare_room;   /* that no other pipeline would miss */
    int64_t round_trip_us; /* of a batch's time, what is spent on the way and not on work */
};

/* Embed it. */
struct handler {
    bool (*has_room)(struct handler *handler, enum batch_kind kind, bool aside);
    /* Only after `has_room`. Borrows the batch until batch_finish, which may come at once. */
    void (*start)(struct handler *handler, struct batch *batch);
    struct headroom (*headroom)(const struct handler *handler); /* NULL: it has none */
    struct pipeline *pipeline;                                  /* core's own */
};

/* The entry of a read batch whose key is `cells`, or NULL. Only with `deduplicate`. */
struct entry *batch_find(const struct batch *batch, const struct cell *cells, uint16_t count);

/* Sets `is_wanted[i]` if any caller still waits for entry i. */
void batch_find_wanted(const struct batch *batch, bool *is_wanted);

/* Whether a batch that a handler has holds this item. */
bool item_is_in_flight(const struct item *item);

/* Starts a row of an entry's answer. Put its fields (row.h) into `batch->rows`, then pass the
 * result to batch_end_row. That is false once the batch holds more than one answer may. */
size_t batch_begin_row(struct batch *batch, const struct entry *entry);
[[nodiscard]] bool batch_end_row(struct batch *batch, struct entry *entry, size_t start);

/* Drops every row, for a handler that has rolled back and starts over. */
void batch_clear_rows(struct batch *batch);

void batch_finish(struct batch *sent, enum verdict verdict);

/* Core stops using the old schema. Items in flight were made under it until their batch ends. */
void handler_set_schema(struct handler *handler, const struct schema *schema);

/* Asks for a BATCH_VERIFY. */
void handler_verify_soon(struct handler *handler);
