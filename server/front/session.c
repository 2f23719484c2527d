#include "server/front/session.h"

#include "server/log/log.h"

enum {
    /* At any of these three, a caller is not read, however much memory is free. */
    MAX_UNANSWERED_ITEMS = 16384,
    MAX_UNANSWERED_BYTES = 32 << 20,
    PAUSING_UNSENT_BYTES = 4 << 20,
};

atomic_ptrdiff_t quota_told_bytes;

void session_init(struct session *session, struct quota *quota)
{
    *session = (struct session){
        .quota = quota,
        .allowance_bytes = SESSION_SMALL_BYTES,
        .max_unsent_bytes = CARPOOL_MAX_ANSWER_BYTES,
    };
    list_init(&session->calls);
}

static void set_held(struct session *session, size_t size_bytes)
{
    quota_add(session->quota, (ptrdiff_t)(size_bytes - session->held_bytes));
    session->held_bytes = size_bytes;
}

void session_hold(struct session *session, size_t unsent_bytes, size_t other_bytes)
{
    session->unsent_bytes = unsent_bytes;
    set_held(session, session->call_bytes + unsent_bytes + other_bytes);
}

bool session_has_room(const struct session *session, size_t size_bytes)
{
    const size_t own_bytes = session->held_bytes + size_bytes;
    const size_t limit =
        own_bytes <= session->allowance_bytes ? QUOTA_SPENT_BYTES : QUOTA_FULL_BYTES;
    return own_bytes <= SESSION_SMALL_BYTES ||
           quota_used_bytes(session->quota) + size_bytes <= limit;
}

bool session_is_paused(const struct session *session)
{
    if (session->item_count >= MAX_UNANSWERED_ITEMS ||
        session->call_bytes >= MAX_UNANSWERED_BYTES ||
        session->unsent_bytes >= PAUSING_UNSENT_BYTES) {
        return true;
    }
    /* Half leaves room for its next call, which holds a caller back before it would be refused. */
    const size_t own_bytes = session->call_bytes + session->unsent_bytes;
    if (own_bytes < SESSION_SMALL_BYTES / 2) {
        return false;
    }
    const size_t used_bytes = quota_used_bytes(session->quota);
    return used_bytes >= QUOTA_SHORT_BYTES ||
           (used_bytes >= QUOTA_SHARED_BYTES &&
            own_bytes * session->quota->busy_session_count >= QUOTA_SHARED_BYTES);
}

/* A call without items still costs something. */
static size_t weight_of(const struct call *call)
{
    return call->request.item_count > 0 ? call->request.item_count : 1;
}

void session_add(struct session *session, struct call *call)
{
    session->quota->busy_session_count += list_is_empty(&session->calls);
    list_append(&session->calls, &call->door_link);
    session->item_count += weight_of(call);
    session->call_bytes += call->size_bytes;
    set_held(session, session->held_bytes + call->size_bytes);
}

void session_remove(struct session *session, struct call *call)
{
    list_remove(&call->door_link);
    session->quota->busy_session_count -= list_is_empty(&session->calls);
    session->item_count -= weight_of(call);
    session->call_bytes -= call->size_bytes;
    set_held(session, session->held_bytes - call->size_bytes);
}

bool session_admit(struct session *session, struct call *call)
{
    if (!session_has_room(session, call->size_bytes)) {
        call->outcome = session_refusal();
        return false;
    }
    session_add(session, call);
    return true;
}

static bool is_write(const struct call *call)
{
    return call->request.kind == CARPOOL_UPDATE;
}

/* An answer that is no larger than its call takes that call's place. */
bool session_may_keep_answer(const struct session *session, const struct call *call,
                             size_t size_bytes)
{
    return size_bytes <= call->size_bytes ||
           (session_has_room(session, size_bytes) &&
            (is_write(call) || session->unsent_bytes < session->max_unsent_bytes));
}

void session_shrink_answer(struct call *call)
{
    if (is_write(call)) {
        call_drop_rows(call);
    } else {
        call->outcome = session_refusal();
    }
}

struct carpool_outcome session_refusal(void)
{
    log_warn("refusing large calls: the doors are short of memory, or answers are left unread");
    return outcome_of(CARPOOL_OVERLOADED,
                      "too much is in progress or unread; not applied, safe to resend");
}
