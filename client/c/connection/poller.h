/* The client's one descriptor: an epoll set over the current transport, a timer (`alarm`) and an
 * eventfd (`wakeup`). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct poller {
    int descriptor;
    int alarm;
    int wakeup;
    int64_t alarm_ns; /* NEVER_NS unless it is set */
};

/* Why a wait ended, as bits. */
enum poller_event {
    POLLER_TRANSPORT = 1 << 0,
    POLLER_ALARM = 1 << 1,
    POLLER_WAKEUP = 1 << 2,
    POLLER_SIGNAL = 1 << 3,
};

/* False with errno set. Call poller_close either way. */
[[nodiscard]] bool poller_open(struct poller *poller);
void poller_close(struct poller *poller);

[[nodiscard]] bool poller_add_transport(struct poller *poller, int descriptor);
void poller_remove_transport(struct poller *poller, int descriptor);

/* Makes the descriptor readable by `when_ns` at the latest. */
void poller_set_alarm(struct poller *poller, int64_t when_ns);

/* Makes the descriptor readable now. Safe from any thread. */
void poller_wake(const struct poller *poller);

/* Returns the events, having cleared the alarm and the wakeup. */
unsigned poller_wait(struct poller *poller, int64_t timeout_ms);
