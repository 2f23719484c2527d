/* What each NAME_fuzz.c defines. libFuzzer drives it, or a Check suite that replays corpus/NAME. */
#pragma once

#include <assert.h>

#include "proto/carpool_types.h"

/* Asserts what must hold for any input, and keeps nothing for the next. */
void fuzz_one(struct carpool_text input);
