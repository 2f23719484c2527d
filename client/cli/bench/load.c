#include "client/cli/bench/load.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/base/clock.h"
#include "proto/base/text.h"

/* One of the calls kept in flight. */
struct load_call {
    struct load_loop *load;
    struct load_call *next_free;
    int64_t started_ns; /* 0 once its latency is counted */
    uint32_t item_count;
    bool is_read;
};

struct load_loop {
    struct carpool_client *client;
    const struct load_plan *plan;
    struct load_report *report;
    struct load_call *free; /* those just answered come first */
};

static void count(const struct load_call *call, const struct carpool_outcome *outcome,
                  uint64_t operations, bool may_miss)
{
    struct load_report *report = call->load->report;
    report->operations += operations;
    report->by_status[outcome->status] += operations;
    if (outcome->status == CARPOOL_OK || (may_miss && outcome->status == CARPOOL_NOT_FOUND) ||
        carpool_status_succeeded(outcome->status)) {
        return;
    }
    if (report->errors == 0) {
        const struct carpool_text why = outcome->message.size > 0
                                            ? outcome->message
                                            : text_of(carpool_status_meaning(outcome->status));
        (void)snprintf(report->first_error, sizeof report->first_error, "%s: %.*s",
                       carpool_status_name(outcome->status), TEXT_ARGS(why));
    }
    report->errors += operations;
}

static void release(struct load_call *call)
{
    call->next_free = call->load->free;
    call->load->free = call;
}

static void take_answer(void *context, const struct carpool_answer *answer)
{
    struct load_call *call = context;
    if (answer->outcome.status != CARPOOL_OK) {
        count(call, &answer->outcome, call->item_count, false);
    }
    struct carpool_results results = answer->results;
    struct carpool_result result;
    while (results.size > 0 && carpool_results_next(&results, &result)) {
        count(call, &result.outcome, 1, call->is_read);
    }
    release(call);
}

/* False if the plan has no more requests. */
static bool submit_calls(struct load_loop *load, int64_t now_ns)
{
    while (load->free != NULL) {
        struct load_call *call = load->free;
        const struct carpool_request *request = load->plan->next(load->plan->context);
        if (request == NULL) {
            return false;
        }
        call->item_count = (uint32_t)request->item_count;
        call->is_read = request->kind == CARPOOL_QUERY;
        const enum carpool_status status = carpool_submit(load->client, request, take_answer, call);
        if (status != CARPOOL_OK) {
            /* A full client only means that fewer fit in flight than were asked for. */
            if (status != CARPOOL_OVERLOADED || carpool_pending(load->client) == 0) {
                count(call, &(struct carpool_outcome){.status = status}, call->item_count, false);
            }
            break;
        }
        call->started_ns = now_ns;
        load->free = call->next_free;
    }
    return true;
}

static void record_latencies(struct load_loop *load, int64_t now_ns)
{
    for (struct load_call *call = load->free; call && call->started_ns != 0;
         call = call->next_free) {
        histogram_add(&load->report->latency_ns, (uint64_t)(now_ns - call->started_ns));
        call->started_ns = 0;
    }
}

/* The clock is read once a poll. That is exact for a lone call, and for a crowd it can only
 * overstate: a call is timed from before its submit until after the poll that answers it. */
static void keep_in_flight(struct load_loop *load)
{
    const int64_t start_ns = clock_now_ns();
    const int64_t end_ns = start_ns + (int64_t)(load->plan->seconds * (double)NS_PER_SECOND);
    int64_t now_ns = start_ns;
    for (bool has_more = true; has_more || carpool_pending(load->client) > 0;) {
        has_more = has_more && now_ns < end_ns && submit_calls(load, now_ns);
        carpool_poll(load->client, -1);
        now_ns = clock_now_ns();
        record_latencies(load, now_ns);
    }
    load->report->seconds = (double)(now_ns - start_ns) / (double)NS_PER_SECOND;
}

bool load_run(struct carpool_client *client, const struct load_plan *plan,
              struct load_report *report)
{
    struct load_call *calls = calloc(plan->in_flight, sizeof *calls);
    if (calls == NULL) {
        return false;
    }
    memset(report, 0, sizeof *report);
    struct load_loop load = {.client = client, .plan = plan, .report = report};
    for (uint32_t i = 0; i < plan->in_flight; i++) {
        calls[i].load = &load;
        release(&calls[i]);
    }
    keep_in_flight(&load);
    free(calls);
    return true;
}

static double rate_of(const struct load_report *report)
{
    const double done = (double)(report->operations - report->errors);
    return report->seconds > 0 ? done / report->seconds : 0;
}

static double latency_us(const struct load_report *report, double share)
{
    return histogram_quantile(&report->latency_ns, share) / 1000;
}

static void print_statuses(const struct load_report *report, const char *quote, FILE *out)
{
    const char *separator = "";
    for (enum carpool_status status = 0; status < CARPOOL_STATUS_COUNT; status++) {
        if (report->by_status[status] > 0) {
            (void)fprintf(out, "%s%s%s%s: %" PRIu64, separator, quote, carpool_status_name(status),
                          quote, report->by_status[status]);
            separator = ", ";
        }
    }
}

void load_print_json(const struct load_report *report, FILE *out)
{
    (void)fprintf(out,
                  "{\"ops_per_second\": %.1f, \"p50_us\": %.3f, \"p99_us\": %.3f, "
                  "\"p999_us\": %.3f, \"errors\": %" PRIu64 ", \"operations\": %" PRIu64
                  ", \"seconds\": %.6f, \"statuses\": {",
                  rate_of(report), latency_us(report, 0.5), latency_us(report, 0.99),
                  latency_us(report, 0.999), report->errors, report->operations, report->seconds);
    print_statuses(report, "\"", out);
    (void)fputs("}}\n", out);
}

void load_print_text(const struct load_report *report, FILE *out)
{
    (void)fprintf(out,
                  "rate      %.0f operations a second (%" PRIu64 " in %.2f s)\n"
                  "latency   p50 %.1f us, p99 %.1f us, p99.9 %.1f us\n"
                  "errors    %" PRIu64 "\n"
                  "statuses  ",
                  rate_of(report), report->operations, report->seconds, latency_us(report, 0.5),
                  latency_us(report, 0.99), latency_us(report, 0.999), report->errors);
    print_statuses(report, "", out);
    (void)fputc('\n', out);
}

/* A 64-bit linear congruential step with Knuth's constants. Its high bits are the good ones, and
 * scaling by multiplication uses just those. */
uint64_t load_draw(uint64_t *state, uint64_t count)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return 1 + (uint64_t)(((unsigned __int128)*state * count) >> 64);
}
