/* Checks an item against a schema, and turns its named values into numbered cells. */
#pragma once

#include "server/core/call/item.h"
#include "server/core/schema/convert.h"

/* `scratch` has room for a cell for each field, and one more. On failure the item is as it was, and
 * `problem` says why; it may borrow from the schema. */
[[nodiscard]] bool bind_item(struct item *item, const struct schema *schema, struct cell *scratch,
                             struct carpool_outcome *problem);
