/* A process that is suspended in the middle of a turn goes on with core's time as it was before. */
#include "proto/base/text.h"
#include "server/core/batch/handler.h"
#include "server/core/cache/cache.h"
#include "server/core/core.h"
#include "tests/unit/suite.h"

enum {
    TRUST_US = 2000,
    MOST_READS_BEFORE = 20,
};

static const struct field id = {
    .name = {"id", 2}, .column = "id", .type = FIELD_INTEGER, .highest = 1, .input = true};
static const struct schema schema = {.source = "table",
                                     .fields = &id,
                                     .field_count = 1,
                                     .key_count = 1,
                                     .version = NO_FIELD,
                                     .exact_key = true,
                                     .readable = true};
static const struct pipeline_settings settings = {.name = "cached",
                                                  .batch_size = 100,
                                                  .max_concurrency = 1,
                                                  .capacity = 100,
                                                  .timeout_us = INT32_MAX};

static int64_t boot_us;
static struct batch *started;

static int64_t read_boot_clock(void)
{
    return boot_us;
}

static bool has_room([[maybe_unused]] struct handler *handler,
                     [[maybe_unused]] enum batch_kind kind, [[maybe_unused]] bool aside)
{
    return true;
}

static void start([[maybe_unused]] struct handler *handler, struct batch *batch)
{
    for (struct entry *entry = batch->entries; entry < batch->entries + batch->count; entry++) {
        const size_t begun = batch_begin_row(batch, entry);
        row_put_field(&batch->rows, id.name, &(struct carpool_value){CARPOOL_INTEGER, 1, {0}});
        ck_assert(batch_end_row(batch, entry, begun));
        entry->status = CARPOOL_OK;
    }
    started = batch;
}

static void answered([[maybe_unused]] struct origin *origin, struct call *call)
{
    call_free(call);
}

static void send_read(struct core *core)
{
    static struct origin origin = {.answered = answered};
    struct buffer record = {0};
    request_put_header(&record, &(struct request){.kind = CARPOOL_QUERY,
                                                  .item_count = 1,
                                                  .pipeline = text_of(settings.name)});
    request_put_item(&record, &(struct request_item){0});
    const size_t begun = row_begin(&record);
    row_put_field(&record, id.name, &(struct carpool_value){CARPOOL_INTEGER, 1, {0}});
    row_end(&record, begun);
    core_submit(core, call_new(buffer_text(&record)), &origin);
    buffer_free(&record);
}

static void answer_all(struct core *core)
{
    while (!core_is_idle(core)) {
        started = NULL;
        core_dispatch(core);
        if (started != NULL) {
            batch_finish(started, VERDICT_DONE);
        }
    }
}

START_TEST(a_read_that_arrives_during_a_suspension_is_no_hit)
{
    const struct cache_settings cache_settings = {.ttl_us = INT32_MAX,
                                                  .max_size_bytes = 64 << 10,
                                                  .follows_feed = true,
                                                  .read_boot_clock = read_boot_clock};
    struct handler handler = {.has_room = has_room, .start = start};
    struct core *core = core_new();
    boot_us = 0;
    core_set_time(core, 1);
    ck_assert_ptr_null(core_add_pipeline(core, &settings, &schema, &handler));
    cache_hear_feed(
        core_add_cache(core, settings.name, &cache_settings),
        &(struct feed_mark){.trust_until_us = TRUST_US, .trust_until_boot_us = TRUST_US});
    core_set_time(core, 2);
    for (int i = 0; i < 2; i++) {
        send_read(core);
        answer_all(core);
    }
    ck_assert_uint_eq(core_counters(core, 0)->cache.hits, 1);

    for (int i = 0; i < _i; i++) {
        send_read(core);
    }
    boot_us = TRUST_US;
    send_read(core);
    answer_all(core);
    ck_assert_uint_le(core_counters(core, 0)->cache.hits, 1 + (uint64_t)_i);
    core_free(core);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("suspension");
    tcase_add_loop_test(cases, a_read_that_arrives_during_a_suspension_is_no_hit, 0,
                        MOST_READS_BEFORE);
    Suite *suite = suite_create("suspension");
    suite_add_tcase(suite, cases);
    return suite;
}
