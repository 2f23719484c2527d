#include "server/config/key_table.h"

#include "server/config/features.h"
#include "server/config/pipelines.h"
#include "server/config/security.h"

static char *read_listen(const struct value *value)
{
    ((struct listen_config *)value->place)->line = value->node->line;
    return keys_read(value, SECTION_LISTEN);
}

#define TOP(member) .offset = offsetof(struct config, member)
#define LISTEN(member) .offset = offsetof(struct listen_config, member)
#define PIPELINE(member) .offset = offsetof(struct pipeline_config, member)
#define FIELD(member) .offset = offsetof(struct field_config, member)
#define CACHE(member) .offset = offsetof(struct cache_config, member)
#define JOBS(member) .offset = offsetof(struct jobs_config, member)
#define TLS(member) .offset = offsetof(struct tls_config, member)
#define IDENTITY(member) .offset = offsetof(struct identity_config, member)
#define WHOLE .offset = 0

#define YEAR_US (365 * DAY_US)

const struct config_key KEY_TABLE[] = {
    {"database", SECTION_TOP, value_read_database, TOP(database), .otherwise = ""},
    {"max_connections", SECTION_TOP, value_read_count, TOP(max_connections), 2, 1024,
     .otherwise = "10"},
    {"pooler", SECTION_TOP, value_read_boolean, TOP(pooler)},
    {"listen", SECTION_TOP, read_listen, TOP(listen)},
    {"tls", SECTION_TOP, security_read_tls, TOP(tls)},
    {"access", SECTION_TOP, security_read_access, WHOLE},
    {"drain_delay", SECTION_TOP, value_read_duration, TOP(drain_delay_us), 0, HOUR_US},
    {"remember_producers", SECTION_TOP, value_read_duration, TOP(remember_producers_us), SECOND_US,
     10 * YEAR_US, .otherwise = "7d"},
    {"traces", SECTION_TOP, value_read_url, TOP(traces)},
    {"pipelines", SECTION_TOP, pipelines_read, WHOLE},

    {"grpc", SECTION_LISTEN, value_read_address, LISTEN(grpc), .otherwise = "127.0.0.1:5051"},
    {"http", SECTION_LISTEN, value_read_address, LISTEN(http), .otherwise = "127.0.0.1:5080"},
    {"shm", SECTION_LISTEN, value_read_socket, LISTEN(shm)},
    {"shm_mode", SECTION_LISTEN, value_read_mode, LISTEN(shm_mode), .otherwise = "0600"},
    {"trusted_network", SECTION_LISTEN, value_read_boolean, LISTEN(trusted_network)},
    {"max_connection_age", SECTION_LISTEN, value_read_duration, LISTEN(max_connection_age_us), 0,
     7 * DAY_US, .otherwise = "5m"},

    {"table", SECTION_TABLE, value_read_setting, PIPELINE(table)},
    {"query", SECTION_QUERY, value_read_setting, PIPELINE(query)},
    {"command", SECTION_COMMAND, value_read_setting, PIPELINE(command)},
    {"plugin", SECTION_PLUGIN, value_read_setting, PIPELINE(plugin)},
    {"key", SECTION_TABLE | SECTION_OWN_SQL, value_read_names, PIPELINE(key)},
    {"version", SECTION_TABLE, value_read_setting, PIPELINE(version)},
    {"touch", SECTION_TABLE, value_read_setting, PIPELINE(touch)},
    {"created", SECTION_TABLE, value_read_setting, PIPELINE(created)},
    {"fields", SECTION_TABLE, pipeline_read_fields, WHOLE},
    {"returns", SECTION_TABLE, value_read_names, PIPELINE(returns)},
    {"read_only", SECTION_TABLE, value_read_boolean, PIPELINE(read_only)},
    {"batch_mode", SECTION_TABLE | SECTION_COMMAND, value_read_batch_mode, PIPELINE(batch_mode),
     .otherwise = "auto"},
    {"repeat_keys", SECTION_TABLE | SECTION_COMMAND, value_read_boolean, PIPELINE(repeat_keys)},
    {"params", SECTION_OWN_SQL, pipeline_read_params, WHOLE},
    {"many", SECTION_OWN_SQL, value_read_boolean, PIPELINE(many)},
    {"deduplicate", SECTION_PIPELINE, value_read_boolean, PIPELINE(settings.deduplicate),
     .otherwise = "true"},
    {"cache", SECTION_TABLE | SECTION_QUERY | SECTION_PLUGIN, features_read_cache, WHOLE},
    {"jobs", SECTION_OWN_SQL | SECTION_PLUGIN, features_read_jobs, WHOLE},

    {"batch_size", SECTION_PIPELINE, value_read_count, PIPELINE(settings.batch_size), 1,
     CARPOOL_MAX_ITEMS, .otherwise = "1024"},
    {"max_concurrency", SECTION_PIPELINE, value_read_count, PIPELINE(settings.max_concurrency), 1,
     1024, .otherwise = "2"},
    {"capacity", SECTION_PIPELINE, value_read_count, PIPELINE(settings.capacity), 1, 100000000,
     .otherwise = "65536"},
    {"when_full", SECTION_PIPELINE, value_read_when_full, PIPELINE(settings.when_full),
     .otherwise = "wait"},
    {"timeout", SECTION_PIPELINE, value_read_duration, PIPELINE(settings.timeout_us), 1000,
     MAX_DURATION_US, .otherwise = "30s"},
    {"partition_by", SECTION_PIPELINE, value_read_names, PIPELINE(settings.partition_by)},
    {"partitions", SECTION_PIPELINE, value_read_count, PIPELINE(settings.partitions), 1, 1000000},
    {"max_delay", SECTION_TABLE | SECTION_COMMAND, value_read_duration,
     PIPELINE(settings.max_delay_us), 0, MAX_DURATION_US},
    {"partition_delays", SECTION_TABLE | SECTION_COMMAND, pipeline_read_delays, WHOLE},

    {"column", SECTION_FIELD, value_read_text, FIELD(column)},
    {"min", SECTION_FIELD, value_read_decimal, FIELD(min)},
    {"max", SECTION_FIELD, value_read_decimal, FIELD(max)},

    {"ttl", SECTION_CACHE, value_read_duration, CACHE(ttl_us), 1000, YEAR_US, .otherwise = "30m"},
    {"max_size", SECTION_CACHE, value_read_size, CACHE(max_size_bytes), 64 << 10, INT64_C(1) << 40,
     .otherwise = "64MiB"},
    {"invalidate", SECTION_CACHE, value_read_invalidation, CACHE(invalidate), .otherwise = "wal"},
    {"redis", SECTION_CACHE, value_read_setting, CACHE(redis)},
    {"tables", SECTION_CACHE, value_read_names, CACHE(tables)},

    {"max_running", SECTION_JOBS, value_read_count, JOBS(max_running), 1, 1024, .otherwise = "1"},
    {"capacity", SECTION_JOBS, value_read_count, JOBS(capacity), 1, 100000000,
     .otherwise = "100000"},
    {"max_attempts", SECTION_JOBS, value_read_count, JOBS(max_attempts), 1, 100, .otherwise = "3"},
    {"time_limit", SECTION_JOBS, value_read_duration, JOBS(time_limit_us), 1000, MAX_DURATION_US,
     .otherwise = "10m"},
    {"abandon_after", SECTION_JOBS, value_read_duration, JOBS(abandon_after_us), 0, YEAR_US},
    {"lease", SECTION_JOBS, value_read_duration, JOBS(lease_us), SECOND_US, HOUR_US,
     .otherwise = "10s"},
    {"keep_for", SECTION_JOBS, value_read_duration, JOBS(keep_for_us), 1000, YEAR_US,
     .otherwise = "1h"},

    {"cert", SECTION_TLS, value_read_path, TLS(cert)},
    {"key", SECTION_TLS, value_read_path, TLS(key)},
    {"client_ca", SECTION_TLS, value_read_path, TLS(client_ca)},

    {"name", SECTION_IDENTITY, value_read_text, IDENTITY(name)},
    {"token_file", SECTION_IDENTITY, value_read_path, IDENTITY(token_file)},
    {"read", SECTION_IDENTITY, security_read_rights, IDENTITY(read)},
    {"write", SECTION_IDENTITY, security_read_rights, IDENTITY(write)},
    {0},
};
