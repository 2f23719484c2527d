/* A file of tokens, one a line. Only their digests leave this module. */
#pragma once

#include "server/core/call/access.h"

enum {
    TOKENS_PER_FILE = 2, /* the old and the new, while callers change over */
};

struct token_file {
    struct credential tokens[TOKENS_PER_FILE]; /* zeroed where there is none */
    const char *problem;                       /* static text, or NULL; then there are no tokens */
    int error;                                 /* the errno behind `problem`, or 0 */
};

/* Ignores a byte-order mark, blank lines, and space around a token. */
struct token_file token_file_parse(struct carpool_text text);

/* Any thread. Blocks as long as the file system does. */
struct token_file token_file_read(const char *path);
