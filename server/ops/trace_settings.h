/* The config's `traces:` and the standard OTEL_* variables, as one checked struct. */
#pragma once

#include "server/base/arena.h"

struct pair {
    char *key;
    char *value;
};

struct pairs {
    struct pair *pairs;
    size_t count;
};

struct sampler {
    bool follows_parent;
    double ratio; /* from 0 to 1: the share of the other calls that are traced */
};

struct trace_settings {
    char *url;       /* NULL if tracing is off */
    char *shown_url; /* without the password and query that `url` may hold */
    bool is_loopback;
    struct pairs headers;
    const char *ca_file; /* these three may be NULL, and point into the environment */
    const char *certificate_file;
    const char *key_file;
    uint32_t timeout_ms;

    struct pairs resource;
    struct sampler sampler;

    uint32_t delay_ms;   /* the longest that a span waits for others to be exported with */
    uint32_t queue_size; /* in spans */
    uint32_t export_size;

    struct arena arena; /* holds the URLs, and the texts of the pairs */
};

/* `endpoint` may be NULL. Returns NULL or what is wrong, which the caller frees. In either case
 * `settings` needs trace_settings_free. */
[[nodiscard]] char *trace_settings_read(struct trace_settings *settings, const char *endpoint);

void trace_settings_free(struct trace_settings *settings);
