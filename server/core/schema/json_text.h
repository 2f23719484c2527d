/* What conversion does to JSON as text. PostgreSQL checks its syntax. */
#pragma once

#include "server/base/arena.h"

/* `text` as a JSON string. */
struct carpool_text json_text_quote(struct arena *arena, struct carpool_text text);

bool json_text_is_too_deep(struct carpool_text json);

/* An array with each whole number in it, quoted or not, in plain digits: 1e3 becomes 1000. */
struct carpool_text json_text_with_plain_integers(struct arena *arena, struct carpool_text json);
