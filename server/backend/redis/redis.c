#include "server/backend/redis/redis.h"

#include <inttypes.h>
#include <sodium/randombytes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "proto/base/text.h"
#include "proto/record/wire.h"
#include "server/backend/redis/link.h"
#include "server/backend/redis/scripts.h"
#include "server/base/memory.h"
#include "server/core/cache/cache.h"
#include "server/core/schema/schema.h"
#include "server/engine/engine.h"

#define HEX "%016" PRIx64

/* Raise it with any change to an entry's form or a key's hash. */
#define LAYOUT "2"

enum {
    /* Under `ttl`, the state outlives the last entry that a look-up can lead to. */
    STATE_MARGIN_MS = 60 * 1000,
};

struct redis {
    struct shared_store shared;
    struct redis_link_listener listener;
    struct engine *engine;
    struct cache *cache;
    const struct pipeline_config *config;
    struct redis_origin origin;
    struct arena arena;
    struct redis_address address;
    struct redis_link *link;

    char *prefix;
    uint64_t shape;
    char *run; /* NULL while the link is down */
    bool is_away;
    bool owes_eviction;      /* one may not have reached Redis */
    uint64_t last_token;     /* epochs and leases count up from a random start */
    uint64_t first_position; /* of the present feed */
};

/* A command under way. */
struct reply_context {
    struct redis *redis;
    struct eviction *eviction; /* or NULL */
    uint64_t first_position;
};

static struct redis *redis_of(struct shared_store *shared)
{
    return CONTAINER_OF(shared, struct redis, shared);
}

static bool follows_feed(const struct redis *redis)
{
    return redis->config->cache.invalidate == INVALIDATE_WAL;
}

static void put_string(struct buffer *out, const char *string)
{
    wire_put_text(out, text_of(string != NULL ? string : ""));
}

static XXH128_hash_t digest_and_free(struct buffer *facts)
{
    memory_require(!facts->failed);
    const XXH128_hash_t digest = XXH3_128bits(facts->data, facts->size);
    buffer_free(facts);
    return digest;
}

/* Replicas share evictions if they agree on which row a hash stands for. That must not depend on
 * the other fields, since each replica notices an ALTER TABLE in its own time. */
static void choose_prefix(struct redis *redis)
{
    const struct pipeline_config *config = redis->config;
    const struct schema *schema = cache_schema(redis->cache);
    struct buffer facts = {0};
    buffer_printf(&facts, LAYOUT " %d %d ", schema->kind, config->cache.invalidate);
    put_string(&facts, redis->origin.names);
    put_string(&facts, config->settings.name);
    for (uint16_t i = 0; i < schema->key_count; i++) {
        put_string(&facts, schema->fields[i].column);
        put_string(&facts, field_type_name(schema->fields[i].type));
    }
    const XXH128_hash_t digest = digest_and_free(&facts);
    free(redis->prefix);
    redis->prefix = memory_printf("carpool:%.64s:" HEX HEX ":", config->settings.name,
                                  digest.high64, digest.low64);
}

/* They share an entry only if they also agree on all that shapes an answer or bounds its age. */
static void choose_shape(struct redis *redis)
{
    const struct pipeline_config *config = redis->config;
    const struct schema *schema = cache_schema(redis->cache);
    struct buffer facts = {0};
    buffer_printf(&facts, "%" PRId64 " %d ", config->cache.ttl_us, schema->many);
    put_string(&facts, redis->origin.oids);
    put_string(&facts, config->query.text);
    put_string(&facts, config->plugin.text);
    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++) {
        wire_put_text(&facts, field->name);
        put_string(&facts, field->column);
        put_string(&facts, field->sql_type);
        wire_put_byte(&facts, field->output);
    }
    redis->shape = digest_and_free(&facts).low64;
}

/* A row counts only on the server that it was read from: another may be a copy that has gone its
 * own way, or a promoted standby that never got the row. */
static void add_shape(const struct redis *redis, struct redis_command *command)
{
    command_printf(command, HEX, redis->shape ^ (uint64_t)redis->origin.server_id());
}

static void add_key(const struct redis *redis, struct redis_command *command, uint64_t hash)
{
    command_printf(command, "%s" HEX, redis->prefix, hash);
}

static struct redis_command begin_script(const char *script, size_t key_count)
{
    struct redis_command command = {0};
    command_add(&command, text_of("EVAL"));
    command_add(&command, text_of(script));
    command_printf(&command, "%zu", key_count);
    return command;
}

static struct redis_command begin_state_script(const struct redis *redis, const char *script,
                                               size_t entry_count)
{
    struct redis_command command = begin_script(script, 1 + entry_count);
    command_printf(&command, "%sstate", redis->prefix);
    return command;
}

/* Gives the token that it spelled as an epoch. */
static uint64_t add_run_and_epoch(struct redis *redis, struct redis_command *command)
{
    command_add(command, text_of(redis->run));
    command_printf(command, HEX, ++redis->last_token);
    return redis->last_token;
}

static void add_lease(struct redis_command *command, uint64_t lease)
{
    command_add(command, (struct carpool_text){(const char *)&lease, sizeof lease});
}

/* Doors take core's rows on trust, and these have come from outside. */
static bool are_rows(struct carpool_text text)
{
    struct carpool_rows rows = {text.data, text.size};
    struct carpool_row row = {0};
    struct carpool_field field;
    while (row.size == 0 && carpool_rows_next(&rows, &row)) {
        while (carpool_row_next(&row, &field)) {
        }
    }
    return row.size == 0 && rows.size == 0;
}

static void read_entry(const redisReply *reply, struct lookup_key *key)
{
    struct carpool_text rest = {reply->str, reply->type == REDIS_REPLY_STRING ? reply->len : 0};
    struct carpool_text stored_key;
    char form = 0;
    if (!wire_take(&rest, &form, sizeof form)) {
        return;
    }
    if (form == 'L') {
        wire_take(&rest, &key->lease, sizeof key->lease);
    } else if (wire_take_text(&rest, &stored_key) && text_equal(stored_key, key->key.bytes) &&
               are_rows(rest)) {
        key->rows = rest;
    }
}

static void on_looked_up(void *context, const redisReply *reply)
{
    struct lookup *lookup = context;
    const bool is_whole =
        reply != NULL && reply->type == REDIS_REPLY_ARRAY && reply->elements == lookup->count;
    for (uint32_t i = 0; is_whole && i < lookup->count; i++) {
        read_entry(reply->element[i], &lookup->keys[i]);
    }
    lookup_finish(lookup);
}

static void look_up(struct shared_store *shared, struct lookup *lookup)
{
    struct redis *redis = redis_of(shared);
    if (!shared->is_usable) {
        lookup_finish(lookup);
        return;
    }
    const int64_t ttl_ms = redis->config->cache.ttl_us / 1000;
    struct redis_command command = begin_state_script(redis, SCRIPT_LOOK_UP, lookup->count);
    for (uint32_t i = 0; i < lookup->count; i++) {
        add_key(redis, &command, lookup->keys[i].key.hash);
    }
    add_lease(&command, add_run_and_epoch(redis, &command));
    command_printf(&command, "%" PRId64, follows_feed(redis) ? 0 : ttl_ms + STATE_MARGIN_MS);
    command_printf(&command, "%" PRId64, ttl_ms);
    add_shape(redis, &command);
    redis_link_send(redis->link, &command, on_looked_up, lookup);
}

static void fill(struct shared_store *shared, const struct fill *fills, size_t count)
{
    struct redis *redis = redis_of(shared);
    struct redis_command command = begin_script(SCRIPT_FILL, count);
    for (size_t i = 0; i < count; i++) {
        add_key(redis, &command, fills[i].key.hash);
    }
    add_shape(redis, &command);
    struct buffer entry = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_clear(&entry);
        if (fills[i].rows.size > 0) {
            wire_put_text(&entry, fills[i].key.bytes);
            buffer_append(&entry, fills[i].rows.data, fills[i].rows.size);
        }
        memory_require(!entry.failed);
        add_lease(&command, fills[i].lease);
        command_add(&command, buffer_text(&entry));
    }
    buffer_free(&entry);
    redis_link_send(redis->link, &command, NULL, NULL);
}

static struct reply_context *new_context(struct redis *redis, struct eviction *eviction)
{
    struct reply_context *sent = memory_new(1, sizeof *sent);
    *sent = (struct reply_context){redis, eviction, redis->first_position};
    return sent;
}

static void on_forgotten(void *context, const redisReply *reply)
{
    struct reply_context *sent = context;
    sent->redis->owes_eviction |= reply == NULL;
    if (sent->eviction != NULL) {
        eviction_finish(sent->eviction, reply != NULL ? (uint64_t)reply->integer : 0);
    }
    free(sent);
}

static void forget(struct shared_store *shared, const uint64_t *hashes, size_t count,
                   struct eviction *eviction)
{
    struct redis *redis = redis_of(shared);
    struct redis_command command = {0};
    if (count == 0) {
        choose_prefix(redis);
        choose_shape(redis);
    }
    if (redis->run == NULL) {
        on_forgotten(new_context(redis, eviction), NULL);
        return;
    }
    if (count == 0) {
        command = begin_state_script(redis, SCRIPT_FORGET_ALL, 0);
        add_run_and_epoch(redis, &command);
    } else {
        command_add(&command, text_of("DEL"));
    }
    for (size_t i = 0; i < count; i++) {
        add_key(redis, &command, hashes[i]);
    }
    redis_link_send(redis->link, &command, on_forgotten, new_context(redis, eviction));
}

static void on_vouched(void *context, const redisReply *reply)
{
    struct reply_context *sent = context;
    if (reply != NULL && sent->first_position == sent->redis->first_position) {
        sent->redis->shared.is_usable = reply->integer == 1;
    }
    free(sent);
}

static void hear_feed(struct shared_store *shared, const struct feed_mark *mark)
{
    struct redis *redis = redis_of(shared);
    shared->is_usable &= redis->first_position == mark->first_position;
    redis->first_position = mark->first_position;
    if (redis->run == NULL) {
        return;
    }
    struct redis_command command = begin_state_script(redis, SCRIPT_VOUCH, 0);
    add_run_and_epoch(redis, &command);
    command_printf(&command, "%020" PRIu64, mark->first_position);
    command_printf(&command, "%020" PRIu64, mark->last_position);
    command_printf(&command, HEX, mark->catalog_digest);
    command_printf(&command, "%" PRId64,
                   (mark->trust_until_us - engine_now_us(redis->engine)) / 1000 + 1);
    redis_link_send(redis->link, &command, on_vouched, new_context(redis, NULL));
}

static void on_up(struct redis_link_listener *listener, const char *run)
{
    struct redis *redis = CONTAINER_OF(listener, struct redis, listener);
    redis->run = memory_string(run);
    redis->is_away = false;
    if (redis->owes_eviction) {
        redis->owes_eviction = false;
        forget(&redis->shared, NULL, 0, NULL);
    }
    redis->shared.is_usable = !follows_feed(redis);
}

static void on_down(struct redis_link_listener *listener)
{
    struct redis *redis = CONTAINER_OF(listener, struct redis, listener);
    free(redis->run);
    redis->run = NULL;
    redis->is_away = true;
    redis->shared.is_usable = false;
}

struct redis *redis_open(struct engine *engine, struct cache *cache,
                         const struct pipeline_config *config, struct redis_origin origin,
                         const char **problem)
{
    struct redis *redis = memory_new(1, sizeof *redis);
    *redis = (struct redis){
        .shared = {.look_up = look_up, .fill = fill, .forget = forget, .hear_feed = hear_feed},
        .listener = {on_up, on_down},
        .engine = engine,
        .cache = cache,
        .config = config,
        .origin = origin,
    };
    redis->link = redis_link_new(engine, &redis->address, config->settings.name, &redis->listener);
    *problem = redis_address_parse(config->cache.redis.text, &redis->arena, &redis->address);
    if (*problem != NULL) {
        redis_close(redis);
        return NULL;
    }
    randombytes_buf(&redis->last_token, sizeof redis->last_token);
    choose_prefix(redis);
    choose_shape(redis);
    cache_share(cache, &redis->shared);
    return redis;
}

void redis_start(struct redis *redis)
{
    redis_link_start(redis->link);
}

bool redis_is_away(const struct redis *redis)
{
    return redis->is_away;
}

void redis_close(struct redis *redis)
{
    redis_link_free(redis->link);
    arena_free(&redis->arena);
    free(redis->prefix);
    free(redis);
}
