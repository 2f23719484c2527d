#include "server/core/call/access.h"

#include <sodium/crypto_generichash.h>
#include <sodium/utils.h>

#include "proto/base/text.h"

struct credential credential_of(struct carpool_text token)
{
    struct credential credential = {.is_given = token.size > 0};
    if (credential.is_given) {
        crypto_generichash(credential.digest, sizeof credential.digest,
                           (const unsigned char *)token.data, token.size, NULL, 0);
    }
    return credential;
}

const struct identity *access_identify(struct access access, const struct credential *credential)
{
    static char *everything[] = {"*"};
    static const struct identity anyone = {"", {0}, {everything, 1}, {everything, 1}};
    if (access.count == 0) {
        return &anyone;
    }
    const struct identity *found = NULL;
    for (size_t i = 0; i < access.count && credential->is_given; i++) {
        const struct credential *known = &access.identities[i].credential;
        if (sodium_memcmp(known->digest, credential->digest, sizeof known->digest) == 0) {
            found = &access.identities[i];
        }
    }
    return found;
}

static bool covers(const struct names *names, struct carpool_text pipeline)
{
    for (size_t i = 0; i < names->count; i++) {
        if (names->names[i][0] == '*' || text_is(pipeline, names->names[i])) {
            return true;
        }
    }
    return false;
}

bool identity_may(const struct identity *identity, enum right right, struct carpool_text pipeline)
{
    return ((right & RIGHT_READ) != 0 && covers(&identity->read, pipeline)) ||
           ((right & RIGHT_WRITE) != 0 && covers(&identity->write, pipeline));
}
