/* Timestamps as answers spell them, from PostgreSQL's ISO style in any time zone. */
#pragma once

#include "proto/base/buffer.h"

enum {
    TIME_TEXT_SIZE = sizeof "294276-01-01T00:00:00.000000+00:00 BC",
};

/* RFC 3339 in UTC; or with no offset, if `iso` has none and `is_utc` is false. What RFC 3339 cannot
 * say (infinity, BC, the year 10000) keeps PostgreSQL's style. The result may be `iso` itself. */
struct carpool_text times_spell(struct carpool_text iso, bool is_utc,
                                char spelled[static TIME_TEXT_SIZE]);

/* Appends a JSON array of timestamptz, with each moved to the offset +00:00. */
void times_put_array(struct buffer *out, struct carpool_text json);
