/* What client and server know of each kind of call. protobuf_kinds.h has their form in gRPC. */
#pragma once

#include "proto/carpool_types.h"

/* What it would mean to run a call twice, or unbeknown to its caller. The mildest come first. */
enum effect {
    EFFECT_NONE,       /* it only reads */
    EFFECT_HARMLESS,   /* it changes nothing that a caller relies on */
    EFFECT_ONCE,       /* it changes something, but a second run does not */
    EFFECT_EVERY_TIME, /* so it is never sent again */
};

/* Both take any number, since a record may hold one that is no kind. */
const char *kind_label(enum carpool_kind kind);
enum effect kind_effect(enum carpool_kind kind);

/* Whether a caller who gets no answer must be told UNKNOWN. */
static inline bool effect_matters(enum effect effect)
{
    return effect > EFFECT_HARMLESS;
}
