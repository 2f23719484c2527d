/* The calls that await an answer, found by tag and bounded in count and bytes. Entries and their
 * buffers are reused, so a steady load allocates nothing. */
#pragma once

#include "client/carpool.h"
#include "proto/base/buffer.h"
#include "proto/base/list.h"
#include "proto/record/kinds.h"

enum pending_state {
    PENDING_FREE,
    PENDING_UNSENT,
    PENDING_OFFERED, /* the transport holds part of it, and must be given the rest */
    PENDING_SENT,
    PENDING_REFUSED, /* by a server that is leaving; the next one gets it */
};

struct pending {
    struct list link;
    uint64_t tag; /* its place in the table, and above that how often the place was used */
    struct buffer record;
    carpool_callback *callback; /* NULL once it has run */
    void *context;
    int64_t deadline_ns;
    uint32_t timeout_ms; /* as the record has it; 0: none */
    enum pending_state state;
    enum carpool_kind kind;
    enum effect effect;
    uint32_t unnumbered_count; /* of its writes, which the client has yet to number */
    struct buffer message_ids; /* a name for each of its writes, or empty if none has an id */
    uint8_t resends;
    bool is_in_doubt; /* an earlier send may have taken effect */
    bool is_own;      /* the client's, not its caller's: outside the limits */
};

struct pending_table {
    struct pending **entries;
    uint32_t size;
    uint32_t capacity;
    struct list free;
    uint32_t used_count;
    uint32_t max_calls;
    size_t max_bytes;
    size_t used_bytes;
    size_t spare_bytes; /* in the buffers of free entries */
    struct buffer scratch;
};

void pending_table_init(struct pending_table *table, uint32_t max_calls, size_t max_bytes);
void pending_table_free(struct pending_table *table);

/* What a call has besides its request. */
struct pending_terms {
    uint32_t timeout_ms;
    const char *producer; /* the client's, or NULL */
    bool is_own;
};

/* Copies `request` into an UNSENT entry that is in no list. Fails as carpool_submit does. */
[[nodiscard]] enum carpool_status pending_add(struct pending_table *table,
                                              const struct carpool_request *request,
                                              struct pending_terms terms, struct pending **added);

/* NULL if that call is gone. */
struct pending *pending_find(const struct pending_table *table, uint64_t tag);

/* Tells the server, through the record, that less time is left. */
void pending_set_timeout(struct pending_table *table, struct pending *call, uint32_t timeout_ms);

/* Takes it out of its list, and forgets its tag. */
void pending_remove(struct pending_table *table, struct pending *call);
