/* Stands in for transport_shm_connect, so that a test plays the server by hand. It also takes over
 * the client's clock and allocator. */
#pragma once

#include "client/c/transport/transport.h"
#include "proto/record/record.h"

enum {
    FAKE_MAX_REQUESTS = 4096,
};

extern struct fake {
    /* Set by the test. */
    enum transport_state opens_as;
    size_t room;           /* how many more requests fit */
    bool echoes;           /* answers each request as it is sent */
    bool owns_allocator;   /* Check's allocations pass through it too */
    long allocations_left; /* the one after these fails; negative: none does */
    int64_t clock_ns;      /* stands still; 0: the real clock */

    struct transport *transport; /* NULL unless one is open */
    size_t open_count;
    size_t flush_count;
    size_t allocation_count;
    size_t clock_count;
    size_t request_count; /* over all connections */
    struct buffer requests[FAKE_MAX_REQUESTS];
} fake;

void fake_set_up(void);
void fake_tear_down(void);

struct request fake_request(size_t index);

/* The integer in the request's first field. */
int64_t fake_key(size_t index);

/* Answers with one result, whose row has that integer as `key`. */
void fake_answer(size_t index);

/* Answers with one result of that status, whose row has `first`. */
void fake_answer_item(size_t index, enum carpool_status status, int64_t first);

void fake_fail(size_t index, enum carpool_status status);
void fake_send_bytes(struct carpool_text record);

/* BROKEN takes effect once the answers given so far have been received. */
void fake_enter(enum transport_state state);

void fake_pass_ms(int64_t ms);
