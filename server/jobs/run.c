#include "server/jobs/run.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/json/write.h"
#include "server/base/memory.h"

#define OUT_OF_TIME "TIMEOUT: the job ran past its time limit"

static int64_t now_of(const struct run *run)
{
    return engine_now_us(run->queue->jobs->engine);
}

static int64_t deadline_of(const struct run *run)
{
    return run->began_us + run->queue->config->jobs.time_limit_us;
}

/* True if the event decided its ending, and so is what the detail must be about. */
static bool take_event(struct run *run, enum run_event event)
{
    const struct run_state before = run->state;
    run->state = run_after(before, event);
    if (run->queue->sql != NULL && run->state.work == WORK_OVER && before.work != WORK_OVER) {
        pool_stop_waiting(&run->waiter);
        runner_free_connection(run->queue->jobs);
    }
    runner_wake(run->queue);
    const bool decides = run->state.ending != before.ending || event == RUN_REPORT_REFUSED;
    if (decides) {
        buffer_clear(&run->detail);
    }
    return decides;
}

void run_notice(struct run *run, enum run_event event, const char *why)
{
    if (take_event(run, event) && why != NULL) {
        buffer_append_string(&run->detail, why);
    }
}

bool run_begin_work(struct run *run, const struct schema *schema)
{
    if (run->state.work == WORK_WAITING) {
        struct lane_counters *counters = run->queue->counters;
        run->began_us = now_of(run);
        run_notice(run, RUN_STARTED, NULL);
        counters->queued++;
        counters->batches_in_flight++;
        histogram_add(&counters->queue_wait_us, (uint64_t)(run->began_us - run->claimed_us));
    }
    const struct carpool_outcome problem = service_bind(run->call, schema);
    if (problem.status != CARPOOL_OK) {
        run_end_work(run, problem, text_of(""));
    }
    return problem.status == CARPOOL_OK;
}

bool run_put_result(struct buffer *out, const struct run *run, struct carpool_text rows)
{
    const struct pg_pipeline *sql = run->queue->sql;
    const struct carpool_answer answer = {.many = sql != NULL && sql->source->schema.many};
    json_put_rows(out, &answer, (struct carpool_rows){rows.data, rows.size});
    memory_require(!out->failed);
    return out->size <= JOB_MOST_JSON_BYTES;
}

static void put_failure(struct buffer *out, struct carpool_outcome outcome, enum run_event event)
{
    if (event == RUN_FAILED) {
        buffer_printf(out, "%s: ", carpool_status_name(outcome.status));
    }
    const struct carpool_text message = outcome.message.size > 0
                                            ? outcome.message
                                            : text_of(carpool_status_meaning(outcome.status));
    buffer_append(out, message.data, message.size);
    if (outcome.sqlstate.size > 0) {
        buffer_printf(out, " (SQLSTATE %.*s)", TEXT_ARGS(outcome.sqlstate));
    }
}

static void count_end(const struct run *run, enum carpool_status status)
{
    struct lane_counters *counters = run->queue->counters;
    counters->queued--;
    counters->batches_in_flight--;
    counters->job_runs[status]++;
    histogram_add(&counters->batch_size, 1);
    histogram_add(&counters->database_us, (uint64_t)(now_of(run) - run->began_us));
}

void run_end_work(struct run *run, struct carpool_outcome outcome, struct carpool_text rows)
{
    const enum run_event event = run_event_of(outcome.status, run->batch.kind == BATCH_WRITE);
    const bool succeeded = event == RUN_SUCCEEDED || event == RUN_COMMITTED;
    if (engine_read_clock(run->queue->jobs->engine) >= deadline_of(run) && !succeeded) {
        run_notice(run, RUN_OUT_OF_TIME, OUT_OF_TIME);
    }
    count_end(run, outcome.status);
    if (!take_event(run, event)) {
        return;
    }
    if (!succeeded) {
        put_failure(&run->detail, outcome, event);
    } else if (event == RUN_COMMITTED) {
        calls_wake_watches(run->queue, buffer_text(&run->id));
    } else if (!run_put_result(&run->detail, run, rows)) {
        run_notice(run, RUN_REPORT_REFUSED, "TOO_LARGE: " JOB_RESULT_TOO_LARGE);
    }
}

static void send_report(struct script *script)
{
    const struct run *run = CONTAINER_OF(script, struct run, report);
    const char *ending = run_ending_name(run->state);
    if (ending == NULL) {
        script_skip(script, VERDICT_DONE, outcome_of(CARPOOL_OK, "")); /* withdrawn meanwhile */
        return;
    }
    memory_require(!run->detail.failed);
    script_send_begin(script);
    params_add_text(&script->params, run->token);
    params_add_text(&script->params, ending);
    params_add_bytes(&script->params, buffer_text(&run->detail));
    params_add_text(&script->params, run->queue->rules);
    const char *sql =
        "SELECT carpool.report_run($1::text::uuid, $2, $3, $4::text::carpool.job_rules)";
    script_send(script, (struct statement){.sql = sql});
    script_commit(script);
}

/* Until a report is known to be stored it is sent again, but not past shutdown. */
static void on_reported(struct script *script, enum verdict verdict, struct carpool_outcome outcome)
{
    struct run *run = CONTAINER_OF(script, struct run, report);
    if (verdict == VERDICT_DONE || run->queue->jobs->is_stopping) {
        run_notice(run, RUN_REPORTED, NULL);
        calls_wake_watches(run->queue, buffer_text(&run->id));
        return;
    }
    run->report_due_us = now_of(run) + POLL_US;
    if (outcome.status == CARPOOL_INVALID) {
        run_notice(run, RUN_REPORT_REFUSED,
                   "INTERNAL: the job's result or error is not valid JSON or text");
    }
    runner_wake(run->queue);
}

struct run *run_new(struct job_queue *queue, const char *token, struct carpool_text id)
{
    struct run *run = memory_new(1, sizeof *run);
    (void)snprintf(run->token, sizeof run->token, "%s", token);
    run->queue = queue;
    run->claimed_us = now_of(run);
    run->report = (struct script){
        .pool = queue->jobs->pool,
        .use = POOL_WRITE,
        .timeout_us = SERVICE_TIMEOUT_US,
        .send = send_report,
        .done = on_reported,
    };
    buffer_append(&run->id, id.data, id.size);
    list_append(&queue->runner.runs, &run->link);
    queue->jobs->free_connections -= queue->sql != NULL;
    return run;
}

void run_free(struct run *run)
{
    if (run->call != NULL) {
        call_free(run->call);
    }
    list_remove(&run->link);
    buffer_free(&run->id);
    buffer_free(&run->input);
    buffer_free(&run->detail);
    free(run);
}

/* An item is checked and sent as part of a request, so the input is made into one. */
static void start_work(struct run *run)
{
    struct buffer record = {0};
    request_put_header(&record, &(struct request){.kind = CARPOOL_SUBMIT_JOB, .item_count = 1});
    request_put_item(&record, &(struct request_item){.return_row = true});
    wire_put_text(&record, buffer_text(&run->input));
    memory_require(!record.failed && !run->input.failed && !run->id.failed);
    run->call = call_new(buffer_text(&record));
    buffer_free(&record);
    buffer_free(&run->input);
    (run->queue->sql != NULL ? sql_work_start : plugin_work_start)(run);
}

static bool awaits_report(const struct run *run)
{
    return run_ending_name(run->state) != NULL && !script_is_running(&run->report);
}

int64_t run_advance(struct run *run)
{
    if (run->state.work == WORK_WAITING && run->call == NULL) {
        start_work(run);
    } else if (run->key_turn == KEY_WAITING && run->state.ending == ENDING_OPEN) {
        sql_work_take_turn(run);
    }
    if (run->state.work == WORK_EXECUTING && run->state.ending == ENDING_OPEN) {
        if (now_of(run) < deadline_of(run)) {
            return deadline_of(run);
        }
        run_notice(run, RUN_OUT_OF_TIME, OUT_OF_TIME);
    }
    if (run_must_stop(run->state) && run->queue->sql != NULL) {
        sql_work_stop(run);
    } else if (run_must_stop(run->state)) {
        task_cancel(run->task, 0);
    }
    if (awaits_report(run) && now_of(run) >= run->report_due_us) {
        script_start(&run->report, now_of(run) + SERVICE_TIMEOUT_US);
    }
    return awaits_report(run) ? run->report_due_us : CORE_NEVER;
}

bool run_is_over(const struct run *run)
{
    return !run_holds_slot(run->state) && !script_is_running(&run->report);
}
