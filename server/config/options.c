#include "server/config/options.h"

#include <stdlib.h>

#include "proto/base/flags.h"
#include "server/base/memory.h"
#include "server/config/words.h"

const char options_help[] =
    "Carpool's server: a batching gateway for PostgreSQL.\n"
    "\n"
    "Usage:\n"
    "  carpoold --dev [--data-dir DIR]                serve the examples from a private database\n"
    "  carpoold --database CONNINFO --table NAME ...  serve tables, with no file\n"
    "  carpoold --config FILE [--check]               serve the pipelines of a YAML file\n"
    "\n"
    "Options:\n"
    "  --config FILE        read settings from FILE; the flags below override it\n"
    "  --check              check the settings against the database, and exit\n"
    "  --database CONNINFO  a libpq string or URL; the PG* variables fill in the rest\n"
    "  --table NAME         serve this table, as a pipeline of the same name; may be repeated\n"
    "  --dev                start a private PostgreSQL, and stop it on exit\n"
    "  --data-dir DIR       where --dev keeps its data (~/.local/share/carpool/dev)\n"
    "  --grpc HOST:PORT     where gRPC listens (127.0.0.1:5051), or off\n"
    "  --http HOST:PORT     where HTTP listens (127.0.0.1:5080), or off\n"
    "  --shm PATH           the shared-memory socket ($XDG_RUNTIME_DIR/carpool.sock), or off\n"
    "  --log-level LEVEL    debug, info (the default), warn or error\n"
    "  --log-format FORMAT  text (the default) or json\n"
    "  -h, --help           print this, and exit\n"
    "  --version            print the version, and exit\n";

enum {
    REPLACES_KEY = 1, /* the config's key of the same name */
};

static bool set_text(void *place, const char *value)
{
    *(const char **)place = value;
    return !word_starts_with(value, "--");
}

static bool add_table(void *place, const char *value)
{
    struct options *options = place;
    return set_text(&options->tables[options->table_count++], value);
}

#define AT(member) offsetof(struct options, member)

static const struct flag flags[] = {
    {"--help", 0, AT(help), NULL, NULL},
    {"-h", 0, AT(help), NULL, NULL},
    {"--version", 0, AT(version), NULL, NULL},
    {"--check", 0, AT(check), NULL, NULL},
    {"--dev", 0, AT(dev), NULL, NULL},
    {"--data-dir", 0, AT(data_dir), set_text, "a value"},
    {"--config", 0, AT(config_path), set_text, "a value"},
    {"--log-level", 0, AT(log_level), set_text, "a value"},
    {"--log-format", 0, AT(log_format), set_text, "a value"},
    {"--database", REPLACES_KEY, AT(database), set_text, "a value"},
    {"--grpc", REPLACES_KEY, AT(grpc), set_text, "a value"},
    {"--http", REPLACES_KEY, AT(http), set_text, "a value"},
    {"--shm", REPLACES_KEY, AT(shm), set_text, "a value"},
    {"--table", 0, 0, add_table, "a value"},
    {0},
};

static char *take_flag(struct options *options, const char *const **words, bool *is_given)
{
    if (!word_starts_with(**words, "-")) {
        return memory_string("an argument belongs to no flag; repeat --table for each table, and "
                             "quote a value that holds spaces");
    }
    char mistake[FLAG_MISTAKE_BYTES];
    const struct flag *flag = flags_take(flags, words, options, mistake);
    if (flag == NULL) {
        return memory_string(mistake);
    }
    if (flag->set == set_text && is_given[flag - flags]) {
        return memory_printf("%s is given twice", flag->name);
    }
    is_given[flag - flags] = true;
    return NULL;
}

static char *check_together(const struct options *options)
{
    if (options->help || options->version) {
        return NULL;
    }
    if (options->dev && options->database != NULL) {
        return memory_string("--dev starts a database of its own; drop it, or --database");
    }
    if (!options->dev && options->data_dir != NULL) {
        return memory_string("--data-dir is for --dev");
    }
    if (!options->dev && options->config_path == NULL && options->table_count == 0) {
        return memory_string("nothing to serve; pass --dev, --table NAME or --config FILE");
    }
    return NULL;
}

char *options_parse(struct options *options, int argc, const char *const *argv)
{
    *options = (struct options){.tables = memory_new((size_t)argc, sizeof(char *))};
    bool is_given[COUNT_OF(flags)] = {0};
    char *mistake = NULL;
    for (const char *const *next = argv + 1; mistake == NULL && next < argv + argc;) {
        mistake = take_flag(options, &next, is_given);
    }
    return mistake != NULL ? mistake : check_together(options);
}

void options_free(struct options *options)
{
    free(options->tables);
}

static char *apply_setting(const struct options *options, const struct flag *flag,
                           struct config *config)
{
    if (flag->uses != REPLACES_KEY) {
        return NULL;
    }
    const char *value = *(const char *const *)((const char *)options + flag->offset);
    return value != NULL ? config_add_flag(config, flag->name, value) : NULL;
}

char *options_apply(const struct options *options, struct config *config)
{
    char *mistake = NULL;
    if (options->config_path != NULL) {
        mistake = config_add_file(config, options->config_path);
    }
    for (size_t i = 0; i < COUNT_OF(flags) && mistake == NULL; i++) {
        mistake = apply_setting(options, &flags[i], config);
    }
    for (size_t i = 0; i < options->table_count && mistake == NULL; i++) {
        mistake = config_add_table(config, options->tables[i]);
    }
    return mistake != NULL ? mistake : config_check(config);
}
