/* A pipeline's nested maps, and the rules that span several of its keys. */
#pragma once

#include "server/config/values.h"

/* Adds a pipeline for each entry of a map. Ignores `place`. */
value_reader pipelines_read;

/* The place of each is the struct pipeline_config. */
value_reader pipeline_read_fields;
value_reader pipeline_read_params;
value_reader pipeline_read_delays;
