/* Which partition an item belongs to, and how long a partition's writes wait for company. */
#pragma once

#include "server/core/call/item.h"
#include "server/core/schema/convert.h"
#include "server/core/schema/settings.h"

struct named_delay;

struct partitioning {
    const struct pipeline_settings *settings;
    uint16_t *fields; /* the numbers of the `partition_by` fields */
    int64_t default_delay_us;
    struct named_delay *named_delays;
    struct buffer id; /* the last one made */
};

/* NULL, or what is wrong with the settings; the caller frees it. Free the struct in either case. */
[[nodiscard]] char *partitioning_init(struct partitioning *partitioning,
                                      const struct pipeline_settings *settings,
                                      const struct schema *schema);

void partitioning_free(struct partitioning *partitioning);

/* After a change of schema. The key's first field stands in for one that has left the key. */
void partitioning_follow(struct partitioning *partitioning, const struct schema *schema);

/* Equal for the items of one partition. Valid until the next call. */
struct carpool_text partitioning_id(struct partitioning *partitioning, const struct item *item);

int64_t partitioning_delay_us(const struct partitioning *partitioning, struct carpool_text id);

/* Gives the partition that the user calls `name` a delay of its own; a negative one removes it. */
[[nodiscard]] bool partitioning_set_delay(struct partitioning *partitioning,
                                          const struct schema *schema, struct carpool_text name,
                                          int64_t delay_us, struct checker *checker);

bool partitioning_uses(const struct partitioning *partitioning, uint16_t field);
