/* carpool job */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/common/description.h"
#include "client/cli/common/items.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/json/read.h"
#include "proto/json/write.h"

enum {
    /* A watch answers early only when the job ends, so this is how often progress shows. */
    WATCH_MS = 1000,
    READ_BYTES = 64 << 10,
};

struct job_command {
    struct carpool_client *client;
    const struct arguments *arguments;
    struct carpool_reply reply; /* its row is the latest ticket */
    char progress[64];          /* as last shown */
};

static bool is_in_state(const struct job_command *job, const char *state)
{
    return text_is(description_member(job->reply.row, "state").text, state);
}

static enum carpool_status ask(struct job_command *job, struct carpool_request request)
{
    request.pipeline = job->arguments->pipeline;
    request.job = job->arguments->operands[0];
    carpool_call(job->client, &request, &job->reply);
    return job->reply.outcome.status;
}

/* ---- Submitting ---- */

static bool read_input(struct buffer *json)
{
    while (!feof(stdin) && json->size <= CARPOOL_MAX_REQUEST_BYTES) {
        require_memory(buffer_grow(json, READ_BYTES));
        json->size += fread(json->data + json->size, 1, READ_BYTES, stdin);
        if (ferror(stdin)) {
            return complain("cannot read the input: %s", strerror(errno));
        }
    }
    return json->size <= CARPOOL_MAX_REQUEST_BYTES || complain("a job's input is at most 16 MiB");
}

/* False after complaining, if it was not sent. */
static bool submit_json(struct job_command *job, struct carpool_text json)
{
    struct json_reading reading = {.shape = JSON_WRITE};
    struct buffer flat = {0};
    struct items items = {0};
    struct carpool_request request = {.kind = CARPOOL_SUBMIT_JOB};
    const bool is_ready = json_read_items(&reading, json, &flat) || complain("%s", reading.message);
    if (is_ready) {
        items_add_flat(&items, (struct carpool_item){0}, buffer_text(&flat));
        require_memory(items_finish(&items, &request));
        ask(job, request);
    }
    items_free(&items);
    buffer_free(&flat);
    return is_ready;
}

static bool submit(struct job_command *job)
{
    const char *json = job->arguments->operand_count > 1 ? job->arguments->operands[1] : "{}";
    if (strcmp(json, "-") != 0) {
        return submit_json(job, text_of(json));
    }
    struct buffer input = {0};
    const bool is_sent = read_input(&input) && submit_json(job, buffer_text(&input));
    buffer_free(&input);
    return is_sent;
}

/* ---- Watching ---- */

/* A terminal gets one line that is redrawn, and a log a line for each change. */
static void show_progress(struct job_command *job, int64_t waited_ns)
{
    char progress[sizeof job->progress] = "running";
    if (is_in_state(job, "queued")) {
        (void)snprintf(progress, sizeof progress, "queued, %" PRId64 " ahead",
                       description_member(job->reply.row, "position").integer);
    }
    if (isatty(STDERR_FILENO)) {
        (void)fprintf(stderr, "\r\033[Kcarpool: %s (%" PRId64 " s)", progress,
                      waited_ns / NS_PER_SECOND);
        (void)fflush(stderr);
    } else if (strcmp(progress, job->progress) != 0) {
        complain("%s", progress);
    }
    memcpy(job->progress, progress, sizeof progress);
}

static bool is_under_way(const struct job_command *job)
{
    return is_in_state(job, "queued") || is_in_state(job, "running");
}

/* A watch that is late is simply made again. */
static void watch(struct job_command *job)
{
    const uint32_t timeout_ms = job->arguments->client.timeout_ms;
    const int64_t started_ns = clock_now_ns();
    const int64_t end_ns = timeout_ms == 0 ? NEVER_NS : started_ns + timeout_ms * NS_PER_MS;
    for (bool goes_on = is_under_way(job); goes_on;) {
        if (is_under_way(job)) {
            show_progress(job, clock_now_ns() - started_ns);
        }
        const struct carpool_request request = {.kind = CARPOOL_WATCH_JOB, .timeout_ms = WATCH_MS};
        goes_on =
            (ask(job, request) == CARPOOL_TIMEOUT || is_under_way(job)) && clock_now_ns() < end_ns;
    }
    if (job->progress[0] != '\0' && isatty(STDERR_FILENO)) {
        (void)fputs("\r\033[K", stderr);
        (void)fflush(stderr);
    }
}

static bool is_done(const struct job_command *job)
{
    const struct carpool_text state = description_member(job->reply.row, "state").text;
    return is_in_state(job, "done") ||
           complain("the job is %s%.*s", is_under_way(job) ? "still " : "not done but ",
                    TEXT_ARGS(state));
}

/* ---- The command ---- */

static bool print_ticket(const struct job_command *job)
{
    if (job->reply.outcome.status != CARPOOL_OK) {
        return output_complain_of(NULL, &job->reply.outcome);
    }
    struct buffer out = {0};
    json_put_row(&out, job->reply.row);
    buffer_append_string(&out, "\n");
    output_write(&out, stdout);
    buffer_free(&out);
    return true;
}

static bool run(struct job_command *job)
{
    const enum carpool_kind kind = job->arguments->job_kind;
    if (kind != CARPOOL_SUBMIT_JOB) {
        ask(job, (struct carpool_request){.kind = kind == CARPOOL_WATCH_JOB ? CARPOOL_LOOK_AT_JOB
                                                                            : kind});
    } else if (!submit(job)) {
        return false;
    }
    if (kind != CARPOOL_WATCH_JOB && !job->arguments->watch) {
        return print_ticket(job);
    }
    watch(job);
    return print_ticket(job) && is_done(job);
}

enum exit_code job_run(struct carpool_client *client, const struct arguments *arguments)
{
    struct job_command job = {.client = client, .arguments = arguments};
    const bool succeeded = run(&job);
    carpool_reply_free(&job.reply);
    return succeeded ? EXIT_DONE : EXIT_FAILED;
}
