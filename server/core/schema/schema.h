/* What a pipeline takes and gives. Its handler makes it, and replaces it whole if it changes. */
#pragma once

#include "server/core/schema/field.h"
#include "server/core/schema/settings.h"

enum schema_kind {
    SCHEMA_TABLE,
    SCHEMA_QUERY,
    SCHEMA_COMMAND,
    SCHEMA_PLUGIN,
};

enum {
    NO_FIELD = UINT16_MAX,
};

struct schema {
    enum schema_kind kind;
    const char *source;         /* the table, or "" */
    const struct field *fields; /* the key's first, in its order */
    /* Why each write gets a statement to itself, in words; NULL if like writes share one. */
    const char *stepwise_reason;
    /* The tables in which a write may change rows other than that of its key, spelled as `source`.
     */
    struct names side_effects;
    bool only_deletes_have_side_effects;
    uint16_t field_count;
    uint16_t key_count;
    uint16_t version;  /* a field's number, or NO_FIELD */
    bool exact_key;    /* equal keys have equal cells; if not, only the handler can tell */
    bool repeats_keys; /* a write batch may have several waves */
    bool is_serial;    /* its writes can see each other: one batch at a time, and lists in order */
    bool writes_alone; /* no two writes may share a transaction */
    bool readable;
    bool writable;
    bool bare;
    bool many;
};

/* The number of the first field of that name at or after `hint`, wrapping round; or NO_FIELD.
 * Callers tend to send fields in the same order, so a good hint finds each at once. */
uint16_t schema_find(const struct schema *schema, struct carpool_text name, uint16_t hint);

/* Whether keys made under one schema can be compared with keys made under the other. */
bool schema_keys_match(const struct schema *a, const struct schema *b);
