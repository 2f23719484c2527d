/* The config file and the flags as one checked struct. What only the database can check, such as
 * a column's existence, the backend checks, and it cites the lines kept here. */
#pragma once

#include "server/base/arena.h"
#include "server/core/schema/settings.h"

/* In every struct here a line counts from 1, and is 0 for what did not come from the file. */

struct field_config {
    char *name;
    char *column; /* never NULL: the name, unless another is given */
    char *min;    /* a plain decimal number, or NULL */
    char *max;
    int line;
};

struct param_config {
    char *name;
    char *type; /* an SQL type, as written */
    int line;
};

/* A single text with its line; `text` is NULL if it was not given. */
struct setting {
    char *text;
    int line;
};

enum invalidation {
    INVALIDATE_WAL,
    INVALIDATE_TTL,
};

enum batch_mode {
    BATCH_MODE_AUTO, /* the catalog decides */
    BATCH_MODE_MERGED,
    BATCH_MODE_STEPWISE,
};

struct cache_config {
    bool is_on;
    int line;
    int64_t ttl_us;
    int64_t max_size_bytes;
    enum invalidation invalidate;
    struct setting redis; /* a URL, which may hold a password */
    struct names tables;  /* those that a query depends on, as in SQL */
};

struct jobs_config {
    bool is_on;
    int line;
    uint32_t max_running; /* over all replicas */
    uint32_t capacity;    /* of queued jobs */
    uint32_t max_attempts;
    int64_t time_limit_us;
    int64_t abandon_after_us; /* 0: never */
    int64_t keep_for_us;
    int64_t lease_us; /* how long a replica may be silent before another takes up its jobs */
};

struct pipeline_config {
    struct pipeline_settings settings;
    struct cache_config cache;
    struct jobs_config jobs;
    int line;

    /* Exactly one of these four is given. */
    struct setting table; /* as in SQL: maybe with a schema, maybe quoted */
    struct setting query;
    struct setting command;
    struct setting plugin; /* a path, or a bare name to look for among the installed plug-ins */

    struct names key; /* none: the primary key, all of a query's params, or a command's `none` */
    int key_line;
    int partition_by_line;

    /* Tables only. */
    struct setting version; /* a field */
    struct setting touch;   /* a column */
    struct setting created; /* a column */
    struct field_config *fields;
    size_t field_count;   /* 0: every column */
    struct names returns; /* none: every field */
    bool returns_bare;    /* written as one name and not as a list */
    int returns_line;
    bool read_only;

    /* Tables and commands only. */
    enum batch_mode batch_mode;
    bool has_max_concurrency;
    bool repeat_keys;
    bool has_repeat_keys;

    /* Queries and commands only. */
    struct param_config *params;
    size_t param_count;
    bool many;
};

/* NULL closes a door. */
struct listen_config {
    char *grpc; /* HOST:PORT */
    char *http; /* HOST:PORT */
    char *shm;  /* a socket's path */
    uint32_t shm_mode;
    bool trusted_network;
    int64_t max_connection_age_us; /* 0: never */
    int line;
};

/* An entry of `access`. */
struct identity_config {
    char *name;
    char *token_file;
    struct names read; /* pipelines, or "*" */
    struct names write;
    int line;
};

/* Paths of PEM files; `cert` is NULL without TLS, and `client_ca` without mutual TLS. */
struct tls_config {
    char *cert;
    char *key;
    char *client_ca;
    int line;
};

struct config {
    char *path;     /* for messages; NULL without a file */
    char *database; /* a libpq string; "" leaves everything to the PG* variables */
    uint32_t max_connections;
    bool pooler;
    int64_t remember_producers_us;
    int64_t drain_delay_us;
    struct listen_config listen;
    struct tls_config tls;
    struct identity_config *identities;
    size_t identity_count; /* 0: every caller may do everything */
    char *traces;          /* an OTLP/HTTP endpoint, or NULL */
    struct pipeline_config *pipelines;
    size_t pipeline_count;
    struct arena arena; /* holds all that the above point to, but for the array of pipelines */
};

/* The two parts of a HOST:PORT that the config has taken. The host keeps its brackets. */
struct carpool_text config_host_of(const char *address);
uint16_t config_port_of(const char *address);

/* "FILE:LINE: MESSAGE", or the message alone for line 0. The caller frees it. */
[[nodiscard, gnu::format(printf, 3, 4)]] char *config_message(const struct config *config, int line,
                                                              const char *format, ...);
