#include "proto/record/kinds.h"

#include <assert.h>

#include "proto/base/text.h"

static const struct {
    const char *label;
    enum effect effect;
} kinds[] = {
    [CARPOOL_QUERY] = {"query", EFFECT_NONE},
    [CARPOOL_UPDATE] = {"update", EFFECT_EVERY_TIME},
    [CARPOOL_DESCRIBE] = {"describe", EFFECT_NONE},
    [CARPOOL_SET_MAX_DELAY] = {"set_max_delay", EFFECT_EVERY_TIME},
    [CARPOOL_RESERVE_SEQUENCES] = {"reserve_sequences", EFFECT_HARMLESS},
    [CARPOOL_EVICT] = {"evict", EFFECT_HARMLESS},
    [CARPOOL_SUBMIT_JOB] = {"submit_job", EFFECT_ONCE},
    [CARPOOL_LOOK_AT_JOB] = {"look_at_job", EFFECT_NONE},
    [CARPOOL_WATCH_JOB] = {"watch_job", EFFECT_NONE},
    [CARPOOL_CANCEL_JOB] = {"cancel_job", EFFECT_ONCE},
    [CARPOOL_TRACK_IMPORT] = {"track_import", EFFECT_HARMLESS},
};

static_assert(COUNT_OF(kinds) == CARPOOL_KIND_COUNT, "each kind needs its row");

const char *kind_label(enum carpool_kind kind)
{
    return kind < CARPOOL_KIND_COUNT ? kinds[kind].label : "unknown";
}

enum effect kind_effect(enum carpool_kind kind)
{
    return kind < CARPOOL_KIND_COUNT ? kinds[kind].effect : EFFECT_NONE;
}
