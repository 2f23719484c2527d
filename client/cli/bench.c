/* carpool bench */
#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

#include "client/cli/bench/load.h"
#include "client/cli/bench/workload.h"
#include "client/cli/commands.h"

static bool is_confirmed(const struct arguments *arguments)
{
    (void)fprintf(stderr, "This %s the rows of %s with keys 1 to %" PRIu64 ". Type yes to go on: ",
                  arguments->op == CARPOOL_DELETE ? "deletes" : "overwrites", arguments->pipeline,
                  arguments->keys);
    (void)fflush(stderr);
    char answer[8] = "";
    const bool is_yes =
        fgets(answer, sizeof answer, stdin) != NULL && strcasecmp(answer, "yes\n") == 0;
    return is_yes || complain("nothing was written");
}

static bool may_run(const struct arguments *arguments)
{
    if (!arguments->write || arguments->yes) {
        return true;
    }
    if (!isatty(STDIN_FILENO)) {
        return complain("--write overwrites the rows with keys 1 to %" PRIu64 ": add --yes",
                        arguments->keys);
    }
    return is_confirmed(arguments);
}

static bool measure(struct carpool_client *client, const struct arguments *arguments,
                    struct workload *workload)
{
    static struct load_report report;
    const struct load_plan plan = {
        .in_flight = arguments->in_flight,
        .seconds = arguments->seconds,
        .next = workload_next,
        .context = workload,
    };
    require_memory(load_run(client, &plan, &report));
    if (arguments->json) {
        load_print_json(&report, stdout);
    } else {
        load_print_text(&report, stdout);
    }
    return report.errors == 0 || complain("the first error was %s", report.first_error);
}

static bool run(struct carpool_client *client, const struct arguments *arguments,
                const struct pipeline_description *description)
{
    if (!description_says(description->settings, arguments->write ? "writable" : "readable")) {
        return complain("%s takes no %s", arguments->pipeline,
                        arguments->write ? "writes" : "reads");
    }
    struct workload *workload = workload_new(description, arguments, client);
    if (workload == NULL) {
        return false;
    }
    const bool succeeded = measure(client, arguments, workload);
    workload_free(workload);
    return succeeded;
}

enum exit_code bench_run(struct carpool_client *client, const struct arguments *arguments)
{
    if (!may_run(arguments)) {
        return EXIT_USAGE;
    }
    struct pipeline_description description = {0};
    const bool succeeded = description_fetch(&description, client, arguments->pipeline) &&
                           run(client, arguments, &description);
    carpool_reply_free(&description.reply);
    return succeeded ? EXIT_DONE : EXIT_FAILED;
}
