/* Tokens as gRPC and HTTP carry them: `Authorization: Bearer TOKEN`. */
#pragma once

#include "proto/base/text.h"
#include "server/core/call/access.h"

/* From the header's value. None if that is empty or has another scheme. */
static inline struct credential bearer_credential(struct carpool_text value)
{
    const struct carpool_text scheme = text_of("Bearer ");
    if (value.size < scheme.size ||
        !text_equal_in_any_case((struct carpool_text){value.data, scheme.size}, scheme)) {
        return (struct credential){0};
    }
    return credential_of(text_trim(text_after(value, scheme.size)));
}

/* Whether a call was denied for want of a known token, and not for want of a right. */
static inline bool bearer_is_wanted(const struct carpool_outcome *outcome)
{
    return outcome->status == CARPOOL_DENIED && text_is(outcome->sqlstate, SQLSTATE_NO_IDENTITY);
}
