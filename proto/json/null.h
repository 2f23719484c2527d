/* A json column that may be NULL has two nulls, and JSON text has one word for them. There `null`
 * is SQL's, and JSON's own is {"$json": null}. A document that is itself that object, however
 * deeply nested in more of them, gets one more around it. */
#pragma once

#include "proto/base/text.h"

/* How answers spell JSON's null where SQL's could stand too. To a parser it is just null; to
 * json_put_value, which knows no schema, the space says that the two must be told apart. */
#define JSON_NULL_BESIDE_SQL_NULL "null "

#define JSON_NULL_MEMBER "\"$json\""

static inline bool json_null_take(struct carpool_text *rest, const char *token)
{
    const bool is_next = text_starts_with(*rest, token);
    if (is_next) {
        *rest = text_trim(text_after(*rest, strlen(token)));
    }
    return is_next;
}

/* The X of {"$json": X}. False if `json` does not start and end as that does. */
static inline bool json_null_unwrap(struct carpool_text json, struct carpool_text *inner)
{
    json = text_trim(json);
    if (!json_null_take(&json, "{") || !json_null_take(&json, JSON_NULL_MEMBER) ||
        !json_null_take(&json, ":") || json.size == 0 || json.data[json.size - 1] != '}') {
        return false;
    }
    *inner = text_trim((struct carpool_text){json.data, json.size - 1});
    return true;
}

/* Whether `json` is null inside one or more of those objects. */
static inline bool json_null_is_wrapped(struct carpool_text json)
{
    bool is_wrapped = false;
    while (json_null_unwrap(json, &json)) {
        is_wrapped = true;
    }
    return is_wrapped && text_is(json, "null");
}
