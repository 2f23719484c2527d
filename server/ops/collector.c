#include "server/ops/collector.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/log/worker.h"

struct collector {
    const struct trace_settings *settings;
    CURL *curl;
    struct curl_slist *headers;
    _Atomic int64_t deadline_ms;
    char error[CURL_ERROR_SIZE];
};

// NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the signature
static size_t discard_body([[maybe_unused]] char *data, size_t size, size_t count,
                           [[maybe_unused]] void *context)
{
    return size * count;
}

/* libcurl calls this at least once a second during a post. */
static int is_past_deadline(void *context, [[maybe_unused]] curl_off_t to_receive,
                            [[maybe_unused]] curl_off_t received,
                            [[maybe_unused]] curl_off_t to_send, [[maybe_unused]] curl_off_t sent)
{
    const struct collector *collector = context;
    return clock_now_ms() >= collector->deadline_ms;
}

static void add_header(struct collector *collector, const char *name, const char *value)
{
    char *line = memory_printf("%s: %s", name, value);
    collector->headers = curl_slist_append(collector->headers, line);
    memory_require(collector->headers != NULL);
    free(line);
}

static void set_headers(struct collector *collector)
{
    const struct pairs *given = &collector->settings->headers;
    add_header(collector, "Content-Type", "application/x-protobuf");
    for (size_t i = 0; i < given->count; i++) {
        add_header(collector, given->pairs[i].key, given->pairs[i].value);
    }
    curl_easy_setopt(collector->curl, CURLOPT_HTTPHEADER, collector->headers);
    curl_easy_setopt(collector->curl, CURLOPT_USERAGENT, "carpool/" CARPOOL_VERSION);
}

static void set_address(CURL *curl, const struct trace_settings *settings)
{
    curl_easy_setopt(curl, CURLOPT_URL, settings->url);
    /* A proxy would look for the collector on its own machine. */
    if (settings->is_loopback) {
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    }
    curl_easy_setopt(curl, CURLOPT_SSLCERT, settings->certificate_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, settings->key_file);
    if (settings->ca_file != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
    }
}

static void set_hooks(struct collector *collector)
{
    CURL *curl = collector->curl;
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    /* Without this, a timeout still waits for a name lookup that hangs. */
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, collector->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, collector);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

struct collector *collector_new(const struct trace_settings *settings)
{
    memory_require(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    struct collector *collector = memory_new(1, sizeof *collector);
    collector->settings = settings;
    collector->deadline_ms = WORKER_NEVER;
    collector->curl = curl_easy_init();
    memory_require(collector->curl != NULL);
    set_address(collector->curl, settings);
    set_headers(collector);
    set_hooks(collector);
    return collector;
}

void collector_free(struct collector *collector)
{
    curl_easy_cleanup(collector->curl);
    curl_slist_free_all(collector->headers);
    free(collector);
    curl_global_cleanup();
}

/* To libcurl, as to the variable, 0 means no limit. */
static long timeout_ms(const struct collector *collector)
{
    const long given_ms = collector->settings->timeout_ms;
    const int64_t deadline_ms = collector->deadline_ms;
    if (deadline_ms == WORKER_NEVER) {
        return given_ms;
    }
    const long left_ms = deadline_ms - clock_now_ms();
    return left_ms > 0 ? left_ms : 1;
}

static enum delivery judge_answer(struct collector *collector)
{
    long status = 0;
    curl_easy_getinfo(collector->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2) {
        return DELIVERY_DONE;
    }
    (void)snprintf(collector->error, sizeof collector->error, "it answered HTTP %ld", status);
    const bool busy = status == 429 || (status >= 502 && status <= 504);
    return busy ? DELIVERY_RETRYABLE : DELIVERY_REFUSED;
}

enum delivery collector_post(struct collector *collector, struct carpool_text request)
{
    CURL *curl = collector->curl;
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.data);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request.size);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms(collector));
    const CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        (void)snprintf(collector->error, sizeof collector->error, "no answer before shutdown");
    }
    return code == CURLE_OK ? judge_answer(collector) : DELIVERY_RETRYABLE;
}

const char *collector_error(const struct collector *collector)
{
    return collector->error;
}

void collector_set_deadline(struct collector *collector, int64_t deadline_ms)
{
    collector->deadline_ms = deadline_ms;
}
