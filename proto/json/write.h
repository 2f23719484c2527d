/* Values and answers as JSON. Each function appends one JSON value to `out`, on one line. */
#pragma once

#include "proto/base/buffer.h"

/* Bytes that are not UTF-8 become U+FFFD. */
void json_put_string(struct buffer *out, struct carpool_text text);

/* Numbers keep their digits. NaN and the infinities are strings, and BYTES are base64. For
 * JSON's own null, see null.h. */
void json_put_value(struct buffer *out, const struct carpool_value *value);

/* An object. */
void json_put_row(struct buffer *out, struct carpool_row row);

/* One result's rows, shaped by the answer's `bare` and `many`: an object or a bare value, an array
 * of those, or null for a miss. */
void json_put_rows(struct buffer *out, const struct carpool_answer *answer,
                   struct carpool_rows rows);

/* A write's result: {"status": "OK"}, with "message", "field", "sqlstate" and "row" where it has
 * them. Also suits a read that failed. */
void json_put_result(struct buffer *out, const struct carpool_answer *answer,
                     const struct carpool_result *result);

/* One result of a DESCRIBE: {"name": ..., "fields": [...]}. */
void json_put_description(struct buffer *out, struct carpool_rows rows);

/* The rest are pieces for an object or array that the caller has opened. */

/* A comma, unless the object or array is still empty. */
void json_put_separator(struct buffer *out);

/* Starts a member. Its value must follow. */
void json_put_name(struct buffer *out, struct carpool_text name);

/* A member whose value is a string. Nothing if `text` is empty. */
void json_put_optional_member(struct buffer *out, const char *name, struct carpool_text text);
