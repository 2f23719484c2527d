/* Write a pipeline's handler in C: define `carpool_plugin` in a shared object, and name that under
 * `plugin:`. Link with nothing of Carpool's. docs/plugins.md is the guide. */
#ifndef CARPOOL_PLUGIN_H
#define CARPOOL_PLUGIN_H

#include "carpool_types.h" /* for its types alone */

#ifdef __cplusplus
extern "C" {
#endif

/* carpoold loads only plug-ins that were built with its own version of this header. */
#define CARPOOL_PLUGIN_VERSION 1

/* The items that arrived together, numbered from 0. Valid until `run` returns. Call its functions
 * from one thread at a time. */
struct carpool_batch {
    size_t count;

    /* The item's values, one for each input, in the declared order and of the declared types. None
     * is null, and a NUL follows each text. */
    const struct carpool_value *(*inputs)(const struct carpool_batch *batch, size_t item);

    /* Copies one value for each output: of the declared type, or null. */
    void (*answer)(struct carpool_batch *batch, size_t item, const struct carpool_value *outputs);

    /* Copies `message`, which the caller will see. CARPOOL_INVALID suits a bad input. */
    void (*fail)(struct carpool_batch *batch, size_t item, enum carpool_status status,
                 const char *message);

    /* Whether nobody waits for the item any more. Cheap: ask often during long work. */
    bool (*is_cancelled)(const struct carpool_batch *batch, size_t item);
};

struct carpool_plugin_field {
    const char *name;
    enum carpool_type type;
};

struct carpool_plugin {
    uint32_t version; /* CARPOOL_PLUGIN_VERSION */
    const struct carpool_plugin_field *inputs;
    size_t input_count;
    const struct carpool_plugin_field *outputs;
    size_t output_count;

    /* Answers or fails each item; one that gets neither is INTERNAL. It may block, and runs on up
     * to `max_concurrency` threads at once. */
    void (*run)(struct carpool_batch *batch);

    /* May be NULL. With `jobs:`, it sees each input as it is submitted, on one more thread, and
     * should be quick. It answers nothing; an item that it fails gets no ticket. */
    void (*check)(struct carpool_batch *batch);
};

CARPOOL_API extern const struct carpool_plugin carpool_plugin;

#ifdef __cplusplus
}
#endif

#endif
