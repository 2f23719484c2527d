/* The digests by which the server knows an import and its rows. What goes into them must never
 * change, or an import begun by one version of the program could not be finished by the next. */
#pragma once

#include <sodium.h>

#include "client/cli/common/arguments.h"

enum {
    DIGEST_NAME_BYTES = 201,
};

/* A row's digest is even and not 0. This one stands for any line that cannot be read as rows. */
#define DIGEST_OF_BAD_LINE UINT64_C(2)

/* Of the pipeline, the operation, the expected version, and then any lines. */
struct input_digest {
    crypto_generichash_state state;
};

void digest_begin(struct input_digest *digest, const struct arguments *arguments);
void digest_add_line(struct input_digest *digest, struct carpool_text line);

/* Ends the digest, and gives a producer's name: NAME/DIGEST. */
void digest_name_producer(struct input_digest *digest, const struct arguments *arguments,
                          char name[static DIGEST_NAME_BYTES]);

/* NAME/DIGEST, with a digest of the pipeline alone. */
void digest_name_import(const struct arguments *arguments, char name[static DIGEST_NAME_BYTES]);

/* What digest_row needs to know of how rows are written: the operation and the expected version. */
uint64_t digest_seed(const struct arguments *arguments);

/* The order of the fields does not count. */
uint64_t digest_row(uint64_t seed, struct carpool_row row);
