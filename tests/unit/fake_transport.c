#include "tests/unit/fake_transport.h"

#include <assert.h>
#include <check.h>
#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/text.h"

enum {
    ANSWERS_BYTES = 1 << 20,
};

struct fake fake;

static struct transport the_transport;
static struct buffer answers; /* each after its size */
static size_t received_bytes;
static bool is_breaking;
static _Thread_local bool is_playing_server; /* whose allocations are not the client's */

/* ---- What the linker puts between the client and libc ---- */

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_reallocarray(void *memory, size_t count, size_t size);
char *__real_strdup(const char *string);
int __real_clock_gettime(clockid_t clock, struct timespec *now);

typeof(__real_malloc) __wrap_malloc;
typeof(__real_calloc) __wrap_calloc;
typeof(__real_realloc) __wrap_realloc;
typeof(__real_reallocarray) __wrap_reallocarray;
typeof(__real_strdup) __wrap_strdup;
typeof(__real_clock_gettime) __wrap_clock_gettime;

static bool may_allocate(void)
{
    if (is_playing_server || !fake.owns_allocator) {
        return true;
    }
    fake.allocation_count++;
    if (fake.allocations_left-- == 0) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size)
{
    return may_allocate() ? __real_realloc(memory, size) : NULL;
}

void *__wrap_reallocarray(void *memory, size_t count, size_t size)
{
    return may_allocate() ? __real_reallocarray(memory, count, size) : NULL;
}

char *__wrap_strdup(const char *string)
{
    return may_allocate() ? __real_strdup(string) : NULL;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (fake.clock_ns == 0) {
        return __real_clock_gettime(clock, now);
    }
    fake.clock_count++;
    *now = (struct timespec){fake.clock_ns / NS_PER_SECOND, fake.clock_ns % NS_PER_SECOND};
    return 0;
}

/* ---- The server's side ---- */

static int64_t key_in(struct request request)
{
    struct request_item item;
    struct carpool_field field = {0};
    if (request_next_item(&request.items, &item)) {
        carpool_row_next(&item.row, &field);
    }
    return field.value.integer;
}

struct request fake_request(size_t index)
{
    struct request request;
    ck_assert_uint_lt(index, fake.request_count);
    ck_assert(request_read(buffer_text(&fake.requests[index]), &request));
    return request;
}

int64_t fake_key(size_t index)
{
    return key_in(fake_request(index));
}

static void ring(void)
{
    eventfd_write(the_transport.descriptor, 1);
}

static void answer_with(uint64_t tag, enum carpool_status status, const char *name, int64_t integer)
{
    const size_t record = wire_begin_text(&answers);
    answer_put_header(&answers, tag, &(struct carpool_answer){.result_count = 1});
    const size_t result =
        answer_begin_result(&answers, &(struct carpool_outcome){.status = status});
    const size_t row = row_begin(&answers);
    row_put_field(&answers, text_of(name),
                  &(struct carpool_value){.type = CARPOOL_INTEGER, .integer = integer});
    row_end(&answers, row);
    answer_end_result(&answers, result);
    wire_end_text(&answers, record);
    ring();
}

static void answer(struct request request)
{
    answer_with(request.tag, CARPOOL_OK, "key", key_in(request));
}

void fake_answer_item(size_t index, enum carpool_status status, int64_t first)
{
    answer_with(fake_request(index).tag, status, "first", first);
}

void fake_answer(size_t index)
{
    answer(fake_request(index));
}

void fake_fail(size_t index, enum carpool_status status)
{
    const size_t record = wire_begin_text(&answers);
    answer_put_failure(&answers, fake_request(index).tag, status, "said the server");
    wire_end_text(&answers, record);
    ring();
}

void fake_send_bytes(struct carpool_text record)
{
    wire_put_text(&answers, record);
    ring();
}

void fake_enter(enum transport_state state)
{
    is_breaking = state == TRANSPORT_BROKEN;
    if (!is_breaking) {
        the_transport.state = state;
    }
    ring();
}

void fake_pass_ms(int64_t ms)
{
    fake.clock_ns += ms * NS_PER_MS;
}

/* ---- The client's side. Check's own assertions allocate, so they have no place here. ---- */

static bool send_record(struct transport *transport, struct carpool_text record)
{
    assert(transport->state == TRANSPORT_OPEN);
    if (fake.room == 0) {
        return false;
    }
    fake.room--;
    is_playing_server = true;
    struct request request;
    if (fake.echoes && request_read(record, &request)) {
        answer(request);
    } else {
        assert(fake.request_count < FAKE_MAX_REQUESTS);
        buffer_append(&fake.requests[fake.request_count++], record.data, record.size);
    }
    is_playing_server = false;
    return true;
}

static void flush(struct transport *transport)
{
    (void)transport;
    fake.flush_count++;
}

static bool receive(struct transport *transport, struct carpool_text *record)
{
    struct carpool_text rest = {answers.data + received_bytes, answers.size - received_bytes};
    if (wire_take_text(&rest, record)) {
        received_bytes = answers.size - rest.size;
        return true;
    }
    answers.size = received_bytes = 0;
    if (is_breaking) {
        transport->state = TRANSPORT_BROKEN;
    }
    return false;
}

static bool may_sleep(struct transport *transport)
{
    (void)transport;
    return received_bytes == answers.size;
}

static void wake(struct transport *transport)
{
    eventfd_t count = 0;
    eventfd_read(transport->descriptor, &count);
}

static void close_transport(struct transport *transport)
{
    close(transport->descriptor);
    fake.transport = NULL;
}

struct transport *transport_shm_connect(const struct endpoint *endpoint)
{
    static const struct transport_ops ops = {
        .send = send_record,
        .flush = flush,
        .receive = receive,
        .may_sleep = may_sleep,
        .wake = wake,
        .close = close_transport,
    };
    (void)endpoint;
    assert(fake.transport == NULL);
    if (!may_allocate()) {
        return NULL;
    }
    the_transport = (struct transport){&ops, fake.opens_as, eventfd(0, EFD_NONBLOCK), "cut"};
    answers.size = received_bytes = 0;
    is_breaking = false;
    fake.open_count++;
    fake.transport = &the_transport;
    return fake.transport;
}

void fake_set_up(void)
{
    ck_assert(buffer_grow(&answers, ANSWERS_BYTES));
    fake = (struct fake){
        .owns_allocator = true,
        .opens_as = TRANSPORT_OPEN,
        .room = SIZE_MAX,
        .allocations_left = -1,
        .clock_ns = clock_now_ns(), /* Check times the test by it too */
    };
}

void fake_tear_down(void)
{
    fake.owns_allocator = false;
    fake.clock_ns = 0;
    for (size_t i = 0; i < fake.request_count; i++) {
        buffer_free(&fake.requests[i]);
    }
    buffer_free(&answers);
}
