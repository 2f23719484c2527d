/* One pipeline's jobs in the schema `carpool` (migration_2.sql). Each operation on them is a hidden
 * pipeline, and so is batched like any other. Engine thread only. */
#pragma once

#include "server/backend/pg/postgres.h"
#include "server/core/batch/handler.h"

/* Beside each: its item's fields, which are all text, and its rows. A ticket is one row of `state`,
 * `position`, `result` and `error`. Submit and cancel leave the last two null. */
enum job_operation {
    JOB_SUBMIT, /* the job's input, with the call's own identity and job id -> a ticket */
    JOB_LOOK,   /* owner, id -> a ticket */
    JOB_CANCEL, /* owner, id -> a ticket */
    /* runner (a uuid), held (its runs, as an SQL array), room (how many more it can take) -> a row
     * with how many jobs are `queued`, then the runs that it should have: `run`, `id`, and for a
     * new one a row for each `field` and `value` */
    JOB_TEND,
    JOB_REPORT, /* run, ending (done, failed or lost), detail (the result, or why) -> nothing */
    JOB_OPERATION_COUNT,
};

enum {
    /* Of an input or a result as JSON. It leaves room for the rest of an answer. */
    JOB_MOST_JSON_BYTES = 32 << 20,
    JOB_TOKEN_BYTES = sizeof "00000000-0000-0000-0000-000000000000",
};

#define JOB_RESULT_TOO_LARGE "the result would pass 32 MiB"

/* The `context` of the call that runs a job on its own pipeline. */
struct job_execution {
    char token[JOB_TOKEN_BYTES]; /* names the run */
    const char *rules;           /* from job_store_rules */
    struct trip *trip;           /* the store's own; starts NULL */
};

struct job_store;

/* Blocks. Creates or migrates the schema. NULL, or what is wrong; the caller frees it. */
[[nodiscard]] char *job_store_set_up(const struct config *config);

/* `plugin` is the schema of a plug-in pipeline. Otherwise it is NULL, and from now on the pipeline
 * takes only calls with a job_execution; a command then reports its own success, as it commits. */
[[nodiscard]] struct job_store *job_store_open(struct postgres *postgres,
                                               const struct pipeline_config *config,
                                               const struct schema *plugin);
void job_store_close(struct job_store *store);

/* NULL for a plug-in pipeline. */
struct handler *job_store_handler(const struct job_store *store);

/* The pipeline's name and `jobs:`, as the database takes them. */
const char *job_store_rules(const struct job_store *store);

/* Its input fields are the job's. */
const struct schema *job_store_input_schema(const struct job_store *store);

/* A call of one item, for an internal origin. Of `request` it takes the tag, timeout and job. */
[[nodiscard]] struct call *job_store_call(const struct job_store *store,
                                          enum job_operation operation,
                                          const struct request *request, struct carpool_row row);

/* The same, from the operation's fields in order. */
[[nodiscard]] struct call *job_store_call_with(const struct job_store *store,
                                               enum job_operation operation,
                                               const struct request *request,
                                               const struct carpool_text *texts);

/* A call of one item that asks for its rows. */
[[nodiscard]] struct call *job_call_new(struct request request, struct carpool_row row);

/* Hangs up on the statement that runs a job's call, unless there is none or it is committing. */
void job_store_interrupt(const struct call *call);

/* Appends a job's rows as its result. False if that is too large to keep. */
[[nodiscard]] bool job_put_result(struct buffer *out, struct carpool_rows rows, bool many);
