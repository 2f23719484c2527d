/* A client on the fake transport, and what became of its calls. Each call carries one integer key,
 * by which a test knows it. */
#pragma once

#include "client/carpool.h"
#include "tests/unit/fake_transport.h"
#include "tests/unit/suite.h"

enum {
    MAX_KEY = 3000,
    UNANSWERED = CARPOOL_STATUS_COUNT,
};

extern struct carpool_client *client;

extern struct outcome {
    int status;
    char message[256];
} outcomes[MAX_KEY];

#define ASSERT_STATUS(key, expected) ck_assert_int_eq(outcomes[key].status, expected)

void rig_set_up(void);
void rig_tear_down(void);

/* Closes `client`, and opens another. */
void reopen(struct carpool_options options);

int64_t key_in(struct carpool_row row);

/* A callback whose context is one of `outcomes`. */
void note_outcome(void *context, const struct carpool_answer *answer);

enum carpool_status try_submit(enum carpool_kind kind, int key, uint32_t timeout_ms);
void submit(enum carpool_kind kind, int key, uint32_t timeout_ms);

/* Polls at each millisecond. */
void run_ms(int ms);

/* The keys that the server has seen, over all connections: "1 2 3". */
const char *keys_seen(void);
