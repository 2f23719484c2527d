/* `when_full: wait` before a database that serves a list in 50 ms, and a full queue in 100. */
#include "proto/base/text.h"
#include "server/core/batch/handler.h"
#include "server/core/core.h"
#include "tests/unit/suite.h"

enum {
    LIST_SIZE = 50,
    BATCH_MS = 10,
    STALLED_BATCH = 15,
};

static const struct field key = {
    .name = {"id", 2}, .type = FIELD_INTEGER, .input = true, .highest = INT64_MAX};
static const struct schema schema = {.fields = &key,
                                     .field_count = 1,
                                     .key_count = 1,
                                     .version = NO_FIELD,
                                     .exact_key = true,
                                     .writable = true};
static const struct pipeline_settings settings = {
    .name = "p", .batch_size = 10, .max_concurrency = 1, .capacity = 100, .timeout_us = 1000000};

static const struct load {
    int list_count;
    int gap_ms;
    int stall_ms;
    int least_whole;
} loads[] = {
    {2000, 5, 0, 200}, /* ten times too much, for ten seconds */
    {19, 0, 0, 19},    /* a burst that only just fits its deadline */
    {9, 0, 500, 9},    /* one that fits in spite of a stall */
};

static struct {
    const struct load *load;
    int now_ms;
    struct batch *batch;
    int batch_count;
    int batch_done_ms;
    int whole_count;
    int partial_count;
} world;

static bool has_room(struct handler *handler, enum batch_kind kind, bool aside)
{
    (void)handler;
    (void)kind;
    (void)aside;
    return true;
}

static void start(struct handler *handler, struct batch *batch)
{
    (void)handler;
    const int stall_ms = ++world.batch_count == STALLED_BATCH ? world.load->stall_ms : 0;
    world.batch = batch;
    world.batch_done_ms = world.now_ms + BATCH_MS + stall_ms;
}

static void on_answered(struct origin *origin, struct call *call)
{
    (void)origin;
    int served = 0;
    for (int i = 0; i < LIST_SIZE; i++) {
        served += call->items[i].status == CARPOOL_OK;
        ck_assert(call->items[i].status == CARPOOL_OK || call->items[i].status == CARPOOL_TIMEOUT);
    }
    world.whole_count += served == LIST_SIZE;
    world.partial_count += served > 0 && served < LIST_SIZE;
    call_free(call);
}

static void send_list(struct core *core, int64_t number)
{
    static struct origin origin = {.answered = on_answered};
    struct buffer record = {0};
    request_put_header(&record, &(struct request){.kind = CARPOOL_UPDATE,
                                                  .item_count = LIST_SIZE,
                                                  .pipeline = text_of(settings.name)});
    for (int i = 0; i < LIST_SIZE; i++) {
        const struct carpool_value id = {.type = CARPOOL_INTEGER,
                                         .integer = number * LIST_SIZE + i};
        request_put_item(&record, &(struct request_item){0});
        const size_t row = row_begin(&record);
        row_put_field(&record, key.name, &id);
        row_end(&record, row);
    }
    core_submit(core, call_new(buffer_text(&record)), &origin);
    buffer_free(&record);
}

START_TEST(lists_that_are_begun_are_served_whole)
{
    const struct load *load = &loads[_i];
    memset(&world, 0, sizeof world);
    world.load = load;
    struct handler handler = {.has_room = has_room, .start = start};
    struct core *core = core_new();
    ck_assert_ptr_null(core_add_pipeline(core, &settings, &schema, &handler));
    for (int sent = 0; sent < load->list_count || !core_is_idle(core); world.now_ms++) {
        core_set_time(core, world.now_ms * INT64_C(1000));
        while (sent < load->list_count && sent * load->gap_ms <= world.now_ms) {
            send_list(core, sent++);
        }
        if (world.batch != NULL && world.batch_done_ms <= world.now_ms) {
            batch_finish(world.batch, VERDICT_DONE);
            world.batch = NULL;
        }
        core_dispatch(core);
    }
    core_free(core);
    ck_assert_int_ge(world.whole_count, load->least_whole);
    ck_assert_int_eq(world.partial_count, 0);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("overload");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, lists_that_are_begun_are_served_whole, 0, COUNT_OF(loads));
    Suite *suite = suite_create("overload");
    suite_add_tcase(suite, cases);
    return suite;
}
