/* What one caller has in progress, and what it may add: the same rules for every door. A caller is
 * a ring, an HTTP connection, a gRPC stream, or the unary calls to one pipeline. A session belongs
 * to its door's thread. */
#pragma once

#include "server/core/call/call.h"
#include "server/front/quota.h"

enum {
    /* What any caller may hold however short memory is, so that small calls always go on. */
    SESSION_SMALL_BYTES = 32 << 10,
};

struct session {
    struct quota *quota;
    struct list calls; /* in progress, by door_link */
    size_t item_count; /* of those */
    size_t call_bytes; /* likewise */
    size_t unsent_bytes;
    size_t held_bytes; /* in all */

    /* A door may raise these two. */
    size_t allowance_bytes;  /* what it may hold while the quota is full, but not spent */
    size_t max_unsent_bytes; /* past this, its reads are refused their rows */
};

/* There is nothing to free: a session ends with no calls, and holding 0. */
void session_init(struct session *session, struct quota *quota);

/* Says what the door now keeps for the caller besides its calls: answers that wait their turn to be
 * sent, and anything else. */
void session_hold(struct session *session, size_t unsent_bytes, size_t other_bytes);

/* Whether it may hold that much more. */
bool session_has_room(const struct session *session, size_t size_bytes);

/* Whether to read no more from the caller for now. Only if it has a call in progress or an answer
 * unsent, so the door learns when to ask again. */
bool session_is_paused(const struct session *session);

/* Counts a new call until session_remove. If there is no room, false: the call then has its answer,
 * OVERLOADED, and must not be submitted. */
[[nodiscard]] bool session_admit(struct session *session, struct call *call);

/* Counts a call whether or not there is room. */
void session_add(struct session *session, struct call *call);

void session_remove(struct session *session, struct call *call);

/* After session_remove: whether the call's answer, of that size, may wait to be sent. If not, send
 * what session_shrink_answer leaves of it. */
bool session_may_keep_answer(const struct session *session, const struct call *call,
                             size_t size_bytes);

/* A write has happened, so it keeps its statuses and loses its rows. Any other call whose answer
 * is large has changed nothing, and becomes OVERLOADED. */
void session_shrink_answer(struct call *call);

/* The answer to what there is no room for. It is logged too. */
struct carpool_outcome session_refusal(void);
