/* The client's one descriptor: an epoll set over the current transport, an alarm and a bell. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct watch {
    int descriptor;
    int alarm;
    int bell;
    int64_t alarm_ns; /* NEVER_NS unless it is set */
};

/* Why a wait ended, as bits. */
enum watch_event {
    WATCH_TRANSPORT = 1 << 0,
    WATCH_ALARM = 1 << 1,
    WATCH_BELL = 1 << 2,
    WATCH_SIGNAL = 1 << 3,
};

/* False with errno set. Call watch_close either way. */
[[nodiscard]] bool watch_open(struct watch *watch);
void watch_close(struct watch *watch);

[[nodiscard]] bool watch_add_transport(struct watch *watch, int descriptor);
void watch_remove_transport(struct watch *watch, int descriptor);

/* Makes the descriptor readable by `when_ns` at the latest. */
void watch_set_alarm(struct watch *watch, int64_t when_ns);

/* Makes the descriptor readable now. Safe from any thread. */
void watch_ring(const struct watch *watch);

/* Returns the events, having cleared the alarm and the bell. */
unsigned watch_wait(struct watch *watch, int64_t timeout_ms);
