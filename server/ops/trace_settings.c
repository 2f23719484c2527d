#include "server/ops/trace_settings.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#include <unistr.h>

#include "proto/base/text.h"
#include "server/base/loopback.h"
#include "server/base/memory.h"
#include "server/log/log.h"

#define DEFAULT_ENDPOINT "http://localhost:4318"
#define TRACES_PATH "/v1/traces"

enum {
    DEFAULT_TIMEOUT_MS = 10000,
    DEFAULT_DELAY_MS = 1000,
    DEFAULT_QUEUE_SIZE = 8192,
    DEFAULT_EXPORT_SIZE = 512,
    MAX_MS = 3600 * 1000,
    MAX_SPANS = 1 << 20,
};

struct variable {
    const char *name;
    const char *value; /* NULL if it is unset or empty */
};

static struct variable variable(const char *name)
{
    const char *value = getenv(name);
    return (struct variable){name, value != NULL && value[0] != '\0' ? value : NULL};
}

static struct variable either(struct variable first, struct variable second)
{
    return first.value != NULL ? first : second;
}

/* The exporter's variables each have a form for traces alone, which wins. */
#define EXPORTER_VARIABLE(name) \
    either(variable("OTEL_EXPORTER_OTLP_TRACES_" name), variable("OTEL_EXPORTER_OTLP_" name))

static bool says(struct variable variable, const char *word)
{
    return variable.value != NULL && strcasecmp(variable.value, word) == 0;
}

/* Keeps the first error. Never shows the value, which may be a secret. */
[[gnu::format(printf, 3, 4)]] static void refuse(char **error, struct variable variable,
                                                 const char *format, ...)
{
    if (*error != NULL) {
        return;
    }
    char advice[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(advice, sizeof advice, format, arguments);
    va_end(arguments);
    *error = memory_printf("%s %s", variable.name, advice);
}

static uint32_t read_count(struct variable variable, uint32_t fallback, uint32_t least,
                           uint32_t most, char **error)
{
    if (variable.value == NULL) {
        return fallback;
    }
    char *end = NULL;
    const long long count = strtoll(variable.value, &end, 10);
    if (*end != '\0' || count < least || count > most) {
        refuse(error, variable, "must be a whole number from %u to %u", least, most);
    }
    return (uint32_t)count;
}

static const char *read_file_name(struct variable variable, char **error)
{
    if (variable.value != NULL && access(variable.value, R_OK) != 0) {
        refuse(error, variable, "must name a file that carpoold can read");
    }
    return variable.value;
}

static double read_ratio(struct variable variable, char **error)
{
    if (variable.value == NULL) {
        return 1;
    }
    char *end = NULL;
    const double ratio = strtod(variable.value, &end);
    if (*end != '\0' || !(ratio >= 0 && ratio <= 1)) {
        refuse(error, variable, "must be a number from 0 to 1, such as 0.01");
    }
    return ratio;
}

static struct sampler read_sampler(char **error)
{
    static const char prefix[] = "parentbased_";
    struct variable name = variable("OTEL_TRACES_SAMPLER");
    struct sampler sampler = {.follows_parent = true, .ratio = 1};
    if (name.value == NULL) {
        return sampler;
    }
    sampler.follows_parent = strncasecmp(name.value, prefix, strlen(prefix)) == 0;
    name.value += sampler.follows_parent ? strlen(prefix) : 0;
    if (says(name, "traceidratio")) {
        sampler.ratio = read_ratio(variable("OTEL_TRACES_SAMPLER_ARG"), error);
    } else if (says(name, "always_off")) {
        sampler.ratio = 0;
    } else if (!says(name, "always_on")) {
        refuse(error, name,
               "must be always_on, always_off or traceidratio, with or without %s in front",
               prefix);
    }
    return sampler;
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text)) {
        text++;
    }
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]); size--) {
        text[size - 1] = '\0';
    }
    return text;
}

/* Whether it is UTF-8 that cannot break out of a header's line. */
static bool is_plain_text(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (iscntrl((unsigned char)text[i])) {
            return false;
        }
    }
    return u8_check((const uint8_t *)text, size) == NULL;
}

/* Whether HTTP allows it as a header's name. Attributes' keys are held to the same, with "/". */
static bool is_key(const char *key)
{
    for (const char *at = key; *at != '\0'; at++) {
        if (!isalnum((unsigned char)*at) && strchr("!#$%&'*+-.^_`|~/", *at) == NULL) {
            return false;
        }
    }
    return key[0] != '\0';
}

/* A later value for a key replaces the earlier one. */
static void pairs_set(struct arena *arena, struct pairs *pairs, const char *key, const char *value)
{
    size_t at = 0;
    while (at < pairs->count && strcmp(pairs->pairs[at].key, key) != 0) {
        at++;
    }
    if (at == pairs->count) {
        pairs->pairs = memory_resize(pairs->pairs, ++pairs->count * sizeof *pairs->pairs);
    }
    pairs->pairs[at] =
        (struct pair){arena_string(arena, text_of(key)), arena_string(arena, text_of(value))};
}

static bool read_pair(struct arena *arena, struct pairs *pairs, char *text)
{
    const char *key = trim(strsep(&text, "="));
    if (text == NULL) {
        return key[0] == '\0';
    }
    int size = 0;
    char *value = curl_easy_unescape(NULL, trim(text), 0, &size);
    const bool valid = value != NULL && is_key(key) && is_plain_text(value, (size_t)size);
    if (valid) {
        pairs_set(arena, pairs, key, value);
    }
    curl_free(value);
    return valid;
}

static void read_pairs(struct arena *arena, struct pairs *pairs, struct variable variable,
                       char **error)
{
    char *copy = variable.value != NULL ? memory_string(variable.value) : NULL;
    for (char *rest = copy; rest != NULL;) {
        if (!read_pair(arena, pairs, strsep(&rest, ","))) {
            refuse(error, variable,
                   "must be KEY=VALUE pairs between commas, each value percent-encoded UTF-8 "
                   "without control characters");
        }
    }
    free(copy);
}

static void read_resource(struct arena *arena, struct pairs *resource, char **error)
{
    pairs_set(arena, resource, "service.name", "carpool");
    pairs_set(arena, resource, "service.version", CARPOOL_VERSION);
    read_pairs(arena, resource, variable("OTEL_RESOURCE_ATTRIBUTES"), error);
    const struct variable name = variable("OTEL_SERVICE_NAME");
    if (name.value == NULL) {
        return;
    }
    if (!is_plain_text(name.value, strlen(name.value))) {
        refuse(error, name, "must be UTF-8 without control characters");
    }
    pairs_set(arena, resource, "service.name", name.value);
}

static char *url_part(struct arena *arena, CURLU *url, CURLUPart part)
{
    char *text = NULL;
    memory_require(curl_url_get(url, part, &text, 0) == CURLUE_OK);
    char *copy = arena_string(arena, text_of(text));
    curl_free(text);
    return copy;
}

static void add_traces_path(struct arena *arena, CURLU *url)
{
    char *base = url_part(arena, url, CURLUPART_PATH);
    size_t size = strlen(base);
    while (size > 0 && base[size - 1] == '/') {
        base[--size] = '\0';
    }
    const size_t suffix = strlen(TRACES_PATH);
    const bool has_it = size >= suffix && strcmp(base + size - suffix, TRACES_PATH) == 0;
    const char *path = arena_printf(arena, "%s%s", base, has_it ? "" : TRACES_PATH).data;
    memory_require(curl_url_set(url, CURLUPART_PATH, path, 0) == CURLUE_OK);
}

static bool is_http(const char *url)
{
    return strncasecmp(url, "http://", strlen("http://")) == 0 ||
           strncasecmp(url, "https://", strlen("https://")) == 0;
}

static void read_url(struct trace_settings *settings, struct variable endpoint, bool is_base,
                     char **error)
{
    static const CURLUPart secrets[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY};
    struct arena *arena = &settings->arena;
    CURLU *url = curl_url();
    memory_require(url != NULL);
    if (is_http(endpoint.value) && curl_url_set(url, CURLUPART_URL, endpoint.value, 0) == 0) {
        if (is_base) {
            add_traces_path(arena, url);
        }
        settings->url = url_part(arena, url, CURLUPART_URL);
        settings->is_loopback = loopback_is_host(text_of(url_part(arena, url, CURLUPART_HOST)));
        for (size_t i = 0; i < COUNT_OF(secrets); i++) {
            curl_url_set(url, secrets[i], NULL, 0);
        }
        settings->shown_url = url_part(arena, url, CURLUPART_URL);
    } else {
        refuse(error, endpoint, "must be an http:// or https:// URL, such as " DEFAULT_ENDPOINT);
    }
    curl_url_cleanup(url);
}

static void check_protocol(char **error)
{
    const struct variable protocol = EXPORTER_VARIABLE("PROTOCOL");
    if (says(protocol, "http/json")) {
        log_warn("%s asks for http/json; sending http/protobuf, which collectors take on the same "
                 "port",
                 protocol.name);
    } else if (protocol.value != NULL && !says(protocol, "http/protobuf")) {
        refuse(error, protocol,
               "must be http/protobuf, with the collector's HTTP port (usually 4318) as the "
               "endpoint; or set OTEL_SDK_DISABLED=true");
    }
}

/* Leaves `settings->url` NULL if nothing asks for traces. */
static void read_environment_endpoint(struct trace_settings *settings, char **error)
{
    const struct variable exporter = variable("OTEL_TRACES_EXPORTER");
    const struct variable whole = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    struct variable endpoint = either(whole, variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    if (says(exporter, "none") || either(exporter, endpoint).value == NULL) {
        return;
    }
    if (exporter.value != NULL && !says(exporter, "otlp")) {
        refuse(error, exporter, "must be otlp or none");
    }
    check_protocol(error);
    if (endpoint.value == NULL) {
        endpoint.value = DEFAULT_ENDPOINT;
    }
    read_url(settings, endpoint, whole.value == NULL, error);
}

static void read_connection(struct trace_settings *settings, char **error)
{
    read_pairs(&settings->arena, &settings->headers, EXPORTER_VARIABLE("HEADERS"), error);
    settings->ca_file = read_file_name(EXPORTER_VARIABLE("CERTIFICATE"), error);
    settings->certificate_file = read_file_name(EXPORTER_VARIABLE("CLIENT_CERTIFICATE"), error);
    settings->key_file = read_file_name(EXPORTER_VARIABLE("CLIENT_KEY"), error);
    settings->timeout_ms =
        read_count(EXPORTER_VARIABLE("TIMEOUT"), DEFAULT_TIMEOUT_MS, 0, MAX_MS, error);
}

static void read_queue(struct trace_settings *settings, char **error)
{
    settings->delay_ms =
        read_count(variable("OTEL_BSP_SCHEDULE_DELAY"), DEFAULT_DELAY_MS, 0, MAX_MS, error);
    settings->queue_size =
        read_count(variable("OTEL_BSP_MAX_QUEUE_SIZE"), DEFAULT_QUEUE_SIZE, 1, MAX_SPANS, error);
    const uint32_t size = read_count(variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"),
                                     DEFAULT_EXPORT_SIZE, 1, MAX_SPANS, error);
    settings->export_size = size < settings->queue_size ? size : settings->queue_size;
}

char *trace_settings_read(struct trace_settings *settings, const char *endpoint)
{
    *settings = (struct trace_settings){0};
    if (says(variable("OTEL_SDK_DISABLED"), "true")) {
        return NULL;
    }
    char *error = NULL;
    if (endpoint != NULL) {
        read_url(settings, (struct variable){"`traces`", endpoint}, true, &error);
    } else {
        read_environment_endpoint(settings, &error);
    }
    if (settings->url != NULL) {
        read_connection(settings, &error);
        read_resource(&settings->arena, &settings->resource, &error);
        settings->sampler = read_sampler(&error);
        read_queue(settings, &error);
    }
    return error;
}

void trace_settings_free(struct trace_settings *settings)
{
    free(settings->headers.pairs);
    free(settings->resource.pairs);
    arena_free(&settings->arena);
}
