/* One pipeline's queue of jobs, as this replica serves it. Private to server/jobs. */
#pragma once

#include "server/backend/pg/trip/trip.h"
#include "server/backend/plugin/task.h"
#include "server/core/call/counters.h"
#include "server/engine/engine.h"
#include "server/jobs/tickets.h"

enum {
    /* How often a replica asks about its running jobs, and about those that are watched. */
    POLL_US = 250 * 1000,
    /* Of an input or a result as JSON. It leaves room for the rest of an answer. */
    JOB_MOST_JSON_BYTES = 32 << 20,
    UUID_BYTES = sizeof "00000000-0000-0000-0000-000000000000",
};

struct runner {
    struct list runs; /* in the order claimed */
    struct script tending;
    struct event *timer;
    bool may_hold_slots;     /* in the database: it has runs, or its last tending failed */
    bool lacked_connections; /* when it last said how much room it has */
    int64_t tend_due_us;
    int64_t tend_began_us;
    int64_t lease_ends_us;
};

struct job_queue {
    struct call_service service;
    struct jobs *jobs;
    const struct pipeline_config *config;
    char *rules;                    /* its name and `jobs:`, as a carpool.job_rules */
    struct lane_counters *counters; /* of its runs */
    struct runner runner;

    /* One of these two runs its jobs, and the other is NULL. */
    struct pg_pipeline *sql;
    const struct library *plugin;

    struct source *inputs;       /* the fields of a job's input, and no others */
    struct source *first_source; /* of `sql`, or NULL; `inputs` borrows from it */

    /* calls.c's own. */
    struct ticket_batcher submits;
    struct ticket_batcher looks;
    struct ticket_batcher cancels;
    struct list unchecked; /* submits that the plug-in has yet to accept */
    struct task *check;    /* of the first of those, or NULL */
    struct list watches;
    size_t watch_count;
};

struct jobs {
    struct engine *engine;
    struct pool *pool;
    struct job_queue *queues;
    size_t queue_count;
    char name[UUID_BYTES];    /* of this replica, until it stops */
    int64_t free_connections; /* that SQL jobs may still take; below 0 while some wait */
    bool is_stopping;
};

/* jobs.c */

struct event *jobs_new_timer(struct jobs *jobs, void (*callback)(int, short, void *),
                             void *argument);
void jobs_set_timer(struct jobs *jobs, struct event *timer, int64_t due_us);

/* inputs.c */

/* Borrows from both. `columns` is NULL for a plug-in. */
[[nodiscard]] struct source *inputs_new(const struct schema *schema, const struct column *columns);

/* Appends each submit's input as a text of wire.h. False if one is too large. */
[[nodiscard]] bool inputs_put_as_json(struct buffer *out, const struct ticket_batcher *batcher);

/* Appends the names of the JSON fields likewise, and returns how many there are. */
uint32_t inputs_put_json_names(struct buffer *out, const struct source *inputs);

/* Appends one field of a stored input to a request's row. */
void inputs_put_stored(struct buffer *row, const struct source *inputs, struct carpool_text name,
                       struct carpool_value value);

/* Has the database read every value as the job will, so that a bad one is refused now. */
void inputs_send_checks(struct ticket_batcher *batcher);

/* calls.c */

void calls_open(struct job_queue *queue);
void calls_close(struct job_queue *queue);
void calls_take(struct call_service *service, struct call *call);

/* Has those who watch a job of that id look now. */
void calls_wake_watches(struct job_queue *queue, struct carpool_text id);
void calls_wake_all_watches(struct job_queue *queue);

/* runner.c */

void runner_open(struct job_queue *queue);
void runner_close(struct job_queue *queue);

/* One of its runs may have something to do. */
void runner_wake(struct job_queue *queue);

/* An SQL job no longer needs its connection, so any queue that lacked one may go on. */
void runner_free_connection(struct jobs *jobs);

/* There may be a job to start. */
void runner_tend_soon(struct job_queue *queue);

/* Somebody's job of that id has been cancelled. */
void runner_notice_cancel(struct job_queue *queue, struct carpool_text id);

/* Stops its runs and hands their jobs back. */
void runner_stop(struct job_queue *queue);
bool runner_is_done(const struct job_queue *queue);
