/* One attempt at a job, from its claim until its slot can be given back. Private to server/jobs. */
#pragma once

#include "server/jobs/queue.h"
#include "server/jobs/run_state.h"

#define JOB_RESULT_TOO_LARGE "the result would pass 32 MiB"

/* A replica runs a command's jobs with equal keys one after another. */
enum key_turn {
    KEY_UNHASHED, /* only the database can tell which keys are equal */
    KEY_WAITING,  /* for earlier runs */
    KEY_CLEAR,
};

struct run {
    struct job_queue *queue;
    struct list link;       /* among its runner's */
    char token[UUID_BYTES]; /* names it in the database */
    struct buffer id;
    struct run_state state;
    bool is_confirmed; /* the runner's own */

    struct buffer input; /* a row's fields, until its work is started */
    struct call *call;   /* then this holds them, as its one item */
    int64_t claimed_us;
    int64_t began_us;

    /* The work's own: a plug-in's task, or a trip with a batch of one. */
    struct task *task;
    struct pool_waiter waiter;
    struct trip *trip;
    struct batch batch;
    struct entry entry;
    enum key_turn key_turn;
    uint64_t key_hash;

    struct buffer detail; /* of its ending: the result, or why there is none */
    struct script report;
    int64_t report_due_us;
};

static inline struct run *run_of(struct list *link)
{
    return CONTAINER_OF(link, struct run, link);
}

/* Adds it to the queue's runs. Fill its `input`; it starts at a later run_advance. */
struct run *run_new(struct job_queue *queue, const char *token, struct carpool_text id);

/* Only when its work is not executing. */
void run_free(struct run *run);

/* Only takes note. `why` is for an event that may have to be reported, else NULL. */
void run_notice(struct run *run, enum run_event event, const char *why);

/* Starts, stops or reports it, as is due. Returns when that is next needed, or CORE_NEVER. */
int64_t run_advance(struct run *run);

bool run_is_over(const struct run *run);

/* For the work. */

/* The time limit starts, if it has not yet. Then checks the input, and if that no longer fits the
 * pipeline, ends the work and returns false. */
[[nodiscard]] bool run_begin_work(struct run *run, const struct schema *schema);

void run_end_work(struct run *run, struct carpool_outcome outcome, struct carpool_text rows);

/* Appends a job's rows as its result. False if that is too large to keep. */
[[nodiscard]] bool run_put_result(struct buffer *out, const struct run *run,
                                  struct carpool_text rows);

/* sql_work.c and plugin_work.c. Work that is told to stop still ends with run_end_work. */
void sql_work_start(struct run *run);
void sql_work_take_turn(struct run *run); /* while it is KEY_WAITING */
void sql_work_stop(struct run *run);
void plugin_work_start(struct run *run);
