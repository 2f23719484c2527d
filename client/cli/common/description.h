/* Reading what the server says of a pipeline. */
#pragma once

#include "client/carpool.h"

/* Starts zeroed. The rows borrow from `reply`, which the holder frees. */
struct pipeline_description {
    struct carpool_reply reply;
    struct carpool_row settings;
    struct carpool_rows fields; /* key parts first */
};

/* False after complaining. */
[[nodiscard]] bool description_fetch(struct pipeline_description *description,
                                     struct carpool_client *client, const char *pipeline);

/* A member of the settings or of a field; NULL if there is none. */
struct carpool_value description_member(struct carpool_row row, const char *name);

bool description_says(struct carpool_row row, const char *flag);

bool description_has_type(struct carpool_row field, const char *type);
