/* The four classes of status, for code that treats all of a class alike. */
#pragma once

#include "proto/carpool_types.h"

enum status_class {
    STATUS_SUCCESS,      /* it succeeded */
    STATUS_CALLER_ERROR, /* as things stand, the same request would fail again */
    STATUS_TRANSIENT,    /* not applied, and safe to resend */
    STATUS_SERVER_ERROR,
};

/* A number that is no status counts against the server. */
enum status_class status_class_of(enum carpool_status status);
