/* carpoold's command line. */
#pragma once

#include "server/config/load.h"

/* Texts point into argv, and are NULL if not given. */
struct options {
    bool help;
    bool version;
    bool check;
    bool dev;
    const char *data_dir;
    const char *config_path;
    const char *log_level;
    const char *log_format;

    /* These replace the file's values. */
    const char *database;
    const char *grpc;
    const char *http;
    const char *shm;

    const char **tables;
    size_t table_count;
};

/* What --help prints. */
extern const char options_help[];

/* NULL, or the wrong usage, which the caller frees. Either way, options_free follows. */
[[nodiscard]] char *options_parse(struct options *options, int argc, const char *const *argv);

void options_free(struct options *options);

/* Adds the file and then the flags to `config`, and checks the whole. NULL, or the mistake. */
[[nodiscard]] char *options_apply(const struct options *options, struct config *config);
