/* One pipeline's line of jobs, as this replica serves it. Private to server/jobs.
 *
 * Answers come from core while it is busy, when nothing may be submitted. So whatever follows from
 * an answer waits for a timer, which may be due at once. */
#pragma once

#include "server/backend/pg/job_store.h"
#include "server/engine/engine.h"

enum {
    /* How often a replica asks about its running jobs, and about those that are watched. */
    POLL_US = 250 * 1000,
};

struct runner {
    struct list runs; /* in the order claimed */
    struct origin tended;
    struct event *timer;
    bool is_tending;
    bool holds_slots;  /* as far as the store knows, perhaps */
    bool lacked_seats; /* when it last said how much room it has */
    int64_t tend_due_us;
    int64_t lease_ends_us;
};

struct line {
    struct jobs *jobs;
    const struct pipeline_config *config;
    struct job_store *store;
    const char *checker; /* the pipeline that checks a plug-in's input, or NULL */
    struct desk desk;
    struct origin errands;
    struct origin checks;
    struct list watches;
    size_t watch_count;
    struct runner runner;
};

struct jobs {
    struct door door;
    struct engine *engine;
    struct line *lines;
    size_t line_count;
    char name[JOB_TOKEN_BYTES]; /* of this replica, until it stops */
    uint32_t free_seats;        /* connections that SQL jobs may still take */
    struct list waiting_runs;   /* for a seat */
    bool is_stopping;
};

/* jobs.c */

struct event *jobs_new_timer(struct jobs *jobs, void (*callback)(int, short, void *),
                             void *argument);
void jobs_set_timer(struct jobs *jobs, struct event *timer, int64_t due_us);

/* OK, or why a call of one item failed as a whole or in that item. */
struct carpool_outcome jobs_outcome_of(const struct call *call);

/* desk.c */

void desk_open(struct line *line);

/* Has those who watch a job of that id look now. */
void desk_wake(struct line *line, struct carpool_text id);
void desk_wake_all(struct line *line);

/* runner.c */

void runner_open(struct line *line);
void runner_close(struct line *line);

/* One of its runs may have something to do. */
void runner_wake(struct line *line);

/* A seat may be free, for a run that waits or a line that lacked one. */
void runner_offer_seats(struct jobs *jobs);

/* There may be a job to start. */
void runner_tend_soon(struct line *line);

/* Somebody's job of that id has been cancelled. */
void runner_notice_cancel(struct line *line, struct carpool_text id);

/* Stops its runs and hands their jobs back. */
void runner_stop(struct line *line);
bool runner_is_done(const struct line *line);
