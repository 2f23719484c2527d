#include "server/config/options.h"

#include <stdlib.h>

#include "proto/base/text.h"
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

enum flag_kind {
    FLAG_SWITCH,  /* a bool */
    FLAG_TEXT,    /* a const char * */
    FLAG_SETTING, /* a const char * that replaces the config key of the same name */
    FLAG_TABLE,
};

/* No message repeats a value: a misspelt --databse=URL may hold a password. */
static const struct flag {
    const char *name;
    enum flag_kind kind;
    size_t offset;
} flags[] = {
    {"--help", FLAG_SWITCH, offsetof(struct options, help)},
    {"-h", FLAG_SWITCH, offsetof(struct options, help)},
    {"--version", FLAG_SWITCH, offsetof(struct options, version)},
    {"--check", FLAG_SWITCH, offsetof(struct options, check)},
    {"--dev", FLAG_SWITCH, offsetof(struct options, dev)},
    {"--data-dir", FLAG_TEXT, offsetof(struct options, data_dir)},
    {"--config", FLAG_TEXT, offsetof(struct options, config_path)},
    {"--log-level", FLAG_TEXT, offsetof(struct options, log_level)},
    {"--log-format", FLAG_TEXT, offsetof(struct options, log_format)},
    {"--database", FLAG_SETTING, offsetof(struct options, database)},
    {"--grpc", FLAG_SETTING, offsetof(struct options, grpc)},
    {"--http", FLAG_SETTING, offsetof(struct options, http)},
    {"--shm", FLAG_SETTING, offsetof(struct options, shm)},
    {"--table", FLAG_TABLE, 0},
};

static const struct flag *find_flag(struct carpool_text name)
{
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (text_is(name, flags[i].name)) {
            return &flags[i];
        }
    }
    return NULL;
}

static char *set_value(struct options *options, const struct flag *flag, const char *value)
{
    if (value == NULL || word_starts_with(value, "--")) {
        return memory_printf("%s needs a value", flag->name);
    }
    const char **place = flag->kind == FLAG_TABLE ? &options->tables[options->table_count++]
                                                  : (const char **)((char *)options + flag->offset);
    if (*place != NULL) {
        return memory_printf("%s is given twice", flag->name);
    }
    *place = value;
    return NULL;
}

/* Takes one flag, and its value, off the front of `*arguments`, which ends with NULL. */
static char *parse_flag(struct options *options, const char *const **arguments)
{
    const char *argument = *(*arguments)++;
    if (argument[0] != '-') {
        return memory_string("an argument belongs to no flag; repeat --table for each table, and "
                             "quote a value that holds spaces");
    }
    const struct carpool_text name = {argument, strspn(argument, NAME_CHARACTERS)};
    const char *rest = argument + name.size;
    const struct flag *flag = find_flag(name);
    if (flag == NULL || (*rest != '\0' && *rest != '=')) {
        return memory_printf("unknown flag %.*s%s", TEXT_ARGS(name), *rest != '\0' ? "..." : "");
    }
    if (flag->kind == FLAG_SWITCH) {
        *(bool *)((char *)options + flag->offset) = true;
        return *rest == '=' ? memory_printf("%s takes no value", flag->name) : NULL;
    }
    return set_value(options, flag, *rest == '=' ? rest + 1 : *(*arguments)++);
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
    char *mistake = NULL;
    for (const char *const *next = argv + 1; mistake == NULL && next < argv + argc;) {
        mistake = parse_flag(options, &next);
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
    if (flag->kind != FLAG_SETTING) {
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
