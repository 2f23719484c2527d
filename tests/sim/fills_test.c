/* Races between a cache's fills and all that evicts, from one seed, which Check names on a failure.
 *
 * A row is a number that every change raises. A read looks as it is sent, and ends much later. Each
 * key has a floor, which rises once the cache has been told of a change: no read that is sent after
 * that may be answered with less. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/core/batch/handler.h"
#include "server/core/cache/cache.h"
#include "server/core/call/key_index.h"
#include "server/core/core.h"
#include "tests/unit/suite.h"

enum {
    RUNS = 60,
    STEPS = 3000,
    KEYS = 3,
    MOST_BATCHES = 6,
    MOST_MESSAGES = 4 * STEPS,
    TRUST_US = 3000,
    TTL_US = 2000,
};

/* What has been sent to the shared store, and has not reached it. */
struct message {
    struct lookup *lookup;
    struct eviction *eviction;
    int64_t key;    /* of a fill */
    uint64_t lease; /* of a fill */
    struct buffer bytes;
};

struct shared_entry {
    uint64_t lease;
    struct buffer rows;
};

static const struct field id = {
    .name = {"id", 2}, .column = "id", .type = FIELD_INTEGER, .highest = KEYS, .input = true};
static const struct schema schema = {.source = "table",
                                     .fields = &id,
                                     .field_count = 1,
                                     .key_count = 1,
                                     .version = NO_FIELD,
                                     .exact_key = true,
                                     .readable = true,
                                     .writable = true};

static struct {
    unsigned short random[3];
    int64_t now_us;
    struct core *core;
    struct cache *cache;
    struct cache_settings cache_settings;
    struct pipeline_settings settings[2];
    struct handler handlers[2];
    struct batch *batches[MOST_BATCHES];
    size_t batch_count;

    int64_t rows[KEYS];
    int64_t floors[KEYS];
    bool is_untold[KEYS];
    /* By then the floor is that row even if nobody tells: the TTL, or the feed's trust, has run
     * out. */
    int64_t due_us[KEYS];
    int64_t due_rows[KEYS];

    struct shared_store shared;
    struct shared_entry entries[KEYS];
    struct message messages[MOST_MESSAGES];
    size_t sent_count;
    size_t taken_count;
    uint64_t last_lease;
} world;

/* A call's context. */
struct promise {
    int64_t key;
    int64_t row; /* a read's floor; for any other call, the row that it makes the floor */
};

static size_t draw(size_t limit)
{
    return (size_t)nrand48(world.random) % limit;
}

static uint64_t hash_of(int64_t key)
{
    return key_hash(&(struct cell){.form = CELL_INTEGER, .integer = key}, 1);
}

static int64_t key_of(uint64_t hash)
{
    int64_t key = 0;
    while (hash_of(key) != hash) {
        key++;
    }
    return key;
}

static void raise_floor(int64_t key, int64_t row)
{
    world.floors[key] = row > world.floors[key] ? row : world.floors[key];
}

static int64_t row_in(struct carpool_rows rows)
{
    struct carpool_row row;
    struct carpool_value value;
    ck_assert(carpool_rows_next(&rows, &row) && carpool_row_find(row, "row", &value));
    return value.integer;
}

static void answered([[maybe_unused]] struct origin *origin, struct call *call)
{
    struct promise *promise = call->context;
    if (call->request.kind == CARPOOL_QUERY) {
        ck_assert_int_ge(row_in(call->items[0].rows), promise->row);
    } else {
        raise_floor(promise->key, promise->row);
    }
    free(promise);
    call_free(call);
}

static void send(enum carpool_kind kind, size_t pipeline, int64_t key, int64_t row,
                 uint32_t item_count)
{
    static struct origin origin = {.answered = answered};
    struct buffer record = {0};
    request_put_header(&record,
                       &(struct request){.kind = kind,
                                         .item_count = item_count,
                                         .pipeline = text_of(world.settings[pipeline].name)});
    if (item_count > 0) {
        request_put_item(&record, &(struct request_item){0});
        const size_t start = row_begin(&record);
        row_put_field(&record, id.name, &(struct carpool_value){CARPOOL_INTEGER, key, {0}});
        row_end(&record, start);
    }
    struct call *call = call_new(buffer_text(&record));
    struct promise *promise = memory_new(1, sizeof *promise);
    *promise = (struct promise){key, row};
    call->context = promise;
    buffer_free(&record);
    core_submit(world.core, call, &origin);
}

static bool has_room([[maybe_unused]] struct handler *handler,
                     [[maybe_unused]] enum batch_kind kind, [[maybe_unused]] bool aside)
{
    return world.batch_count < MOST_BATCHES;
}

static void start([[maybe_unused]] struct handler *handler, struct batch *batch)
{
    for (uint32_t i = 0; i < batch->count && batch->kind == BATCH_READ; i++) {
        struct entry *entry = &batch->entries[i];
        const int64_t row = world.rows[entry->item->cells[0].integer];
        const size_t begun = batch_begin_row(batch, entry);
        row_put_field(&batch->rows, text_of("row"),
                      &(struct carpool_value){CARPOOL_INTEGER, row, {0}});
        ck_assert(batch_end_row(batch, entry, begun));
        entry->status = CARPOOL_OK;
    }
    world.batches[world.batch_count++] = batch;
}

static void finish_batch(void)
{
    const size_t chosen = draw(world.batch_count--);
    struct batch *batch = world.batches[chosen];
    world.batches[chosen] = world.batches[world.batch_count];
    for (uint32_t i = 0; i < batch->count && batch->kind == BATCH_WRITE; i++) {
        struct promise *promise = batch->entries[i].item->call->context;
        promise->row = ++world.rows[promise->key];
    }
    batch_finish(batch,
                 batch->kind == BATCH_WRITE && draw(100) == 0 ? VERDICT_UNKNOWN : VERDICT_DONE);
}

static struct message *new_message(void)
{
    ck_assert_uint_lt(world.sent_count, MOST_MESSAGES);
    return &world.messages[world.sent_count++];
}

static void look_up([[maybe_unused]] struct shared_store *shared, struct lookup *lookup)
{
    new_message()->lookup = lookup;
}

static void fill([[maybe_unused]] struct shared_store *shared, const struct fill *fills,
                 size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct message *message = new_message();
        *message = (struct message){.key = key_of(fills[i].key.hash), .lease = fills[i].lease};
        buffer_append(&message->bytes, fills[i].rows.data, fills[i].rows.size);
    }
}

static void forget([[maybe_unused]] struct shared_store *shared, const uint64_t *hashes,
                   size_t count, struct eviction *eviction)
{
    struct message *message = new_message();
    message->eviction = eviction;
    for (size_t i = 0; i < (count > 0 ? count : KEYS); i++) {
        wire_put_byte(&message->bytes, (uint8_t)(count > 0 ? key_of(hashes[i]) : (int64_t)i));
    }
}

static void drop_shared_entry(int64_t key)
{
    buffer_free(&world.entries[key].rows);
    world.entries[key] = (struct shared_entry){0};
}

static void answer_lookup(struct lookup *lookup)
{
    for (struct lookup_key *key = lookup->keys; key < lookup->keys + lookup->count; key++) {
        struct shared_entry *entry = &world.entries[key_of(key->key.hash)];
        if (entry->rows.size == 0 && entry->lease == NO_LEASE) {
            entry->lease = ++world.last_lease;
        }
        key->rows = buffer_text(&entry->rows);
        key->lease = entry->lease;
    }
    lookup_finish(lookup);
}

static void take_message(void)
{
    struct message *message = &world.messages[world.taken_count++];
    if (message->lookup != NULL) {
        answer_lookup(message->lookup);
    } else if (message->eviction != NULL) {
        for (size_t i = 0; i < message->bytes.size; i++) {
            drop_shared_entry(message->bytes.data[i]);
        }
        eviction_finish(message->eviction, 0);
    } else if (world.entries[message->key].lease == message->lease) {
        world.entries[message->key].lease = NO_LEASE;
        buffer_append(&world.entries[message->key].rows, message->bytes.data, message->bytes.size);
    }
    buffer_free(&message->bytes);
}

static void tell(int64_t key)
{
    world.is_untold[key] = false;
    raise_floor(key, world.rows[key]);
}

static void run_feed(void)
{
    const bool is_cut = draw(10) == 0;
    for (int64_t key = 0; key < KEYS; key++) {
        if (world.is_untold[key] && !is_cut) {
            cache_forget_row(world.cache, hash_of(key));
        }
        tell(key);
    }
    if (is_cut) {
        cache_lose_feed(world.cache);
    } else {
        cache_hear_feed(world.cache,
                        &(struct feed_mark){.trust_until_us = world.now_us + TRUST_US});
    }
}

/* With a shared store, another replica makes the change. Else the feed or the TTL will tell. */
static void change_outside(int64_t key)
{
    world.rows[key]++;
    if (world.shared.is_usable) {
        drop_shared_entry(key);
        raise_floor(key, world.rows[key]);
        return;
    }
    world.is_untold[key] = true;
    if (world.due_rows[key] <= world.floors[key]) {
        world.due_rows[key] = world.rows[key];
        world.due_us[key] = world.now_us + (world.cache_settings.follows_feed ? TRUST_US : TTL_US);
    }
}

static void pass_time(void)
{
    core_dispatch(world.core);
    world.now_us += (int64_t)draw(3) * (int64_t)draw(150);
    core_set_time(world.core, world.now_us);
    for (int64_t key = 0; key < KEYS; key++) {
        if (world.now_us >= world.due_us[key]) {
            raise_floor(key, world.due_rows[key]);
        }
    }
}

static void move_on(void)
{
    if (world.batch_count > 0 && draw(2) == 0) {
        finish_batch();
    }
    while (world.taken_count < world.sent_count && draw(3) > 0) {
        take_message();
    }
    pass_time();
}

static void take_step(void)
{
    const int64_t key = (int64_t)draw(KEYS);
    const size_t choice = draw(100);
    if (choice < 35) {
        send(CARPOOL_QUERY, 0, key, world.floors[key], 1);
    } else if (choice < 38) {
        send(CARPOOL_UPDATE, draw(2), key, 0, 1);
    } else if (choice < 40) {
        send(CARPOOL_EVICT, 0, key, ++world.rows[key], draw(4) > 0);
    } else if (choice < 42) {
        change_outside(key);
    } else if (choice < 47 && world.cache_settings.follows_feed) {
        run_feed();
    } else {
        move_on();
    }
}

static void begin(int seed)
{
    static char *names[] = {"cached", "plain"};
    static char *tables[] = {"table"};
    memset(&world, 0, sizeof world);
    world.random[1] = (unsigned short)seed;
    world.now_us = 1;
    world.core = core_new();
    core_set_time(world.core, world.now_us);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        world.settings[i] = (struct pipeline_settings){.name = names[i],
                                                       .batch_size = 4,
                                                       .max_concurrency = 3,
                                                       .capacity = STEPS,
                                                       .timeout_us = INT32_MAX,
                                                       .deduplicate = true};
        world.handlers[i] = (struct handler){.has_room = has_room, .start = start};
        ck_assert_ptr_null(
            core_add_pipeline(world.core, &world.settings[i], &schema, &world.handlers[i]));
    }
    world.cache_settings = (struct cache_settings){.ttl_us = TTL_US,
                                                   .max_size_bytes = 64 << 10,
                                                   .follows_feed = seed % 3 == 1,
                                                   .tables = {tables, 1}};
    world.cache = core_add_cache(world.core, names[0], &world.cache_settings);
    if (seed % 3 == 2) {
        world.shared = (struct shared_store){true, look_up, fill, forget, NULL};
        cache_share(world.cache, &world.shared);
    }
}

START_TEST(no_stale_fill_lands)
{
    begin(_i);
    for (int step = 0; step < STEPS; step++) {
        take_step();
    }
    while (!core_is_idle(world.core) || world.taken_count < world.sent_count) {
        move_on();
    }
    ck_assert_uint_gt(core_counters(world.core, 0)->cache.hits, 0);
    for (int64_t key = 0; key < KEYS; key++) {
        drop_shared_entry(key);
    }
    core_free(world.core);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("fills");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, no_stale_fill_lands, 0, RUNS);
    Suite *suite = suite_create("fills");
    suite_add_tcase(suite, cases);
    return suite;
}
