/* Turns a caller's value into a cell of its field, and applies the field's rules. It does only what
 * keys and the wire need; what a date or an enum means is left to the handler. */
#pragma once

#include "server/base/arena.h"
#include "server/core/schema/cell.h"
#include "server/core/schema/schema.h"

/* Where to allocate, and where to say what is wrong. */
struct checker {
    struct arena *arena;
    struct carpool_outcome problem;
};

/* Sets `problem` to INVALID, with a message that starts with the field's name. Always false. */
[[gnu::format(printf, 4, 5)]] bool checker_refuse(struct checker *checker,
                                                  struct carpool_text field, const char *sqlstate,
                                                  const char *format, ...);

/* The cell may borrow from `value`. It leaves `cell->field` alone. */
[[nodiscard]] bool convert_value(struct checker *checker, const struct field *field,
                                 const struct carpool_value *value, struct cell *cell);

[[nodiscard]] bool convert_check_rules(struct checker *checker, const struct field *field,
                                       const struct cell *cell);

/* True only if PostgreSQL is certain to accept the converted cell for the field's declared type.
 * Cheap, and false when in doubt. */
bool convert_is_storable(const struct field *field, const struct cell *cell);

/* UTF-8, with no NUL. */
bool convert_is_text(struct carpool_text text);

/* A name that a caller sent, made fit to repeat in an answer. */
struct carpool_text convert_printable(struct carpool_text name);
