/* carpoold --dev: a private PostgreSQL that holds the examples' tables. */
#pragma once

#include "server/config/load.h"

struct dev;

/* Adds the examples' pipelines. NULL, or the mistake, which the caller frees. */
[[nodiscard]] char *dev_add_examples(struct config *config);

/* Starts the database in `data_dir`, or for NULL in the user's data folder, and points `config` at
 * it until dev_stop. On the main thread, before any other exists. On failure returns NULL and sets
 * `error`, which the caller frees. */
[[nodiscard]] struct dev *dev_start(const char *data_dir, struct config *config, char **error);

/* Returns once the database has shut down. Accepts NULL. */
void dev_stop(struct dev *dev);
