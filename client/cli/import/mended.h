/* Finds a mended row that would overwrite a later one. In a table with no version the last write to
 * a key wins, so a row that is written late would undo what the lines after it have done. */
#pragma once

#include "client/cli/common/description.h"

struct mended_key;

/* Starts zeroed. */
struct mended_rows {
    struct pipeline_description description;
    bool order_matters;
    struct mended_key *keys;
};

/* False after complaining. */
[[nodiscard]] bool mended_open(struct mended_rows *mended, struct carpool_client *client,
                               const char *pipeline);
void mended_close(struct mended_rows *mended);

/* Forgets the rows added so far. */
void mended_clear(struct mended_rows *mended);

/* False after complaining. */
[[nodiscard]] bool mended_add(struct mended_rows *mended, struct carpool_row row, uint64_t line);

/* The line of an added row with the same key as `row`, or 0. */
uint64_t mended_find(const struct mended_rows *mended, struct carpool_row row);
