#include "client/cli/common/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/common/output.h"
#include "proto/base/flags.h"
#include "proto/base/measure.h"
#include "proto/base/text.h"

#define MAX_KEYS INT64_C(0xffffffffffff) /* what the last group of a uuid holds */

enum {
    MAX_IN_FLIGHT = 1000000,
    MAX_SECONDS = 1000000,
    MAX_PRODUCER_BYTES = 160, /* `put` adds a digest */
};

static const struct {
    const char *name;
    size_t min_words; /* after the command's name */
    size_t max_words;
    const char *usage;
} commands[] = {
    [COMMAND_GET] = {"get", 2, SIZE_MAX, "PIPELINE KEY... [--json-keys] [--bypass-cache]"},
    [COMMAND_PUT] = {"put", 1, 2,
                     "PIPELINE [--op OP] [--expect VERSION] [--return] [--producer NAME] [JSON]"},
    [COMMAND_DESCRIBE] = {"describe", 0, 1, "[PIPELINE] [--json]"},
    [COMMAND_EVICT] = {"evict", 1, SIZE_MAX, "PIPELINE [KEY...] [--json-keys]"},
    [COMMAND_DELAY] = {"delay", 2, 2, "PIPELINE DURATION [--partition VALUE]"},
    [COMMAND_JOB] = {"job", 3, 4, "submit|look|watch|cancel PIPELINE ID [JSON]"},
    [COMMAND_BENCH] = {"bench", 1, 1, "PIPELINE --read|--write [OPTION...]"},
};

enum {
    FOR_GET = 1 << COMMAND_GET,
    FOR_PUT = 1 << COMMAND_PUT,
    FOR_DESCRIBE = 1 << COMMAND_DESCRIBE,
    FOR_EVICT = 1 << COMMAND_EVICT,
    FOR_DELAY = 1 << COMMAND_DELAY,
    FOR_JOB = 1 << COMMAND_JOB,
    FOR_BENCH = 1 << COMMAND_BENCH,
    FOR_ALL = (1 << COMMAND_COUNT) - 1,
};

static bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *integer)
{
    char *end = NULL;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && *integer >= min && *integer <= max;
}

bool arguments_parse_duration(const char *text, int64_t *duration_us)
{
    const double amount = measure_read(&MEASURE_DURATION, text);
    const bool is_duration = amount >= 0 && amount < (double)INT64_MAX;
    *duration_us = is_duration ? llround(amount) : 0;
    return is_duration;
}

/* Each stores an option's value in the member at `place`. */

static bool set_text(void *place, const char *text)
{
    *(const char **)place = text;
    return true;
}

static bool set_address(void *place, const char *text)
{
    return text[0] != '\0' && set_text(place, text);
}

static bool set_producer(void *place, const char *text)
{
    return strlen(text) <= MAX_PRODUCER_BYTES && set_address(place, text);
}

static bool set_timeout(void *place, const char *text)
{
    int64_t timeout_us = 0;
    const bool is_valid = arguments_parse_duration(text, &timeout_us) && timeout_us >= 1000;
    *(uint32_t *)place = (uint32_t)(timeout_us / 1000);
    return is_valid && timeout_us / 1000 <= UINT32_MAX;
}

static bool set_op(void *place, const char *text)
{
    return carpool_op_parse(text_of(text), place);
}

static bool set_expected(void *place, const char *text)
{
    struct carpool_value *expected = place;
    expected->type = CARPOOL_INTEGER;
    return parse_integer(text, INT64_MIN, INT64_MAX, &expected->integer);
}

static bool set_keys(void *place, const char *text)
{
    return parse_integer(text, 1, MAX_KEYS, place);
}

static bool set_in_flight(void *place, const char *text)
{
    int64_t count = 0;
    const bool is_valid = parse_integer(text, 1, MAX_IN_FLIGHT, &count);
    *(uint32_t *)place = (uint32_t)count;
    return is_valid;
}

static bool set_seconds(void *place, const char *text)
{
    char *end = NULL;
    const double seconds = strtod(text, &end);
    *(double *)place = seconds;
    return *end == '\0' && seconds > 0 && seconds <= MAX_SECONDS;
}

#define AT(member) offsetof(struct arguments, member)

static const struct flag options[] = {
    {"--help", FOR_ALL, AT(help), NULL, NULL},
    {"-h", FOR_ALL, AT(help), NULL, NULL},
    {"--version", FOR_ALL, AT(version), NULL, NULL},
    {"--grpc", FOR_ALL, AT(client.grpc), set_address, "HOST:PORT"},
    {"--shm", FOR_ALL, AT(client.shm), set_address, "the path of carpoold's socket"},
    {"--timeout", FOR_ALL, AT(client.timeout_ms), set_timeout, "a duration, such as 500ms or 2s"},
    {"--token-file", FOR_ALL, AT(token_file), set_address, "the path of a file with the token"},
    {"--tls", FOR_ALL, AT(client.tls), NULL, NULL},
    {"--ca-file", FOR_ALL, AT(client.ca_file), set_address, "the path of a PEM file"},
    {"--cert-file", FOR_ALL, AT(client.cert_file), set_address, "the path of a PEM file"},
    {"--key-file", FOR_ALL, AT(client.key_file), set_address, "the path of a PEM file"},
    {"--server-name", FOR_ALL, AT(client.server_name), set_address, "a host name"},
    {"--bypass-cache", FOR_GET, AT(bypass_cache), NULL, NULL},
    {"--json-keys", FOR_GET | FOR_EVICT, AT(json_keys), NULL, NULL},
    {"--producer", FOR_PUT | FOR_BENCH, AT(producer), set_producer, "a name of 1 to 160 bytes"},
    {"--growing", FOR_PUT, AT(growing), NULL, NULL},
    {"--watch", FOR_JOB, AT(watch), NULL, NULL},
    {"--json", FOR_DESCRIBE | FOR_BENCH, AT(json), NULL, NULL},
    {"--op", FOR_PUT | FOR_BENCH, AT(op), set_op, "one of:" ARGUMENTS_OPS},
    {"--expect", FOR_PUT, AT(expected), set_expected, "a whole number, the stored version"},
    {"--return", FOR_PUT, AT(return_row), NULL, NULL},
    {"--partition", FOR_DELAY, AT(partition), set_text, "a partition's value"},
    {"--read", FOR_BENCH, AT(read), NULL, NULL},
    {"--write", FOR_BENCH, AT(write), NULL, NULL},
    {"--yes", FOR_BENCH, AT(yes), NULL, NULL},
    {"--keys", FOR_BENCH, AT(keys), set_keys, "a whole number from 1 to 2^48-1"},
    {"--in-flight", FOR_BENCH, AT(in_flight), set_in_flight, "a whole number from 1 to 1000000"},
    {"--seconds", FOR_BENCH, AT(seconds), set_seconds, "a number above 0, up to 1000000"},
    {0},
};

/* Only a dash and then a letter or a dash makes an option, so -5 is a key. */
static bool is_option(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

static bool take_option(struct arguments *arguments, const char *const **rest, bool *is_given)
{
    if (text_is((struct carpool_text){**rest, strcspn(**rest, "=")}, "--token")) {
        return complain("other users can read a command line: use --token-file or CARPOOL_TOKEN");
    }
    char mistake[FLAG_MISTAKE_BYTES];
    const struct flag *option = flags_take(options, rest, arguments, mistake);
    if (option == NULL) {
        return complain("%s", mistake);
    }
    is_given[option - options] = true;
    return true;
}

/* Gathers the other words at the front of `words`, which end with NULL. */
static bool take_options(struct arguments *arguments, char **words, size_t *word_count,
                         bool *is_given)
{
    bool may_have_options = true;
    for (const char *const *rest = (const char *const *)words; *rest != NULL;) {
        if (!may_have_options || !is_option(*rest)) {
            words[(*word_count)++] = (char *)*rest++;
        } else if (strcmp(*rest, "--") == 0) {
            may_have_options = false;
            rest++;
        } else if (!take_option(arguments, &rest, is_given)) {
            return false;
        }
    }
    return true;
}

static bool take_job_verb(struct arguments *arguments, const char *verb, bool has_input)
{
    static const char *const verbs[CARPOOL_KIND_COUNT] = {
        [CARPOOL_SUBMIT_JOB] = "submit",
        [CARPOOL_LOOK_AT_JOB] = "look",
        [CARPOOL_WATCH_JOB] = "watch",
        [CARPOOL_CANCEL_JOB] = "cancel",
    };
    for (enum carpool_kind kind = 0; kind < CARPOOL_KIND_COUNT; kind++) {
        if (verbs[kind] != NULL && strcmp(verb, verbs[kind]) == 0) {
            arguments->job_kind = kind;
            return kind == CARPOOL_SUBMIT_JOB || (!has_input && !arguments->watch) ||
                   complain("only job submit takes JSON or --watch");
        }
    }
    return complain("usage: carpool job %s", commands[COMMAND_JOB].usage);
}

static bool take_command(struct arguments *arguments, char **words, size_t word_count)
{
    if (word_count == 0) {
        return complain("name a command: get, put, describe, evict, delay, job or bench");
    }
    enum command command = 0;
    while (command < COMMAND_COUNT && strcmp(words[0], commands[command].name) != 0) {
        command++;
    }
    if (command == COMMAND_COUNT) {
        return complain("there is no command %s", words[0]);
    }
    const size_t count = word_count - 1;
    if (count < commands[command].min_words || count > commands[command].max_words) {
        return complain("usage: carpool %s %s", words[0], commands[command].usage);
    }
    arguments->command = command;
    const size_t place = command == COMMAND_JOB ? 2 : 1;
    if (count > 0) {
        arguments->pipeline = words[place];
        arguments->operands = words + place + 1;
        arguments->operand_count = count - place;
    }
    return command != COMMAND_JOB || take_job_verb(arguments, words[1], count > 3);
}

const char *arguments_json(const struct arguments *arguments)
{
    const bool is_given = arguments->operand_count > 0 && strcmp(arguments->operands[0], "-") != 0;
    return is_given ? arguments->operands[0] : NULL;
}

static bool check_options(const struct arguments *arguments, const bool *is_given)
{
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (is_given[i] && (options[i].uses & 1U << arguments->command) == 0) {
            return complain("%s does not take %s", commands[arguments->command].name,
                            options[i].name);
        }
    }
    if (arguments->client.shm != NULL && arguments->client.grpc != NULL) {
        return complain("give --grpc or --shm, not both");
    }
    if (arguments->command == COMMAND_BENCH && arguments->read == arguments->write) {
        return complain("bench needs either --read or --write");
    }
    if (arguments->growing && (arguments->producer == NULL || arguments_json(arguments) != NULL)) {
        return complain("--growing needs --producer, and JSON Lines on standard input");
    }
    if (arguments->read && arguments->producer != NULL) {
        return complain("--producer needs --write");
    }
    return !arguments->read || arguments->op == CARPOOL_UPSERT || complain("--op needs --write");
}

bool arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    *arguments = (struct arguments){.keys = 1000, .in_flight = 256, .seconds = 5};
    char **words = argc > 0 ? argv + 1 : argv;
    bool is_given[COUNT_OF(options)] = {0};
    size_t word_count = 0;
    if (!take_options(arguments, words, &word_count, is_given)) {
        return false;
    }
    arguments->help |= word_count > 0 && strcmp(words[0], "help") == 0;
    return arguments->help || arguments->version ||
           (take_command(arguments, words, word_count) && check_options(arguments, is_given));
}
