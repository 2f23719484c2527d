/* What metrics and traces call a door. */
#pragma once

#include "server/core/call/call.h"

#define DOOR_LABEL(name, label) label,

static inline const char *door_label(enum door_kind door)
{
    static const char *const labels[] = {DOORS(DOOR_LABEL)};
    return labels[door];
}
