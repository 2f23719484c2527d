/* Small things that the config's readers do with strings. */
#pragma once

#include "proto/base/text.h"

bool word_starts_with(const char *word, const char *prefix);

/* Whether `word` has at least one character, and only these. */
bool word_is_made_of(const char *word, const char *characters);

/* Ignores letter case. `choices` ends with NULL. */
bool word_is_among(const char *word, const char *const *choices);

/* `key`, or "..." if it is not a name: a slip of the hand can make a key of a connection string. */
const char *word_shown(const char *key);

/* How many characters must be added, removed, changed or swapped to turn one into the other. */
size_t word_distance(const char *first, const char *second);
