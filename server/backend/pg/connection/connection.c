#include "server/backend/pg/connection/connection.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uthash.h>

#include "server/base/memory.h"
#include "server/engine/offload.h"

enum {
    MOST_PREPARED = 256,
    /* A plan suits the table's size when it was made, and a table can grow fast. */
    PLAN_LIFE_US = 1000 * 1000,
    NAME_SIZE = 32,
};

struct prepared {
    UT_hash_handle hh;
    char name[NAME_SIZE];
    char sql[];
};

/* Something sent whose results have not all come. */
struct awaited {
    result_reader *read;
    uint32_t subject;
    bool streams;
    struct prepared *preparing; /* set if this is its Parse */
};

struct connection {
    PGconn *session;
    /* Our own handle on the socket: libpq closes its one when it fails, and the number could then
     * be reused while libevent still watches it. */
    int socket;
    struct event *readable;
    struct event *writable;
    struct pg_listener *listener;
    bool is_broken;

    struct buffer awaited; /* of this round */
    size_t answered_count;
    PGresult *error; /* its first */
    uint32_t error_subject;

    bool prepares;
    struct prepared *prepared;
    uint64_t prepared_total;
    int64_t planned_us;
    const char *refresh; /* to be sent before the next prepared statement, or NULL */
    uint32_t schema_epoch;

    void (*work)(void *argument, PGconn *session); /* set while another thread has the session */
    void (*after_work)(void *argument);
    void *work_argument;
};

static void forget_prepared(struct connection *connection)
{
    struct prepared *prepared = connection->prepared;
    HASH_CLEAR(hh, connection->prepared);
    while (prepared != NULL) {
        struct prepared *next = prepared->hh.next;
        free(prepared);
        prepared = next;
    }
}

/* NULL once only the round's end is awaited. */
static struct awaited *first_awaited(const struct connection *connection)
{
    if (connection->answered_count == connection->awaited.size / sizeof(struct awaited)) {
        return NULL;
    }
    return (struct awaited *)connection->awaited.data + connection->answered_count;
}

/* libpq takes this only just before a statement's first result. */
static void stream_if_asked(struct connection *connection)
{
    const struct awaited *awaited = first_awaited(connection);
    if (awaited != NULL && awaited->streams) {
        PQsetSingleRowMode(connection->session);
    }
}

static void deliver(struct connection *connection, PGresult *result)
{
    struct awaited at_sync = {0};
    struct awaited *awaited = first_awaited(connection);
    awaited = awaited != NULL ? awaited : &at_sync;
    const ExecStatusType status = PQresultStatus(result);
    const bool failed = status == PGRES_FATAL_ERROR || status == PGRES_PIPELINE_ABORTED;
    if (failed && awaited->preparing != NULL) {
        HASH_DEL(connection->prepared, awaited->preparing);
        free(awaited->preparing);
        awaited->preparing = NULL;
    }
    if (status == PGRES_FATAL_ERROR && connection->error == NULL) {
        connection->error = result;
        connection->error_subject = awaited->subject;
        /* With nothing asked, the server speaks only to say that it is hanging up. */
        connection->is_broken |= connection->awaited.size == 0;
        return;
    }
    if (!failed && awaited->read != NULL) {
        awaited->read(connection->listener, awaited->subject, result);
    }
    PQclear(result);
}

bool connection_is_usable(const struct connection *connection)
{
    return !connection->is_broken && PQstatus(connection->session) == CONNECTION_OK;
}

/* True at the end of the round. */
static bool read_results(struct connection *connection)
{
    while (connection_is_usable(connection) && !PQisBusy(connection->session)) {
        PGresult *result = PQgetResult(connection->session);
        if (result == NULL && first_awaited(connection) != NULL) {
            connection->answered_count++;
            stream_if_asked(connection);
        } else if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            return true;
        } else if (result != NULL) {
            deliver(connection, result);
        } else if (connection->awaited.size == 0) {
            break;
        }
    }
    return false;
}

static void flush(struct connection *connection)
{
    const int flushed = PQflush(connection->session);
    connection->is_broken |= flushed < 0;
    if (flushed > 0) {
        event_add(connection->writable, NULL);
    }
}

static void on_socket(evutil_socket_t socket, short what, void *argument)
{
    (void)socket;
    struct connection *connection = argument;
    if ((what & EV_WRITE) != 0) {
        flush(connection);
    }
    connection->is_broken |= PQconsumeInput(connection->session) == 0;
    if (read_results(connection)) {
        buffer_clear(&connection->awaited);
        connection->answered_count = 0;
        PGresult *error = connection->error;
        connection->error = NULL;
        connection->listener->on_round_end(connection->listener, error, connection->error_subject);
    } else if (!connection_is_usable(connection)) {
        connection->listener->on_lost(connection->listener);
    }
}

static void enter_pipeline_mode(struct connection *connection)
{
    connection->is_broken |= PQsetnonblocking(connection->session, 1) != 0 ||
                             PQenterPipelineMode(connection->session) == 0;
    event_add(connection->readable, NULL);
    if (!connection_is_usable(connection)) {
        event_active(connection->readable, EV_READ, 0);
    }
}

struct connection *connection_new(struct event_base *events, PGconn *session, bool prepares)
{
    const int socket = fcntl(PQsocket(session), F_DUPFD_CLOEXEC, 0);
    if (socket < 0) {
        PQfinish(session);
        return NULL;
    }
    struct connection *connection = memory_new(1, sizeof *connection);
    connection->session = session;
    connection->socket = socket;
    connection->prepares = prepares;
    connection->readable = event_new(events, socket, EV_READ | EV_PERSIST, on_socket, connection);
    connection->writable = event_new(events, socket, EV_WRITE, on_socket, connection);
    memory_require(connection->readable != NULL && connection->writable != NULL);
    enter_pipeline_mode(connection);
    return connection;
}

void connection_close(struct connection *connection)
{
    event_free(connection->readable);
    event_free(connection->writable);
    PQfinish(connection->session);
    close(connection->socket);
    forget_prepared(connection);
    PQclear(connection->error);
    buffer_free(&connection->awaited);
    free(connection);
}

void connection_set_listener(struct connection *connection, struct pg_listener *listener)
{
    connection->listener = listener;
}

struct pg_listener *connection_listener(const struct connection *connection)
{
    return connection->listener;
}

static void await(struct connection *connection, int sent, struct awaited awaited)
{
    connection->is_broken |= sent == 0;
    buffer_append(&connection->awaited, &awaited, sizeof awaited);
    memory_require(!connection->awaited.failed);
    if (connection->awaited.size == sizeof awaited) {
        stream_if_asked(connection);
    }
}

/* NULL if the statement is to go unprepared. */
static const char *prepare(struct connection *connection, const struct statement *statement)
{
    if (!connection->prepares || statement->is_unprepared) {
        return NULL;
    }
    const size_t size = strlen(statement->sql);
    struct prepared *prepared = NULL;
    HASH_FIND(hh, connection->prepared, statement->sql, size, prepared);
    if (prepared != NULL || HASH_COUNT(connection->prepared) >= MOST_PREPARED) {
        return prepared != NULL ? prepared->name : NULL;
    }
    prepared = memory_new(1, sizeof *prepared + size);
    memcpy(prepared->sql, statement->sql, size);
    (void)snprintf(prepared->name, NAME_SIZE, "carpool_%" PRIu64, ++connection->prepared_total);
    HASH_ADD_KEYPTR(hh, connection->prepared, prepared->sql, size, prepared);
    await(connection, PQsendPrepare(connection->session, prepared->name, statement->sql, 0, NULL),
          (struct awaited){NULL, statement->subject, false, prepared});
    return prepared->name;
}

static void send_statement(struct connection *connection, const struct statement *statement)
{
    struct params none = {0};
    struct params *params = statement->params != NULL ? statement->params : &none;
    params_seal(params);
    const char *name = prepare(connection, statement);
    const int sent =
        name != NULL ? PQsendQueryPrepared(connection->session, name, params->count, params->values,
                                           params->sizes, params->formats, 0)
                     : PQsendQueryParams(connection->session, statement->sql, params->count, NULL,
                                         params->values, params->sizes, params->formats, 0);
    await(connection, sent,
          (struct awaited){statement->read, statement->subject, statement->streams, NULL});
}

/* A refresh takes a snapshot, so before BEGIN it would fix the isolation level. */
void connection_send(struct connection *connection, const struct statement *statement)
{
    if (connection->refresh != NULL && !statement->is_unprepared) {
        send_statement(connection,
                       &(struct statement){.sql = connection->refresh, .is_unprepared = true});
        connection->refresh = NULL;
    }
    send_statement(connection, statement);
}

void connection_refresh(struct connection *connection, int64_t now_us, uint32_t schema_epoch)
{
    const bool is_outdated = connection->schema_epoch != schema_epoch ||
                             HASH_COUNT(connection->prepared) >= MOST_PREPARED;
    if (!is_outdated && now_us - connection->planned_us < PLAN_LIFE_US) {
        return;
    }
    connection->schema_epoch = schema_epoch;
    connection->planned_us = now_us;
    if (connection->prepared != NULL) {
        connection->refresh = is_outdated ? "DEALLOCATE ALL" : "DISCARD PLANS";
    }
    if (is_outdated) {
        forget_prepared(connection);
    }
}

void connection_end_round(struct connection *connection)
{
    connection->is_broken |= PQpipelineSync(connection->session) == 0;
    flush(connection);
    /* A long send makes libpq read as it writes, but the round's end cannot be among that. */
    if (!connection_is_usable(connection)) {
        event_active(connection->readable, EV_READ, 0);
    }
}

void connection_abandon(struct connection *connection)
{
    connection->is_broken = true;
}

bool connection_in_transaction(const struct connection *connection)
{
    return PQtransactionStatus(connection->session) != PQTRANS_IDLE;
}

static void run_work(void *argument)
{
    struct connection *connection = argument;
    connection->work(connection->work_argument, connection->session);
}

static void take_session_back(struct connection *connection)
{
    connection->work = NULL;
    enter_pipeline_mode(connection);
}

static void on_work_done(void *argument)
{
    struct connection *connection = argument;
    take_session_back(connection);
    connection->after_work(connection->work_argument);
}

bool connection_offload(struct connection *connection,
                        void (*work)(void *argument, PGconn *session), void (*done)(void *argument),
                        void *argument)
{
    event_del(connection->readable);
    event_del(connection->writable);
    PQexitPipelineMode(connection->session);
    PQsetnonblocking(connection->session, 0);
    connection->work = work;
    connection->after_work = done;
    connection->work_argument = argument;
    if (offload_start(event_get_base(connection->readable), run_work, on_work_done, connection) ==
        NULL) {
        take_session_back(connection);
        return false;
    }
    return true;
}

bool connection_is_offloaded(const struct connection *connection)
{
    return connection->work != NULL;
}

void connection_interrupt(struct connection *connection)
{
    shutdown(connection->socket, SHUT_RDWR);
}
