/* Core alone, between made-up callers and a made-up database, on a clock of the test's own. All
 * that happens follows from one seed: SIM_SEED=N SIM_RUNS=1 repeats a run.
 *
 *   callers.c   sends and cancels calls, and checks each answer as it comes
 *   database.c  the handler: checks each batch, runs it on tables in memory and injects failures
 *   model.c     what writes mean; replays each key's in the order sent, and compares
 *   sim_test.c  the settings, the clock, and what must hold after every dispatch
 */
#pragma once

#include <check.h>

#include "server/core/batch/handler.h"
#include "server/core/cache/cache.h"
#include "server/core/core.h"

enum {
    PIPELINES = 2,
    TENANTS = 3,
    NAMES = 4,
    KEYS = TENANTS * NAMES,
    MOST_CONNECTIONS = 5,
    LONGEST_LIST = 24,
    LONGEST_DELAY_US = 20000,
    NAMED_TENANT = 0, /* has a delay, and so a partition, of its own */
};

/* The key is a tenant and a name of one letter. An opaque key ignores the letter's case. */
enum column {
    COLUMN_TENANT,
    COLUMN_NAME,
    COLUMN_VERSION,
    COLUMN_LEFT,
    COLUMN_RIGHT,
    COLUMN_COUNT,
};

enum {
    ABSENT = 0,  /* as a value: not given, or the default */
    POISON = -1, /* a value, or a key's tenant, that the database refuses */
};

struct row {
    bool exists;
    int64_t values[COLUMN_COUNT]; /* from COLUMN_VERSION on */
};

struct write {
    enum carpool_op op;
    int64_t values[COLUMN_COUNT];
    int64_t expected;
    bool return_row;
};

/* One item: what its caller sent, what the database did with it, and what the caller was told. */
struct errand {
    size_t key;
    bool poisoned;  /* the database will refuse it */
    bool malformed; /* core will */
    struct write write;
    size_t first_state; /* a read's: the oldest of its key's states that it may see */

    bool sent;
    bool committed;
    bool in_doubt;
    bool turned_away;

    enum carpool_status status;
    struct row row;
};

struct key_state {
    struct buffer states; /* every struct row that it has been, the present one last */
    struct buffer writes; /* pointers to its errands, in the order sent */
    bool locked;
    const struct batch *writer; /* or NULL */
    const struct unit *unit;    /* the last of that batch to have the key */
    uint16_t next_wave;         /* in that batch */
    uint64_t read_turned_away_step;
};

struct table {
    struct sim *sim;
    struct handler handler;
    struct pipeline_settings settings;
    struct field fields[COLUMN_COUNT];
    struct schema schema;
    struct cache_settings cache_settings;
    struct key_state keys[KEYS + 1]; /* the last is the poisoned key */
    uint64_t answered[DIRECTION_COUNT][CARPOOL_STATUS_COUNT];
};

/* One call. */
struct order {
    struct list link; /* among the open or the closed */
    struct table *table;
    struct call *call; /* NULL once answered */
    enum carpool_kind kind;
    uint64_t step;
    int64_t sent_us;
    int64_t over_us; /* its deadline, or when it was cancelled */
    bool after_stop;
    bool is_atomic;
    uint32_t count;
    struct errand errands[];
};

struct sim {
    uint64_t seed;
    uint64_t step;
    unsigned short random[3];
    int64_t now_us;
    bool stopped;

    struct core *core;
    struct origin origin;
    struct table tables[PIPELINES];
    struct list open_orders; /* oldest first */
    struct list closed_orders;
    int64_t version; /* writes carry one near this, which creeps up */

    struct batch *batches[MOST_CONNECTIONS];
    struct table *batch_tables[MOST_CONNECTIONS];
    size_t batch_count;
    size_t connections;
    struct headroom headroom;

    /* How this run differs from others. */
    size_t key_count;
    unsigned trouble_percent; /* of each kind of failure */
    unsigned upsert_percent;
    unsigned atomic_percent;
};

#define REQUIRE(sim, condition)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            ck_abort_msg("seed %ju, step %ju: %s", (uintmax_t)(sim)->seed, (uintmax_t)(sim)->step, \
                         #condition);                                                              \
        }                                                                                          \
    } while (0)

extern const struct field sim_fields[COLUMN_COUNT];

/* From 0 to below `limit`. */
uint32_t sim_draw(struct sim *sim, size_t limit);
bool sim_chance(struct sim *sim, unsigned percent);

static inline struct order *order_of(struct list *link)
{
    return CONTAINER_OF(link, struct order, link);
}

static inline size_t key_state_count(const struct key_state *key)
{
    return key->states.size / sizeof(struct row);
}

static inline struct row key_state_at(const struct key_state *key, size_t index)
{
    return ((const struct row *)key->states.data)[index];
}

void callers_init(struct sim *sim);
void callers_send(struct sim *sim);
void callers_cancel(struct sim *sim);
void callers_set_delay(struct sim *sim);

void database_init(struct table *table);
void database_finish_one(struct sim *sim);

bool row_equal(struct row a, struct row b);
enum carpool_status model_apply(struct row *row, const struct write *write);
void model_check_key(const struct sim *sim, const struct key_state *key);
