#include "client/c/connection/connection.h"

#include <errno.h>
#include <stdio.h>

#include "proto/base/clock.h"

#define CONNECT_TIMEOUT_NS (5 * NS_PER_SECOND)
#define FIRST_BACKOFF_NS (10 * NS_PER_MS)
#define MAX_BACKOFF_NS (160 * NS_PER_MS)
#define PAUSE_SILENCE_NS (100 * NS_PER_MS)
#define PAUSE_GAP_NS (2 * NS_PER_SECOND)

/* A transport's reason may start with the address too. */
static void note_error(struct client_connection *connection, const char *why)
{
    const char *name = connection->address.endpoint.address;
    const size_t size = strlen(name);
    if (strncmp(why, name, size) == 0 && strncmp(why + size, ": ", 2) == 0) {
        why += size + 2;
    }
    (void)snprintf(connection->error, sizeof connection->error, "%s carpoold at %.200s: %s",
                   connection->was_open ? "lost" : "cannot reach", name, why);
}

bool connection_dial(struct client_connection *connection, int64_t now_ns)
{
    if (connection->transport != NULL || now_ns < connection->due_ns) {
        return true;
    }
    if (connection->is_newly_lost) {
        connection->is_newly_lost = false;
        connection->give_up_ns = now_ns + connection->patience_ns;
    }
    struct transport *transport = connection->address.connect(&connection->address.endpoint);
    if (transport == NULL) {
        note_error(connection, "out of memory");
        return false;
    }
    connection->transport = transport;
    connection->due_ns = now_ns + CONNECT_TIMEOUT_NS;
    if (transport->state != TRANSPORT_BROKEN &&
        !poller_add_transport(connection->poller, transport->descriptor)) {
        connection_break(connection, strerror(errno));
    }
    connection_review(connection, now_ns);
    return transport->state != TRANSPORT_BROKEN;
}

static bool is_in(const struct client_connection *connection, enum transport_state state)
{
    return connection->transport != NULL && connection->transport->state == state;
}

/* A busy client has to pause before it can leave with nothing unanswered. A pause lasts only while
 * answers keep coming, so that one slow call does not hold up all the others. */
static void review_pause(struct client_connection *connection, int64_t now_ns)
{
    const bool is_due = now_ns >= connection->pause_ns;
    if (connection->is_pausing ? connection->was_answered : is_due) {
        connection->is_pausing = true;
        connection->pause_ns = now_ns + PAUSE_SILENCE_NS;
    } else if (is_due) {
        connection->is_pausing = false;
        connection->pause_ns = now_ns + PAUSE_GAP_NS;
    }
    connection->was_answered = false;
}

void connection_review(struct client_connection *connection, int64_t now_ns)
{
    if (is_in(connection, TRANSPORT_OPEN)) {
        connection->was_open = true;
    } else if (is_in(connection, TRANSPORT_AGED)) {
        connection->was_open = true;
        review_pause(connection, now_ns);
    } else if (is_in(connection, TRANSPORT_CONNECTING) && now_ns >= connection->due_ns) {
        connection_break(connection, "it did not answer in time");
    }
}

void connection_note_answer(struct client_connection *connection)
{
    connection->backoff_ns = 0;
    connection->was_answered = true;
}

bool connection_may_send(const struct client_connection *connection)
{
    return connection->transport != NULL && transport_takes_records(connection->transport) &&
           !connection->is_refusing && !connection->is_pausing;
}

bool connection_is_ending(const struct client_connection *connection)
{
    return is_in(connection, TRANSPORT_AGED) || is_in(connection, TRANSPORT_DRAINING) ||
           connection->is_refusing;
}

bool connection_is_broken(const struct client_connection *connection)
{
    return is_in(connection, TRANSPORT_BROKEN);
}

void connection_break(struct client_connection *connection, const char *why)
{
    struct transport *transport = connection->transport;
    transport->state = TRANSPORT_BROKEN;
    (void)snprintf(transport->error, sizeof transport->error, "%s", why);
}

static void close_transport(struct client_connection *connection)
{
    struct transport *transport = connection->transport;
    note_error(connection,
               connection_is_broken(connection) ? transport->error : "it is shutting down");
    poller_remove_transport(connection->poller, transport->descriptor);
    transport->ops->close(transport);
    connection->transport = NULL;
}

/* Between half the backoff and all of it, so that a server's clients do not return in step. The
 * clock's low digits are random enough for that. */
static void plan_attempt(struct client_connection *connection, int64_t now_ns)
{
    const int64_t half_ns = connection->backoff_ns / 2;
    connection->due_ns = now_ns + half_ns + now_ns % (half_ns + 1);
    connection->backoff_ns =
        half_ns == 0 ? FIRST_BACKOFF_NS : clock_earlier(connection->backoff_ns * 2, MAX_BACKOFF_NS);
}

bool connection_hang_up(struct client_connection *connection, int64_t now_ns)
{
    if (connection->transport != NULL) {
        close_transport(connection);
    }
    connection->is_newly_lost |= connection->was_open;
    connection->was_open = false;
    connection->is_refusing = false;
    connection->is_pausing = false;
    connection->pause_ns = 0;
    plan_attempt(connection, now_ns);
    return connection->is_newly_lost || now_ns < connection->give_up_ns;
}

int64_t connection_due_ns(const struct client_connection *connection)
{
    if (is_in(connection, TRANSPORT_AGED) && connection->is_pausing) {
        return connection->pause_ns;
    }
    const bool is_attempting =
        connection->transport == NULL || is_in(connection, TRANSPORT_CONNECTING);
    return is_attempting ? connection->due_ns : NEVER_NS;
}
