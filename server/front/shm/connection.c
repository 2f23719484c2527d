#include "server/front/shm/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/log/log.h"
#include "shm/handshake.h"
#include "shm/segment.h"

enum {
    /* How long an engine that others keep awake goes on polling a silent client. */
    PARK_AFTER_US = 500,
};

static const struct timeval GREETING_TIMEOUT = {.tv_sec = 5};

static void recount(struct shm_connection *connection)
{
    const struct backlog *backlog = &connection->backlog;
    session_hold(&connection->session, backlog_size_bytes(backlog),
                 backlog->sent_bytes + ring_reader_held_bytes(&connection->channel.incoming));
}

static void activate(struct shm_connection *connection)
{
    if (list_is_empty(&connection->active_link)) {
        list_append(&connection->clients->active, &connection->active_link);
        channel_stay_awake(&connection->channel);
    }
}

static void free_if_finished(struct shm_connection *connection)
{
    if (list_is_empty(&connection->session.calls)) {
        free(connection);
    }
}

void shm_connection_close(struct shm_connection *connection)
{
    const int socket = event_get_fd(connection->readable);
    event_free(connection->readable);
    close(socket);
    channel_close(&connection->channel);
    backlog_free(&connection->backlog);
    session_hold(&connection->session, 0, 0);
    list_remove(&connection->link);
    list_remove(&connection->active_link);
    connection->clients->count--;
    connection->state = SHM_GONE;
    LIST_EACH (link, &connection->session.calls) {
        core_cancel(CONTAINER_OF(link, struct call, door_link));
    }
    free_if_finished(connection);
}

/* What goes straight into the ring costs the server no memory. */
static bool fits_ring(struct shm_connection *connection, size_t size_bytes)
{
    return backlog_size_bytes(&connection->backlog) == 0 &&
           size_bytes <= ring_room_bytes(&connection->channel.outgoing);
}

static void send_scratch(struct shm_connection *connection)
{
    struct buffer *scratch = &connection->clients->scratch;
    memory_require(!scratch->failed);
    if (!backlog_send(&connection->backlog, &connection->channel.outgoing, buffer_text(scratch))) {
        recount(connection);
    }
    buffer_clear(scratch);
}

static void send_answer(struct shm_connection *connection, struct call *call)
{
    if (!session_may_keep_answer(&connection->session, call, call->answer_bytes) &&
        !fits_ring(connection, call->answer_bytes)) {
        session_shrink_answer(call);
    }
    call_put_answer(call, &connection->clients->scratch);
    send_scratch(connection);
}

static void on_answered(struct origin *origin, struct call *call)
{
    struct shm_connection *connection = CONTAINER_OF(origin, struct shm_connection, origin);
    session_remove(&connection->session, call);
    if (connection->state == SHM_OPEN) {
        activate(connection);
        send_answer(connection, call);
    } else {
        free_if_finished(connection);
    }
    call_free(call);
}

/* Gives the number of its items, or 1 if it has none. */
static size_t submit(struct shm_connection *connection, struct carpool_text record)
{
    struct call *call = call_new(record);
    const size_t items = call->item_count > 0 ? call->item_count : 1;
    call->credential = connection->credential;
    if (session_admit(&connection->session, call)) {
        engine_submit(connection->clients->engine, call, &connection->origin);
    } else {
        send_answer(connection, call);
        call_free(call);
    }
    return items;
}

/* For a record that the ring skipped for its size. */
static size_t refuse_skipped(struct shm_connection *connection, struct carpool_text head)
{
    const struct carpool_answer answer = {
        .outcome =
            connection->channel.incoming.record_bytes > CARPOOL_MAX_REQUEST_BYTES
                ? outcome_of(CARPOOL_TOO_LARGE, "a request is at most 16 MiB; split the list")
                : session_refusal(),
    };
    struct request request;
    (void)request_read(head, &request); /* only the tag matters, and the head always has it */
    answer_put_header(&connection->clients->scratch, request.tag, &answer);
    send_scratch(connection);
    return 1;
}

static size_t take_requests(struct shm_connection *connection, size_t max_items)
{
    struct ring_reader *requests = &connection->channel.incoming;
    size_t items = 0;
    while (items < max_items && !session_is_paused(&connection->session)) {
        const bool is_full = quota_used_bytes(&connection->clients->quota) >= QUOTA_FULL_BYTES;
        ring_reader_set_limit(requests, is_full ? SESSION_SMALL_BYTES : CARPOOL_MAX_REQUEST_BYTES);
        struct carpool_text record;
        const enum ring_result result = ring_read(requests, &record);
        recount(connection);
        if (result == RING_NOTHING) {
            break;
        }
        items +=
            result == RING_RECORD ? submit(connection, record) : refuse_skipped(connection, record);
        ring_reader_trim(requests);
    }
    return items;
}

/* Rises whenever a byte goes through either ring. */
static uint64_t progress_of(const struct channel *channel)
{
    return channel->incoming.position + channel->outgoing.position;
}

static void park_if_silent(struct shm_connection *connection)
{
    const int64_t now_us = engine_now_us(connection->clients->engine);
    if (connection->progress != progress_of(&connection->channel)) {
        connection->progress = progress_of(&connection->channel);
        connection->progress_us = now_us;
    } else if (now_us - connection->progress_us > PARK_AFTER_US) {
        shm_connection_park(connection);
    }
}

size_t shm_connection_serve(struct shm_connection *connection, size_t max_items)
{
    struct channel *channel = &connection->channel;
    const uint64_t progress = progress_of(channel);
    backlog_resume(&connection->backlog, &channel->outgoing);
    recount(connection);
    const size_t items = take_requests(connection, max_items);
    if (channel_fault(channel) != NULL) {
        log_warn("dropped a shared-memory client: %s", channel_fault(channel));
        shm_connection_close(connection);
        return items;
    }
    park_if_silent(connection);
    return items == 0 && progress_of(channel) != progress ? 1 : items;
}

bool shm_connection_park(struct shm_connection *connection)
{
    const struct channel_wants wants = {
        .bytes = !session_is_paused(&connection->session),
        .room = backlog_size_bytes(&connection->backlog) > 0,
    };
    if (!channel_may_sleep(&connection->channel, wants)) {
        return false;
    }
    list_remove(&connection->active_link);
    return true;
}

void shm_connection_close_if_stalled(struct shm_connection *connection)
{
    const bool is_silent =
        connection->progress == progress_of(&connection->channel) &&
        engine_now_us(connection->clients->engine) - connection->progress_us > QUOTA_STALLED_US;
    const struct session *session = &connection->session;
    const bool is_its_turn = session->unsent_bytes > 0 || list_is_empty(&session->calls);
    const size_t waiting_bytes = session->held_bytes - session->call_bytes;
    if (is_silent && is_its_turn && waiting_bytes > SESSION_SMALL_BYTES) {
        log_warn("dropped a stalled shared-memory client, to free the %zu KiB that it held",
                 waiting_bytes >> 10);
        shm_connection_close(connection);
    }
}

void shm_connection_stop(struct shm_connection *connection)
{
    if (connection->state == SHM_OPEN) {
        channel_announce_draining(&connection->channel);
    } else {
        shm_connection_close(connection);
    }
}

bool shm_connection_is_done(struct shm_connection *connection)
{
    const struct ring_writer *answers = &connection->channel.outgoing;
    return list_is_empty(&connection->session.calls) &&
           backlog_size_bytes(&connection->backlog) == 0 &&
           answers->published == answers->position &&
           !ring_has_bytes(&connection->channel.incoming);
}

static bool share_segment(struct shm_connection *connection, int socket)
{
    const int segment = segment_create();
    const bool shared = segment >= 0 &&
                        channel_open(&connection->channel, CHANNEL_SERVER, socket, segment,
                                     CARPOOL_MAX_REQUEST_BYTES) &&
                        handshake_send(socket, VERDICT_WELCOME, segment);
    if (!shared && errno != EPIPE) {
        log_warn("cannot give a shared-memory client its segment: %s", strerror(errno));
        handshake_send(socket, VERDICT_FULL, -1);
    }
    if (segment >= 0) {
        close(segment);
    }
    return shared;
}

/* Core judges it with each call, so that a token which is withdrawn stops working at once. */
static bool take_token(struct shm_connection *connection, int socket,
                       const struct greeting *greeting)
{
    char token[HANDSHAKE_MAX_TOKEN_BYTES];
    const bool has_arrived = handshake_receive_token(socket, greeting, token);
    if (has_arrived) {
        connection->credential = credential_of((struct carpool_text){token, greeting->token_bytes});
    }
    explicit_bzero(token, sizeof token);
    return has_arrived;
}

/* False if the connection is to be closed. */
static bool answer_greeting(struct shm_connection *connection, int socket)
{
    struct greeting greeting;
    const enum handshake_result result = handshake_receive(socket, &greeting, NULL);
    if (result != HANDSHAKE_GREETED) {
        return result == HANDSHAKE_NOT_YET;
    }
    if (greeting.layout_version != LAYOUT_VERSION) {
        log_warn("refused a shared-memory client with ring layout %u; this server has %d",
                 greeting.layout_version, LAYOUT_VERSION);
        handshake_send(socket, VERDICT_WRONG_VERSION, -1);
        return false;
    }
    if (!take_token(connection, socket, &greeting) || !share_segment(connection, socket)) {
        return false;
    }
    event_remove_timer(connection->readable);
    connection->state = SHM_OPEN;
    return true;
}

static void on_readable(int socket, short what, void *argument)
{
    struct shm_connection *connection = argument;
    const bool alive = connection->state == SHM_OPEN
                           ? channel_clear_doorbell(&connection->channel)
                           : (what & EV_READ) != 0 && answer_greeting(connection, socket);
    if (!alive) {
        shm_connection_close(connection);
    } else if (connection->state == SHM_OPEN) {
        activate(connection);
    }
}

void shm_connection_accept(struct shm_clients *clients, int socket)
{
    struct shm_connection *connection = memory_new(1, sizeof *connection);
    connection->clients = clients;
    connection->origin = (struct origin){.door = DOOR_SHM, .answered = on_answered};
    list_init(&connection->active_link);
    session_init(&connection->session, &clients->quota);
    list_append(&clients->all, &connection->link);
    clients->count++;
    connection->readable = event_new(engine_events(clients->engine), socket, EV_READ | EV_PERSIST,
                                     on_readable, connection);
    memory_require(connection->readable != NULL);
    if (event_add(connection->readable, &GREETING_TIMEOUT) != 0) {
        shm_connection_close(connection);
    }
}
