/* The one table of the config's keys: where each may stand, how it is read, and its default. */
#pragma once

#include "server/config/keys.h"

extern const struct config_key KEY_TABLE[];
