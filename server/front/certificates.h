/* The files of `tls:`, as they last were when all were whole and the key was the certificate's.
 * Each door has its own, and uses it from one thread at a time. */
#pragma once

#include "server/config/config.h"

struct certificates;

/* `client_ca` is NULL without mutual TLS. */
struct pem_texts {
    char *cert;
    char *key;
    char *client_ca;
};

/* Borrows `config`, and `door` for the log. NULL without TLS, or on failure: only then is `*error`
 * not NULL, and the caller frees it. */
[[nodiscard]] struct certificates *certificates_open(const struct config *config, const char *door,
                                                     char **error);

/* Accepts NULL. */
void certificates_close(struct certificates *certificates);

/* Reads the files again, at most once a second. True if the texts have changed. Files that are
 * missing, cut short or mismatched leave the texts as they were, and are logged once. */
bool certificates_refresh(struct certificates *certificates);

/* Valid until the next refresh. */
const struct pem_texts *certificates_texts(const struct certificates *certificates);
