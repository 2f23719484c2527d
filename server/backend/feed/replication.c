/* A quiet stream proves nothing: it may be idle, stuck or far behind. So four times a second we ask
 * the database how far its log has been written. Once the stream has come that far, it has
 * delivered all that was committed before we asked, and the caches are trusted a little longer. */
#include "server/backend/feed/replication.h"

#include <endian.h>
#include <inttypes.h>
#include <sodium/randombytes.h>
#include <stdlib.h>

#include "server/backend/feed/changes.h"
#include "server/backend/feed/inspect.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/log/log.h"

enum {
    PROBE_INTERVAL_US = 250 * 1000,
    TRUST_US = 2 * 1000 * 1000,
    LONGEST_SILENCE_US = 30 * 1000 * 1000,
    SLOT_PATIENCE_US = 300 * 1000 * 1000,
    /* Under heavy writing, one snapshot serves all the changes of this long. */
    RELEASE_INTERVAL_US = 2 * 1000,
    OLDER_POLL_US = 20 * 1000,
    MOST_FRAMES_AT_ONCE = 8192,
    MOST_WAITING_CHANGES = 1 << 18,
};

struct probe {
    bool is_open;
    int64_t asked_us;
    int64_t asked_boot_us;
    uint64_t position;
};

struct replication {
    struct mailbox *mailbox;
    struct feed_link stream;
    struct feed_link queries; /* an ordinary connection */
    struct changes changes;
    uint64_t first_position;
    uint64_t decoded_position;
    uint64_t released_position; /* no change before it is still waiting */
    int64_t heard_us;
    int64_t release_due_us;
    int64_t probe_due_us;
    struct probe probe;
};

/* Confirming a position lets the database drop its log up to there. It would also release commits
 * that wait for any standby, so it goes no further than the last probe, which found that none do.
 */
static bool send_status(struct replication *replication, bool wants_reply)
{
    const uint64_t decoded = replication->decoded_position;
    const uint64_t probed = replication->probe.position;
    const uint64_t position = htobe64(decoded < probed ? decoded : probed);
    const struct [[gnu::packed]] {
        char kind;
        uint64_t written, flushed, applied, time;
        bool wants_reply;
    } status = {'r', position, position, position, 0, wants_reply};
    PGconn *session = replication->stream.session;
    return (PQputCopyData(session, (const char *)&status, sizeof status) == 1 &&
            PQflush(session) == 0) ||
           feed_link_fail(&replication->stream, PQerrorMessage(session));
}

static bool take_frame(struct replication *replication, struct carpool_text frame)
{
    struct pgoutput_message message;
    uint64_t written_position = 0;
    if (!pgoutput_read(frame, &message)) {
        return feed_link_fail(&replication->stream,
                              "the database sent a message that is not pgoutput");
    }
    /* It may be a new partition, or have a new replica identity. */
    if (message.kind == PGOUTPUT_RELATION &&
        !inspect_refresh(&replication->queries, replication->mailbox, &written_position)) {
        return false;
    }
    changes_take(&replication->changes, &message);
    if (message.position > replication->decoded_position) {
        replication->decoded_position = message.position;
    }
    return !message.wants_reply || send_status(replication, false);
}

static bool explain_end(struct feed_link *stream)
{
    PGresult *result = PQisBusy(stream->session) ? NULL : PQgetResult(stream->session);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    feed_link_fail(stream, message != NULL ? message : "the database ended the stream");
    PQclear(result);
    return false;
}

/* Takes what has arrived, or a good part of it. `*has_more` says which. */
static bool take_frames(struct replication *replication, bool *has_more)
{
    bool is_well = true;
    int count = 0;
    for (; is_well && count < MOST_FRAMES_AT_ONCE; count++) {
        char *frame = NULL;
        const int size = PQgetCopyData(replication->stream.session, &frame, true);
        if (size == 0) {
            break;
        }
        is_well = size > 0 ? take_frame(replication, (struct carpool_text){frame, (size_t)size})
                           : explain_end(&replication->stream);
        PQfreemem(frame);
    }
    replication->heard_us = count > 0 ? clock_now_us() : replication->heard_us;
    *has_more = count == MOST_FRAMES_AT_ONCE;
    return is_well;
}

static bool release(struct replication *replication)
{
    struct changes *changes = &replication->changes;
    if (changes_waiting_count(changes) > 0) {
        const PGresult *result =
            feed_link_query(&replication->queries, "SELECT pg_current_snapshot()", NULL, NULL);
        if (result == NULL) {
            return false;
        }
        changes_release(changes, PQgetvalue(result, 0, 0));
        replication->release_due_us = clock_now_us() + RELEASE_INTERVAL_US;
    }
    if (changes_waiting_count(changes) == 0) {
        replication->released_position = replication->decoded_position;
    }
    return changes_waiting_count(changes) <= MOST_WAITING_CHANGES ||
           feed_link_fail(&replication->queries, "too many committed changes are not visible yet");
}

static void post_marks(struct replication *replication)
{
    struct mailbox *mailbox = replication->mailbox;
    struct feed_mark mark = {
        .trust_until_us = replication->probe.asked_us + TRUST_US,
        .trust_until_boot_us = replication->probe.asked_boot_us + TRUST_US,
        .lag_us = clock_now_us() - replication->probe.asked_us,
        .first_position = replication->first_position,
        .last_position = replication->released_position,
    };
    mailbox_lock(mailbox);
    for (struct watch *watch = mailbox->watches; watch < mailbox->watches + mailbox->watch_count;
         watch++) {
        mark.catalog_digest = watch->digest;
        if (watch->is_served) {
            watch_post_mark(watch, &mark);
        }
    }
    mailbox_unlock(mailbox);
    replication->probe.is_open = false;
}

/* The log may have been flushed to the middle of a record, a position that the stream never
 * reaches. A commit of our own has the rest flushed. */
static bool force_flush(struct replication *replication)
{
    return feed_link_query(&replication->queries, "SELECT pg_current_xact_id()", NULL, NULL) !=
           NULL;
}

static bool probe(struct replication *replication, int64_t now_us)
{
    replication->probe_due_us = now_us + PROBE_INTERVAL_US;
    if (now_us - replication->heard_us > LONGEST_SILENCE_US) {
        return feed_link_fail(&replication->stream, "the stream has fallen silent");
    }
    if (!feed_link_check_server(&replication->queries) ||
        !feed_link_check_server(&replication->stream)) {
        return false;
    }
    if (replication->probe.is_open) {
        return force_flush(replication) && send_status(replication, true);
    }
    replication->probe = (struct probe){
        .is_open = true, .asked_us = now_us, .asked_boot_us = feed_read_boot_clock()};
    return inspect_refresh(&replication->queries, replication->mailbox,
                           &replication->probe.position) &&
           send_status(replication, true);
}

static bool take_turn(struct replication *replication)
{
    bool has_more = false;
    if (!take_frames(replication, &has_more)) {
        return false;
    }
    const struct probe *asked = &replication->probe;
    const int64_t now_us = clock_now_us();
    const bool has_caught_up = asked->is_open && replication->heard_us > asked->asked_us &&
                               replication->decoded_position >= asked->position;
    if ((has_caught_up || now_us >= replication->release_due_us) && !release(replication)) {
        return false;
    }
    if (has_caught_up) {
        post_marks(replication);
    }
    if (now_us >= replication->probe_due_us) {
        return probe(replication, now_us);
    }
    const bool is_waiting = changes_waiting_count(&replication->changes) > 0;
    const int64_t due_us = is_waiting ? replication->release_due_us : replication->probe_due_us;
    return feed_link_wait(&replication->stream, has_more ? now_us : due_us);
}

/* A transaction that committed before the slot began may not be visible yet, and will never be in
 * the stream. */
static bool outlast_older_transactions(struct replication *replication)
{
    struct feed_link *queries = &replication->queries;
    const PGresult *own = feed_link_query(queries, "SELECT pg_current_xact_id()", NULL, NULL);
    if (own == NULL) {
        return false;
    }
    char *xid = memory_string(PQgetvalue(own, 0, 0));
    const PGresult *are_over = NULL;
    do {
        are_over = feed_link_query(queries, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1",
                                   xid, NULL);
    } while (are_over != NULL && PQgetvalue(are_over, 0, 0)[0] != 't' &&
             feed_link_wait(queries, clock_now_us() + OLDER_POLL_US));
    free(xid);
    return queries->problem == NULL;
}

static bool start_stream(struct replication *replication)
{
    uint64_t name = 0;
    randombytes_buf(&name, sizeof name);
    char *create = memory_printf("CREATE_REPLICATION_SLOT carpool_%016" PRIx64
                                 " TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                                 name);
    char *start = memory_printf("START_REPLICATION SLOT carpool_%016" PRIx64
                                " LOGICAL 0/0 (proto_version '1', publication_names 'carpool')",
                                name);
    const PGresult *slot = feed_link_command(&replication->stream, create, SLOT_PATIENCE_US);
    if (slot != NULL) {
        replication->first_position = feed_link_position(slot, 1);
        replication->decoded_position = replication->first_position;
    }
    const bool started =
        slot != NULL && outlast_older_transactions(replication) &&
        feed_link_command(&replication->stream, start, FEED_LINK_PATIENCE_US) != NULL;
    free(create);
    free(start);
    return started;
}

static void follow(struct replication *replication)
{
    const char *database = replication->mailbox->database;
    if (!feed_link_open(&replication->queries, database, false) ||
        !inspect_prepare(&replication->queries) ||
        !feed_link_open(&replication->stream, database, true) || !start_stream(replication)) {
        return;
    }
    log_info("the change feed is up");
    replication->heard_us = clock_now_us();
    bool is_well = probe(replication, replication->heard_us);
    while (is_well) {
        is_well = take_turn(replication);
    }
}

char *replication_run(struct mailbox *mailbox)
{
    struct replication replication = {
        .mailbox = mailbox,
        .stream.stop_descriptor = mailbox->stop_descriptor,
        .queries.stop_descriptor = mailbox->stop_descriptor,
        .changes.mailbox = mailbox,
    };
    follow(&replication);
    mailbox_lock(mailbox);
    for (size_t i = 0; i < mailbox->watch_count; i++) {
        watch_post_loss(&mailbox->watches[i]);
        mailbox->watches[i].digest = 0;
    }
    mailbox_unlock(mailbox);
    char *reason = memory_string(replication.queries.problem != NULL ? replication.queries.problem
                                                                     : replication.stream.problem);
    changes_free(&replication.changes);
    feed_link_close(&replication.stream);
    feed_link_close(&replication.queries);
    return reason;
}
