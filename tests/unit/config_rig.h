/* A config for each test to add to, as if from a file named c.yaml. */
#pragma once

#include "server/config/load.h"
#include "tests/unit/suite.h"

/* Each leaves the next line to the case: line 4 of a table pipeline, line 5 of the others. */
#define TABLE "pipelines:\n  p:\n    table: t\n    "
#define QUERY "pipelines:\n  p:\n    query: SELECT 1\n    params: {a: int, b: text}\n    "
#define COMMAND "pipelines:\n  p:\n    command: DELETE\n    params: {a: int, b: text}\n    "
#define PLUGIN "pipelines:\n  p:\n    plugin: p.so\n    "
#define TLS "tls: {cert: c, key: k}\n"
#define ACCESS "access: [{name: a, token_file: t}]\n"
#define SECRET "hunter2"

extern struct config config;

void rig_set_up(void);
void rig_tear_down(void);

void expect_no_mistake(const char *mistake);

/* The mistake starts with `expected` and does not show SECRET. Frees it. */
void expect_mistake(char *mistake, const char *expected);

/* Adds YAML that has no mistake, and gives the pipelines. */
const struct pipeline_config *load(const char *yaml);
