/* Filling in a config from the file and the flags. */
#pragma once

#include "server/config/config.h"

/* Every default, and no pipelines. */
void config_init(struct config *config);

void config_free(struct config *config);

/* Each of these adds to `config`, and a later value replaces an earlier one. They return NULL, or
 * the first mistake, which the caller frees. A message never repeats a value, since one may hold a
 * password. After a mistake, `config` is good only for config_free. */

[[nodiscard]] char *config_add_file(struct config *config, const char *path);

[[nodiscard]] char *config_add_yaml(struct config *config, struct carpool_text yaml);

/* `flag` is "--" and a key of the top level or of `listen`. */
[[nodiscard]] char *config_add_flag(struct config *config, const char *flag, const char *value);

/* A pipeline with every default, named after `table` without its schema and quotes. */
[[nodiscard]] char *config_add_table(struct config *config, const char *table);

/* After the last addition: NULL, or what is wrong with the whole. */
[[nodiscard]] char *config_check(const struct config *config);
