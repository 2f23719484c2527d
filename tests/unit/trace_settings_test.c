#include <stdlib.h>

#include "proto/base/text.h"
#include "server/ops/trace_settings.h"
#include "server/ops/traceparent.h"
#include "tests/unit/suite.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define PARENT "b7ad6b7169203331"
#define ENDPOINT "OTEL_EXPORTER_OTLP_ENDPOINT="
#define TRACES_ENDPOINT "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="

enum {
    MAX_VARIABLES = 4,
};

static const struct {
    const char *header;
    bool valid;
    bool sampled;
} headers[] = {
    {"00-" TRACE "-" PARENT "-01", true, true},
    {"00-" TRACE "-" PARENT "-00", true, false},
    {"00-" TRACE "-" PARENT "-0b", true, true},
    {"00-" TRACE "-" PARENT "-fa", true, false},
    {"01-" TRACE "-" PARENT "-01-more", true, true},
    {.header = ""},
    {.header = "00-" TRACE "-" PARENT "-0"},
    {.header = "00-" TRACE "-" PARENT "-01-more"},
    {.header = "01-" TRACE "-" PARENT "-01more"},
    {.header = "ff-" TRACE "-" PARENT "-01"},
    {.header = "00-0AF7651916CD43DD8448EB211C80319C-" PARENT "-01"},
    {.header = "00-00000000000000000000000000000000-" PARENT "-01"},
    {.header = "00-" TRACE "-0000000000000000-01"},
};

START_TEST(a_traceparent_is_judged_as_the_w3c_says)
{
    const struct carpool_text header = text_of(headers[_i].header);
    ck_assert_int_eq(traceparent_is_valid(header), headers[_i].valid);
    if (headers[_i].valid) {
        ck_assert_int_eq(traceparent_is_sampled(header), headers[_i].sampled);
        ck_assert_uint_eq(traceparent_randomness(header), 0x8448eb211c80319cU);
        const struct span_context context = traceparent_context(header);
        ck_assert_mem_eq(context.trace_id, "\x0a\xf7\x65\x19\x16\xcd\x43\xdd\x84\x48", 10);
        ck_assert_mem_eq(context.span_id, "\xb7\xad\x6b\x71\x69\x20\x33\x31", SPAN_ID_BYTES);
    }
}

START_TEST(one_wrong_character_anywhere_spoils_a_traceparent)
{
    char header[] = "00-" TRACE "-" PARENT "-01";
    for (size_t at = 0; at < strlen(header); at++) {
        const char right = header[at];
        for (const char *wrong = "/:`gA \xe1"; *wrong != '\0'; wrong++) {
            header[at] = *wrong;
            ck_assert_msg(!traceparent_is_valid(text_of(header)), "%s", header);
        }
        header[at] = right;
    }
}

static struct trace_settings settings;
static char *error;

static void read_settings(const char *endpoint, char *const variables[MAX_VARIABLES])
{
    clearenv();
    for (size_t i = 0; i < MAX_VARIABLES && variables[i] != NULL; i++) {
        putenv(variables[i]);
    }
    error = trace_settings_read(&settings, endpoint);
}

static void free_settings(void)
{
    trace_settings_free(&settings);
    free(error);
}

static const struct {
    const char *configured;
    char *variables[MAX_VARIABLES];
    const char *url;
} endpoints[] = {
    {NULL, {NULL}, NULL},
    {NULL, {ENDPOINT, "OTEL_TRACES_SAMPLER=unused"}, NULL},
    {"http://a:1", {NULL}, "http://a:1/v1/traces"},
    {"https://a/otlp/", {NULL}, "https://a/otlp/v1/traces"},
    {"http://a/v1/traces", {NULL}, "http://a/v1/traces"},
    {"http://a", {ENDPOINT "http://b", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"}, "http://a/v1/traces"},
    {"http://a", {"OTEL_SDK_DISABLED=TRUE"}, NULL},
    {NULL, {ENDPOINT "http://b/?k=v"}, "http://b/v1/traces?k=v"},
    {NULL, {ENDPOINT "http://b", TRACES_ENDPOINT "http://c/as-is"}, "http://c/as-is"},
    {NULL, {ENDPOINT "http://b", "OTEL_TRACES_EXPORTER=none"}, NULL},
    {NULL, {ENDPOINT "http://b", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json"}, "http://b/v1/traces"},
    {NULL, {"OTEL_TRACES_EXPORTER=otlp"}, "http://localhost:4318/v1/traces"},
};

START_TEST(the_endpoint_follows_the_standard_order)
{
    read_settings(endpoints[_i].configured, endpoints[_i].variables);
    ck_assert_pstr_eq(error, NULL);
    ck_assert_pstr_eq(settings.url, endpoints[_i].url);
}

START_TEST(the_url_for_the_log_holds_no_secret)
{
    read_settings("https://me:secret@a:9/?token=secret", (char *[MAX_VARIABLES]){NULL});
    ck_assert_str_eq(settings.shown_url, "https://a:9/v1/traces");
}

static const struct {
    char *variables[MAX_VARIABLES];
    struct sampler sampler;
} samplers[] = {
    {{NULL}, {true, 1}},
    {{"OTEL_TRACES_SAMPLER=always_on", "OTEL_TRACES_SAMPLER_ARG=0.5"}, {false, 1}},
    {{"OTEL_TRACES_SAMPLER=always_off"}, {false, 0}},
    {{"OTEL_TRACES_SAMPLER=parentbased_always_off"}, {true, 0}},
    {{"OTEL_TRACES_SAMPLER=traceidratio"}, {false, 1}},
    {{"OTEL_TRACES_SAMPLER=ParentBased_TraceIdRatio", "OTEL_TRACES_SAMPLER_ARG=.25"}, {true, 0.25}},
};

START_TEST(the_sampler_is_read)
{
    read_settings("http://a", samplers[_i].variables);
    ck_assert_pstr_eq(error, NULL);
    ck_assert_int_eq(settings.sampler.follows_parent, samplers[_i].sampler.follows_parent);
    ck_assert_double_eq(settings.sampler.ratio, samplers[_i].sampler.ratio);
}

START_TEST(pairs_are_trimmed_and_decoded)
{
    read_settings("http://a", (char *[MAX_VARIABLES]){
                                  "OTEL_EXPORTER_OTLP_HEADERS=loses=1",
                                  "OTEL_EXPORTER_OTLP_TRACES_HEADERS= a = Basic%20x== ,b=1%2C2,",
                                  "OTEL_RESOURCE_ATTRIBUTES=service.name=loses,zone=b",
                                  "OTEL_SERVICE_NAME=wins",
                              });
    ck_assert_pstr_eq(error, NULL);
    ck_assert_uint_eq(settings.headers.count, 2);
    ck_assert_str_eq(settings.headers.pairs[0].key, "a");
    ck_assert_str_eq(settings.headers.pairs[0].value, "Basic x==");
    ck_assert_str_eq(settings.headers.pairs[1].value, "1,2");
    ck_assert_uint_eq(settings.resource.count, 3);
    ck_assert_str_eq(settings.resource.pairs[0].value, "wins");
}

static char *const mistakes[] = {
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=secret:4318",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=file:///secret",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://a:secret",
    "OTEL_TRACES_EXPORTER=zipkin",
    "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
    "OTEL_EXPORTER_OTLP_HEADERS=secret",
    "OTEL_EXPORTER_OTLP_HEADERS=a=secret%0d%0aForged: 1",
    "OTEL_EXPORTER_OTLP_HEADERS=a=secret%00",
    "OTEL_EXPORTER_OTLP_HEADERS=a: b=secret",
    "OTEL_EXPORTER_OTLP_TIMEOUT=10s",
    "OTEL_EXPORTER_OTLP_CERTIFICATE=/no/such/file",
    "OTEL_RESOURCE_ATTRIBUTES=a=%ff",
    "OTEL_SERVICE_NAME=\xff",
    "OTEL_TRACES_SAMPLER=xray",
    "OTEL_TRACES_SAMPLER_ARG=1%",
    "OTEL_TRACES_SAMPLER_ARG=1.5",
    "OTEL_TRACES_SAMPLER_ARG=nan",
    "OTEL_BSP_MAX_QUEUE_SIZE=0",
    "OTEL_BSP_SCHEDULE_DELAY=-1",
};

START_TEST(a_mistake_names_its_variable_and_not_its_value)
{
    read_settings(NULL, (char *[MAX_VARIABLES]){ENDPOINT "http://a",
                                                "OTEL_TRACES_SAMPLER=traceidratio", mistakes[_i]});
    ck_assert_ptr_nonnull(error);
    ck_assert_uint_eq(strcspn(error, " "), strcspn(mistakes[_i], "="));
    ck_assert_mem_eq(error, mistakes[_i], strcspn(mistakes[_i], "="));
    ck_assert_ptr_null(strstr(error, "secret"));
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("trace_settings");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, NULL, free_settings);
    tcase_add_loop_test(cases, a_traceparent_is_judged_as_the_w3c_says, 0, COUNT_OF(headers));
    tcase_add_test(cases, one_wrong_character_anywhere_spoils_a_traceparent);
    tcase_add_loop_test(cases, the_endpoint_follows_the_standard_order, 0, COUNT_OF(endpoints));
    tcase_add_test(cases, the_url_for_the_log_holds_no_secret);
    tcase_add_loop_test(cases, the_sampler_is_read, 0, COUNT_OF(samplers));
    tcase_add_test(cases, pairs_are_trimmed_and_decoded);
    tcase_add_loop_test(cases, a_mistake_names_its_variable_and_not_its_value, 0,
                        COUNT_OF(mistakes));
    Suite *suite = suite_create("trace_settings");
    suite_add_tcase(suite, cases);
    return suite;
}
