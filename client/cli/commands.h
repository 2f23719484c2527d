/* The commands. Each says what went wrong before it returns anything but EXIT_DONE. */
#pragma once

#include "client/cli/common/arguments.h"
#include "client/cli/common/output.h"

enum exit_code get_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code put_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code describe_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code evict_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code job_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code delay_run(struct carpool_client *client, const struct arguments *arguments);
enum exit_code bench_run(struct carpool_client *client, const struct arguments *arguments);
