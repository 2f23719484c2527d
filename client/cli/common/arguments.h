/* The command line, checked. */
#pragma once

#include "client/carpool.h"

#define OP_IN_LIST(name, spelling, ...) " " spelling

/* Every --op, each after a space. */
#define ARGUMENTS_OPS CARPOOL_OPS(OP_IN_LIST)

enum command {
    COMMAND_GET,
    COMMAND_PUT,
    COMMAND_DESCRIBE,
    COMMAND_EVICT,
    COMMAND_DELAY,
    COMMAND_JOB,
    COMMAND_BENCH,
    COMMAND_COUNT,
};

struct arguments {
    enum command command;
    const char *pipeline; /* NULL only for describe */
    char **operands;      /* what follows the pipeline */
    size_t operand_count;
    struct carpool_options client;
    const char *token_file;
    bool help;
    bool version;
    bool json;

    bool json_keys;
    bool bypass_cache;

    const char *producer;
    bool growing;
    enum carpool_op op;
    bool return_row;
    struct carpool_value expected; /* NULL: none */

    const char *partition;

    enum carpool_kind job_kind;
    bool watch;

    bool read;
    bool write;
    bool yes;
    uint64_t keys;
    uint32_t in_flight;
    double seconds;
};

/* Reorders `argv`, and borrows from it. If false, it has said what is wrong. With `help` or
 * `version` set, the rest may be incomplete. */
[[nodiscard]] bool arguments_parse(struct arguments *arguments, int argc, char **argv);

/* What `put` is to write; NULL if that is on standard input. */
const char *arguments_json(const struct arguments *arguments);

/* Such as 250us, 5ms, 1.5s, 2m or 0. */
[[nodiscard]] bool arguments_parse_duration(const char *text, int64_t *duration_us);
