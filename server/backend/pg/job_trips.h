/* The trips that jobs make, and what they know of their store. Private to the job store. */
#pragma once

#include "server/backend/pg/job_store.h"
#include "server/backend/pg/trip/trip.h"

/* A hidden pipeline. */
struct job_route {
    struct pg_pipeline pipeline;
    struct pipeline_config config;
    struct job_store *store;
    enum pool_use use;
};

struct job_store {
    struct job_route pipelines[JOB_OPERATION_COUNT];
    struct pg_pipeline *own_route; /* that of the job's own SQL, or NULL */
    struct source *own_source;     /* the submit pipeline's fields borrow from it */
    const struct pipeline_config *config;
    char *rules; /* as a carpool.job_rules */
};

/* job_trips.c: the first step of each operation. */
void run_submit(struct trip *trip);
void run_look(struct trip *trip);
void run_cancel(struct trip *trip);
void run_tend(struct trip *trip);
void run_report(struct trip *trip);

/* job_sql.c: makes the pipeline of a job's own SQL run its batches as jobs. */
void job_sql_adopt(struct pg_pipeline *pipeline);
