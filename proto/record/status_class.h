/* The four classes of status, for code that treats all of a class alike. */
#pragma once

#include "proto/carpool_types.h"

enum blame {
    BLAME_NOBODY, /* it succeeded */
    BLAME_CALLER, /* as things stand, the same request would fail again */
    BLAME_MOMENT, /* not applied, and safe to resend */
    BLAME_SERVER,
};

/* A number that is no status counts against the server. */
enum blame blame_for(enum carpool_status status);
