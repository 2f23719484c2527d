/* A pipeline's `cache` and `jobs`. Each reader's place is the struct pipeline_config. */
#pragma once

#include "server/config/values.h"

value_reader features_read_cache;
value_reader features_read_jobs;

/* These take the pipeline's own node, once all its keys are read. */
value_reader features_settle_cache;
value_reader features_settle_jobs;

/* Once the whole config is read: NULL, or why this pipeline's cache cannot work in it. */
[[nodiscard]] char *features_check(const struct config *config,
                                   const struct pipeline_config *pipeline);
