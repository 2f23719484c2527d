/* Who a caller is, and what it may do. Doors only say which token came with a call. */
#pragma once

#include "server/core/schema/settings.h"

/* The SQLSTATE of a DENIED call, as PostgreSQL would give it. */
#define SQLSTATE_NO_IDENTITY "28000"
#define SQLSTATE_NO_RIGHT "42501"

enum {
    CREDENTIAL_DIGEST_BYTES = 32,
};

/* A token's digest, so that all compare in the same time and no call holds a secret. Zeroed: none.
 */
struct credential {
    bool is_given;
    unsigned char digest[CREDENTIAL_DIGEST_BYTES];
};

struct identity {
    char *name;
    struct credential credential; /* its owner may replace it between turns */
    struct names read;            /* pipelines, or "*" */
    struct names write;
};

/* With no identities, every caller is one nameless identity with every right. */
struct access {
    const struct identity *identities;
    size_t count;
};

enum right {
    RIGHT_READ = 1 << 0,
    RIGHT_WRITE = 1 << 1,
    RIGHT_EITHER = RIGHT_READ | RIGHT_WRITE,
};

/* Any thread. Once for each connection or stream, where there is one. An empty token is none. */
struct credential credential_of(struct carpool_text token);

/* NULL if the credential is nobody's. */
const struct identity *access_identify(struct access access, const struct credential *credential);

bool identity_may(const struct identity *identity, enum right right, struct carpool_text pipeline);
