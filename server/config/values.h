/* One reader for each type of value. Each checks a node and stores it in `place`, and returns NULL
 * or the mistake, which the caller frees. */
#pragma once

#include "proto/base/measure.h"
#include "server/config/document.h"

struct value {
    struct config *config;
    const struct config_key *keys; /* the table, for readers of maps */
    const struct node *node;
    void *place;
    int64_t min; /* for counts, durations and sizes */
    int64_t max;
};

/* Another value of the same config. */
static inline struct value value_within(const struct value *outer, const struct node *node,
                                        void *place)
{
    return (struct value){
        .config = outer->config, .keys = outer->keys, .node = node, .place = place};
}

typedef char *value_reader(const struct value *value);

value_reader value_read_text;         /* char *, not empty */
value_reader value_read_path;         /* char *; a relative one starts at the config file */
value_reader value_read_setting;      /* struct setting */
value_reader value_read_names;        /* struct names, from one name or a list */
value_reader value_read_boolean;      /* bool */
value_reader value_read_count;        /* uint32_t */
value_reader value_read_duration;     /* int64_t, in microseconds */
value_reader value_read_size;         /* int64_t, in bytes */
value_reader value_read_invalidation; /* enum invalidation */
value_reader value_read_batch_mode;
value_reader value_read_decimal;   /* char * */
value_reader value_read_when_full; /* enum when_full */
value_reader value_read_mode;      /* uint32_t, from octal */
value_reader value_read_database;  /* char * */

/* These three store a char *, which is NULL for `off`. */
value_reader value_read_address;
value_reader value_read_socket;
value_reader value_read_url;

/* Whether the value is a yes or a no, and if so which. */
bool value_is_switch(const struct value *value, bool *is_on);

/* The mistake "`KEY` must be WHAT", at the value's line. */
[[nodiscard]] char *value_must_be(const struct value *value, const char *what);
