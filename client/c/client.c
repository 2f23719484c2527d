/* Submitting and polling: when the dispatcher takes a turn, and how the thread waits in between. */
#include "client/c/client.h"

#include <errno.h>
#include <stdlib.h>

#include "client/c/calls/dispatcher.h"
#include "proto/base/clock.h"
#include "shm/spin.h"

/* Shared memory shows answers without a system call, but not a hang-up. Looking this often is
 * cheap, and keeps a write that follows a pause out of a dead ring, where it would be UNKNOWN. */
#define LOOK_GAP_NS NS_PER_MS

struct carpool_client {
    struct dispatcher dispatcher;
    struct poller poller;
    struct spin spin;
    uint32_t timeout_ms;
    int64_t looked_ns;
    bool is_watched; /* an event loop has the descriptor */
    bool has_rung;   /* to have that loop poll */
    bool is_polling;
    bool is_interrupted;
    bool is_closing;
};

struct carpool_client *carpool_open(const struct carpool_options *options)
{
    static const struct carpool_options defaults;
    options = options ?: &defaults;
    if (carpool_options_problem(options) != NULL) {
        errno = EINVAL;
        return NULL;
    }
    struct carpool_client *client = calloc(1, sizeof *client);
    if (client == NULL) {
        return NULL;
    }
    client->timeout_ms = options->timeout_ms;
    const bool has_poller = poller_open(&client->poller);
    if (!dispatcher_open(&client->dispatcher, options, &client->poller) || !has_poller) {
        const int error = errno;
        carpool_close(client);
        errno = error;
        return NULL;
    }
    return client;
}

void carpool_close(struct carpool_client *client)
{
    if (client == NULL) {
        return;
    }
    client->is_closing = true;
    client->is_polling = true;
    dispatcher_close(&client->dispatcher);
    poller_close(&client->poller);
    free(client);
}

static void ask_for_poll(struct carpool_client *client)
{
    if (!client->has_rung) {
        client->has_rung = true;
        poller_wake(&client->poller);
    }
}

static void ignore_answer(void *context, const struct carpool_answer *answer)
{
    (void)context;
    (void)answer;
}

enum carpool_status carpool_submit(struct carpool_client *client,
                                   const struct carpool_request *request,
                                   carpool_callback *callback, void *context)
{
    if (client->is_closing) {
        return CARPOOL_UNAVAILABLE;
    }
    if (client->is_watched && !client->is_polling) {
        ask_for_poll(client);
    }
    return dispatcher_add(&client->dispatcher, request, request->timeout_ms ?: client->timeout_ms,
                          callback ?: ignore_answer, context);
}

static void look(struct carpool_client *client, int64_t timeout_ms, int64_t now_ns)
{
    const unsigned events = poller_wait(&client->poller, timeout_ms);
    struct transport *transport = client->dispatcher.connection.transport;
    if (transport != NULL && (events & POLLER_TRANSPORT)) {
        transport->ops->wake(transport);
    }
    if ((events & POLLER_SIGNAL) || ((events & POLLER_WAKEUP) && !client->has_rung)) {
        client->is_interrupted = true;
    }
    client->has_rung = false;
    client->looked_ns = now_ns;
}

/* The transport, if it can show news without a system call. */
static struct transport *visible_transport(const struct carpool_client *client)
{
    struct transport *transport = client->dispatcher.connection.transport;
    const bool is_visible =
        transport != NULL && transport->state == TRANSPORT_OPEN && transport->ops->has_news != NULL;
    return is_visible ? transport : NULL;
}

static bool has_news(void *context)
{
    struct transport *transport = context;
    return transport->ops->has_news(transport);
}

static void await_news(struct carpool_client *client, int64_t until_ns)
{
    struct dispatcher *dispatcher = &client->dispatcher;
    struct transport *transport = visible_transport(client);
    if (transport != NULL && spin_wait(&client->spin, has_news, transport)) {
        return;
    }
    const int64_t wake_ns = dispatcher_may_sleep(dispatcher)
                                ? clock_earlier(until_ns, dispatcher_due_ns(dispatcher))
                                : 0;
    look(client, clock_ms_until(wake_ns, dispatcher->now_ns), dispatcher->now_ns);
}

/* Leaves the descriptor so that it becomes readable when a turn is due. */
static void hand_back_to_loop(struct carpool_client *client)
{
    if (dispatcher_may_sleep(&client->dispatcher)) {
        poller_set_alarm(&client->poller, dispatcher_due_ns(&client->dispatcher));
    } else {
        ask_for_poll(client);
    }
}

static void run_turns(struct carpool_client *client, int64_t until_ns)
{
    struct dispatcher *dispatcher = &client->dispatcher;
    dispatcher->answered_count = 0;
    dispatcher_turn(dispatcher);
    while (dispatcher->answered_count == 0 && dispatcher->pending_count > 0 &&
           dispatcher->now_ns < until_ns && !client->is_interrupted) {
        await_news(client, until_ns);
        dispatcher_turn(dispatcher);
    }
}

size_t carpool_poll(struct carpool_client *client, int timeout_ms)
{
    if (client->is_polling) {
        return 0;
    }
    client->is_polling = true;
    client->is_interrupted = false;
    const int64_t now_ns = clock_now_ns();
    if (client->is_watched || now_ns - client->looked_ns >= LOOK_GAP_NS ||
        (timeout_ms == 0 && visible_transport(client) == NULL)) {
        look(client, 0, now_ns);
    }
    run_turns(client, timeout_ms < 0 ? NEVER_NS : now_ns + timeout_ms * NS_PER_MS);
    if (client->is_watched) {
        hand_back_to_loop(client);
    }
    client->is_polling = false;
    return client->dispatcher.answered_count;
}

size_t carpool_pending(const struct carpool_client *client)
{
    return client->dispatcher.pending_count;
}

int carpool_descriptor(struct carpool_client *client)
{
    if (!client->is_watched && carpool_pending(client) > 0) {
        ask_for_poll(client);
    }
    client->is_watched = true;
    return client->poller.descriptor;
}

void client_interrupt(const struct carpool_client *client)
{
    poller_wake(&client->poller);
}

bool client_is_in_callback(const struct carpool_client *client)
{
    return client->is_polling;
}

void client_waive_order(struct carpool_client *client)
{
    client->dispatcher.is_unordered = true;
}

const char *carpool_version(void)
{
    return CARPOOL_VERSION;
}
