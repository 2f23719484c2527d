#include "server/jobs/run.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/core/core.h"

#define OUT_OF_TIME "TIMEOUT: the job ran past its time limit"

static int64_t now_of(const struct run *run)
{
    return engine_now_us(run->line->jobs->engine);
}

static bool takes_seat(const struct run *run)
{
    return run->line->config->plugin.text == NULL;
}

static bool is_command(const struct run *run)
{
    return run->line->config->command.text != NULL;
}

/* True if the event decided its fate, and so is what the detail must be about. */
static bool take_event(struct run *run, enum run_event event)
{
    const struct run_state before = run->state;
    run->state = run_after(before, event);
    if (before.work == WORK_WAITING && !list_is_empty(&run->waiting_link)) {
        list_remove(&run->waiting_link);
        runner_offer_seats(run->line->jobs);
    }
    runner_wake(run->line);
    const bool decides = run->state.fate != before.fate || event == RUN_REPORT_REFUSED;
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

static void take_outcome(struct run *run, const struct call *call)
{
    const struct carpool_outcome outcome = jobs_outcome_of(call);
    const enum run_event event = run_event_of(outcome.status, is_command(run));
    const bool succeeded = event == RUN_SUCCEEDED || event == RUN_COMMITTED;
    if (!succeeded && now_of(run) >= run->deadline_us) {
        run_notice(run, RUN_OUT_OF_TIME, OUT_OF_TIME);
    }
    if (!take_event(run, event)) {
        return;
    }
    if (!succeeded) {
        put_failure(&run->detail, outcome, event);
    } else if (event == RUN_COMMITTED) {
        desk_wake(run->line, buffer_text(&run->id));
    } else if (!job_put_result(&run->detail, call->items[0].rows, call->many)) {
        run_notice(run, RUN_REPORT_REFUSED, "TOO_LARGE: " JOB_RESULT_TOO_LARGE);
    }
}

static void on_executed(struct origin *origin, struct call *call)
{
    struct run *run = CONTAINER_OF(origin, struct run, executed);
    run->call = NULL;
    take_outcome(run, call);
    call_free(call);
    if (takes_seat(run)) {
        run->line->jobs->free_seats++;
        runner_offer_seats(run->line->jobs);
    }
}

/* Until a report is known to be stored it is sent again, but not past shutdown. */
static void on_reported(struct origin *origin, struct call *call)
{
    struct run *run = CONTAINER_OF(origin, struct run, reported);
    const enum carpool_status status = jobs_outcome_of(call).status;
    call_free(call);
    run->is_reporting = false;
    if (status == CARPOOL_OK || run->line->jobs->is_stopping) {
        run_notice(run, RUN_REPORTED, NULL);
        desk_wake(run->line, buffer_text(&run->id));
        return;
    }
    run->report_due_us = now_of(run) + POLL_US;
    if (status == CARPOOL_INVALID) {
        run_notice(run, RUN_REPORT_REFUSED,
                   "INTERNAL: the job's result or error is not valid JSON or text");
    }
    runner_wake(run->line);
}

struct run *run_new(struct line *line, struct carpool_text token, struct carpool_text id)
{
    struct run *run = memory_new(1, sizeof *run);
    (void)snprintf(run->execution.token, sizeof run->execution.token, "%.*s", TEXT_ARGS(token));
    run->execution.rules = job_store_rules(line->store);
    run->line = line;
    run->executed =
        (struct origin){.door = DOOR_JOBS, .is_internal = true, .answered = on_executed};
    run->reported =
        (struct origin){.door = DOOR_JOBS, .is_internal = true, .answered = on_reported};
    buffer_append(&run->id, id.data, id.size);
    list_append(&line->runner.runs, &run->link);
    list_init(&run->waiting_link);
    if (takes_seat(run)) {
        list_append(&line->jobs->waiting_runs, &run->waiting_link);
    }
    return run;
}

/* Core converts text to a field of any type, but to a JSON field as a string. */
void run_add_input(struct run *run, struct carpool_text field, struct carpool_value value)
{
    const struct schema *schema = job_store_input_schema(run->line->store);
    const uint16_t number = schema_find(schema, field, 0);
    if (value.type == CARPOOL_TEXT && number != NO_FIELD &&
        field_type_in_answers(schema->fields[number].type) == CARPOOL_JSON) {
        value.type = CARPOOL_JSON;
    }
    row_put_field(&run->input, field, &value);
}

void run_free(struct run *run)
{
    list_remove(&run->link);
    list_remove(&run->waiting_link);
    buffer_free(&run->id);
    buffer_free(&run->input);
    buffer_free(&run->detail);
    free(run);
}

static bool may_start(const struct run *run)
{
    const struct jobs *jobs = run->line->jobs;
    return run->state.work == WORK_WAITING &&
           (!takes_seat(run) ||
            (jobs->free_seats > 0 && jobs->waiting_runs.next == &run->waiting_link));
}

static void start(struct run *run)
{
    const struct line *line = run->line;
    const struct request request = {
        .kind = is_command(run) ? CARPOOL_UPDATE : CARPOOL_QUERY,
        .pipeline = text_of(line->config->settings.name),
        .bypass_cache = true,
    };
    memory_require(!run->input.failed && !run->id.failed);
    run->call = job_call_new(request, (struct carpool_row){run->input.data, run->input.size});
    run->call->context = &run->execution;
    buffer_free(&run->input);
    run->deadline_us = now_of(run) + line->config->jobs.time_limit_us;
    line->jobs->free_seats -= takes_seat(run);
    run_notice(run, RUN_STARTED, NULL);
    engine_submit(line->jobs->engine, run->call, &run->executed);
}

static void report(struct run *run)
{
    memory_require(!run->detail.failed);
    const struct carpool_text fields[] = {
        text_of(run->execution.token),
        text_of(run_ending(run->state)),
        buffer_text(&run->detail),
    };
    run->is_reporting = true;
    engine_submit(run->line->jobs->engine,
                  job_store_call_with(run->line->store, JOB_REPORT, &(struct request){0}, fields),
                  &run->reported);
}

static bool awaits_report(const struct run *run)
{
    return run_ending(run->state) != NULL && !run->is_reporting;
}

int64_t run_advance(struct run *run)
{
    if (may_start(run)) {
        start(run);
    }
    const bool is_timed = run->state.work == WORK_EXECUTING && run->state.fate == FATE_OPEN;
    if (is_timed && now_of(run) < run->deadline_us) {
        return run->deadline_us;
    }
    if (is_timed) {
        run_notice(run, RUN_OUT_OF_TIME, OUT_OF_TIME);
    }
    if (run_must_stop(run->state) && !run->call->cancelled) {
        engine_cancel(run->line->jobs->engine, run->call);
        job_store_interrupt(run->call);
    }
    if (awaits_report(run) && now_of(run) >= run->report_due_us) {
        report(run);
    }
    return awaits_report(run) ? run->report_due_us : CORE_NEVER;
}

bool run_is_over(const struct run *run)
{
    return !run_holds_slot(run->state) && !run->is_reporting;
}
