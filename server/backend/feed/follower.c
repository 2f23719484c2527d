/* A quiet stream proves nothing: it may be idle, stuck or far behind. So four times a second we ask
 * the database how far its log has been written. Once the stream has come that far, all that was
 * committed before the question has been told, and the caches are trusted a little longer. */
#include "server/backend/feed/follower.h"

#include <endian.h>
#include <inttypes.h>
#include <sodium/randombytes.h>
#include <stdlib.h>

#include "server/backend/feed/changes.h"
#include "server/backend/feed/survey.h"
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

struct follower {
    struct board *board;
    struct line stream;
    struct line side; /* for questions */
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
static bool send_status(struct follower *follower, bool wants_reply)
{
    const uint64_t decoded = follower->decoded_position;
    const uint64_t probed = follower->probe.position;
    const uint64_t position = htobe64(decoded < probed ? decoded : probed);
    const struct [[gnu::packed]] {
        char kind;
        uint64_t written, flushed, applied, time;
        bool wants_reply;
    } status = {'r', position, position, position, 0, wants_reply};
    PGconn *session = follower->stream.session;
    return (PQputCopyData(session, (const char *)&status, sizeof status) == 1 &&
            PQflush(session) == 0) ||
           line_fail(&follower->stream, PQerrorMessage(session));
}

static bool take_frame(struct follower *follower, struct carpool_text frame)
{
    struct pgoutput_message message;
    uint64_t written_position = 0;
    if (!pgoutput_read(frame, &message)) {
        return line_fail(&follower->stream, "the database sent a message that is not pgoutput");
    }
    /* It may be a new partition, or have a new replica identity. */
    if (message.kind == PGOUTPUT_RELATION &&
        !survey_refresh(&follower->side, follower->board, &written_position)) {
        return false;
    }
    changes_take(&follower->changes, &message);
    if (message.position > follower->decoded_position) {
        follower->decoded_position = message.position;
    }
    return !message.wants_reply || send_status(follower, false);
}

static bool explain_end(struct line *stream)
{
    PGresult *result = PQisBusy(stream->session) ? NULL : PQgetResult(stream->session);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    line_fail(stream, message != NULL ? message : "the database ended the stream");
    PQclear(result);
    return false;
}

/* Takes what has arrived, or a good part of it. `*has_more` says which. */
static bool take_frames(struct follower *follower, bool *has_more)
{
    bool is_well = true;
    int count = 0;
    for (; is_well && count < MOST_FRAMES_AT_ONCE; count++) {
        char *frame = NULL;
        const int size = PQgetCopyData(follower->stream.session, &frame, true);
        if (size == 0) {
            break;
        }
        is_well = size > 0 ? take_frame(follower, (struct carpool_text){frame, (size_t)size})
                           : explain_end(&follower->stream);
        PQfreemem(frame);
    }
    follower->heard_us = count > 0 ? clock_now_us() : follower->heard_us;
    *has_more = count == MOST_FRAMES_AT_ONCE;
    return is_well;
}

static bool release(struct follower *follower)
{
    struct changes *changes = &follower->changes;
    if (changes_waiting_count(changes) > 0) {
        const PGresult *result =
            line_query(&follower->side, "SELECT pg_current_snapshot()", NULL, NULL);
        if (result == NULL) {
            return false;
        }
        changes_release(changes, PQgetvalue(result, 0, 0));
        follower->release_due_us = clock_now_us() + RELEASE_INTERVAL_US;
    }
    if (changes_waiting_count(changes) == 0) {
        follower->released_position = follower->decoded_position;
    }
    return changes_waiting_count(changes) <= MOST_WAITING_CHANGES ||
           line_fail(&follower->side, "too many committed changes are not visible yet");
}

static void vouch(struct follower *follower)
{
    struct board *board = follower->board;
    struct feed_mark mark = {
        .trust_until_us = follower->probe.asked_us + TRUST_US,
        .trust_until_boot_us = follower->probe.asked_boot_us + TRUST_US,
        .lag_us = clock_now_us() - follower->probe.asked_us,
        .first_position = follower->first_position,
        .last_position = follower->released_position,
    };
    board_begin(board);
    for (struct watch *watch = board->watches; watch < board->watches + board->watch_count;
         watch++) {
        mark.catalog_digest = watch->digest;
        if (watch->is_served) {
            watch_post_mark(watch, &mark);
        }
    }
    board_end(board);
    follower->probe.is_open = false;
}

/* The log may have been flushed to the middle of a record, where no stream can come. A commit of
 * our own has the rest flushed. */
static bool nudge(struct follower *follower)
{
    return line_query(&follower->side, "SELECT pg_current_xact_id()", NULL, NULL) != NULL;
}

static bool probe(struct follower *follower, int64_t now_us)
{
    follower->probe_due_us = now_us + PROBE_INTERVAL_US;
    if (now_us - follower->heard_us > LONGEST_SILENCE_US) {
        return line_fail(&follower->stream, "the stream has fallen silent");
    }
    if (!line_check_server(&follower->side) || !line_check_server(&follower->stream)) {
        return false;
    }
    if (follower->probe.is_open) {
        return nudge(follower) && send_status(follower, true);
    }
    follower->probe = (struct probe){
        .is_open = true, .asked_us = now_us, .asked_boot_us = feed_read_boot_clock()};
    return survey_refresh(&follower->side, follower->board, &follower->probe.position) &&
           send_status(follower, true);
}

static bool take_turn(struct follower *follower)
{
    bool has_more = false;
    if (!take_frames(follower, &has_more)) {
        return false;
    }
    const struct probe *asked = &follower->probe;
    const int64_t now_us = clock_now_us();
    const bool has_caught_up = asked->is_open && follower->heard_us > asked->asked_us &&
                               follower->decoded_position >= asked->position;
    if ((has_caught_up || now_us >= follower->release_due_us) && !release(follower)) {
        return false;
    }
    if (has_caught_up) {
        vouch(follower);
    }
    if (now_us >= follower->probe_due_us) {
        return probe(follower, now_us);
    }
    const bool is_waiting = changes_waiting_count(&follower->changes) > 0;
    const int64_t due_us = is_waiting ? follower->release_due_us : follower->probe_due_us;
    return line_wait(&follower->stream, has_more ? now_us : due_us);
}

/* One that was committed before the slot began may not be visible yet, and will never be told. */
static bool outlast_older_transactions(struct follower *follower)
{
    struct line *side = &follower->side;
    const PGresult *own = line_query(side, "SELECT pg_current_xact_id()", NULL, NULL);
    if (own == NULL) {
        return false;
    }
    char *xid = memory_string(PQgetvalue(own, 0, 0));
    const PGresult *are_over = NULL;
    do {
        are_over =
            line_query(side, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1", xid, NULL);
    } while (are_over != NULL && PQgetvalue(are_over, 0, 0)[0] != 't' &&
             line_wait(side, clock_now_us() + OLDER_POLL_US));
    free(xid);
    return side->problem == NULL;
}

static bool start_stream(struct follower *follower)
{
    uint64_t name = 0;
    randombytes_buf(&name, sizeof name);
    char *create = memory_printf("CREATE_REPLICATION_SLOT carpool_%016" PRIx64
                                 " TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                                 name);
    char *start = memory_printf("START_REPLICATION SLOT carpool_%016" PRIx64
                                " LOGICAL 0/0 (proto_version '1', publication_names 'carpool')",
                                name);
    const PGresult *slot = line_command(&follower->stream, create, SLOT_PATIENCE_US);
    if (slot != NULL) {
        follower->first_position = line_position(slot, 1);
        follower->decoded_position = follower->first_position;
    }
    const bool started = slot != NULL && outlast_older_transactions(follower) &&
                         line_command(&follower->stream, start, LINE_PATIENCE_US) != NULL;
    free(create);
    free(start);
    return started;
}

static void follow(struct follower *follower)
{
    const char *database = follower->board->database;
    if (!line_open(&follower->side, database, false) || !survey_prepare(&follower->side) ||
        !line_open(&follower->stream, database, true) || !start_stream(follower)) {
        return;
    }
    log_info("the change feed is up");
    follower->heard_us = clock_now_us();
    bool is_well = probe(follower, follower->heard_us);
    while (is_well) {
        is_well = take_turn(follower);
    }
}

char *follower_run(struct board *board)
{
    struct follower follower = {
        .board = board,
        .stream.stop_descriptor = board->stop_descriptor,
        .side.stop_descriptor = board->stop_descriptor,
        .changes.board = board,
    };
    follow(&follower);
    board_begin(board);
    for (size_t i = 0; i < board->watch_count; i++) {
        watch_post_loss(&board->watches[i]);
        board->watches[i].digest = 0;
    }
    board_end(board);
    char *reason = memory_string(follower.side.problem != NULL ? follower.side.problem
                                                               : follower.stream.problem);
    changes_free(&follower.changes);
    line_close(&follower.stream);
    line_close(&follower.side);
    return reason;
}
