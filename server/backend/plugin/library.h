/* A plug-in's shared object, loaded and checked, and the schema that it declares. */
#pragma once

#include "server/backend/plugin/carpool_plugin.h"
#include "server/config/config.h"
#include "server/core/schema/schema.h"

struct library {
    void *handle;
    const struct carpool_plugin *plugin;
    struct schema schema; /* the inputs are its key, and the outputs follow */
    struct field *fields;
};

/* NULL, or why it cannot be used; the caller frees that. Close it in either case. */
[[nodiscard]] char *library_open(struct library *library, const char *name,
                                 const char *config_path);

void library_close(struct library *library);
