#include "client/cli/bench/workload.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/generator.h"
#include "client/cli/bench/load.h"
#include "client/cli/common/output.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

struct workload {
    struct carpool_request request;
    struct carpool_item item;
    struct carpool_field *fields;
    struct value_generator *generators; /* one for each field */
    uint64_t keys;
    uint64_t random;
    uint64_t version;
    uint64_t version_limit; /* the clock when last read, if versions follow it */
};

static bool add_field(struct workload *workload, struct carpool_row field)
{
    const struct carpool_text name = description_member(field, "name").text;
    const struct value_generator generator = generator_for(field);
    const bool is_key = description_says(field, "key");
    const bool is_optional =
        !is_key && !generator.is_version &&
        (description_says(field, "nullable") || description_says(field, "has_default"));
    if (is_optional && (generator.make == NULL || generator.is_guess)) {
        return true;
    }
    if (generator.make == NULL) {
        return complain("bench cannot make up values for %.*s, of type %.*s", TEXT_ARGS(name),
                        TEXT_ARGS(description_member(field, "sql_type").text));
    }
    const size_t place = workload->item.field_count++;
    workload->generators[place] = generator;
    workload->fields[place].name = is_key ? text_of("") : name;
    return true;
}

static bool add_fields(struct workload *workload, struct carpool_rows fields, bool keys_only)
{
    struct carpool_row field;
    while (carpool_rows_next(&fields, &field)) {
        const bool is_sent =
            description_says(field, "key") || (!keys_only && description_says(field, "input"));
        if (is_sent && !add_field(workload, field)) {
            return false;
        }
    }
    return true;
}

static bool sends_values(const struct arguments *arguments)
{
    return arguments->write && arguments->op != CARPOOL_DELETE;
}

static struct workload *workload_of(const struct pipeline_description *description,
                                    const struct arguments *arguments)
{
    struct carpool_rows fields = description->fields;
    size_t count = 0;
    for (struct carpool_row field; carpool_rows_next(&fields, &field);) {
        count++;
    }
    struct workload *workload = allocate(1, sizeof *workload);
    workload->fields = allocate(count, sizeof *workload->fields);
    workload->generators = allocate(count, sizeof *workload->generators);
    workload->keys = arguments->keys;
    workload->version_limit = UINT64_MAX;
    workload->random = (uint64_t)clock_us(CLOCK_REALTIME);
    workload->item = (struct carpool_item){.fields = workload->fields, .op = arguments->op};
    workload->request = (struct carpool_request){
        .kind = arguments->write ? CARPOOL_UPDATE : CARPOOL_QUERY,
        .pipeline = arguments->pipeline,
        .items = &workload->item,
        .item_count = 1,
    };
    if (!add_fields(workload, description->fields, !sends_values(arguments))) {
        workload_free(workload);
        return NULL;
    }
    return workload;
}

/* Never past the clock, where the next run will start. Above a million writes a second some
 * neighbours share a version, which matters only if they also share a key. */
static void raise_version(struct workload *workload)
{
    if (workload->version >= workload->version_limit) {
        workload->version_limit = (uint64_t)clock_us(CLOCK_REALTIME);
    }
    if (workload->version < workload->version_limit) {
        workload->version++;
    }
}

static const struct carpool_request *request_for(struct workload *workload, uint64_t key)
{
    raise_version(workload);
    for (size_t i = 0; i < workload->item.field_count; i++) {
        struct value_generator *generator = &workload->generators[i];
        workload->fields[i].value =
            generator->make(generator, generator->is_version ? workload->version : key);
    }
    return &workload->request;
}

/* ---- Choosing the first version ---- */

struct version_scan {
    char name[256];
    long double highest;
    bool has_failed;
};

static void note_version(void *context, const struct carpool_answer *answer)
{
    struct version_scan *scan = context;
    struct carpool_results results = answer->results;
    struct carpool_result result = {.outcome = answer->outcome};
    struct carpool_row row;
    if (carpool_results_next(&results, &result) && carpool_rows_next(&result.rows, &row)) {
        scan->highest =
            fmaxl(scan->highest, generator_number_in(description_member(row, scan->name)));
    } else if (result.outcome.status != CARPOOL_NOT_FOUND && !scan->has_failed) {
        scan->has_failed = true;
        output_complain_of("cannot read the stored versions", &result.outcome);
    }
}

static void scan_versions(struct workload *reads, struct carpool_client *client,
                          struct version_scan *scan)
{
    for (uint64_t key = 1; key <= reads->keys && !scan->has_failed;) {
        const enum carpool_status status =
            carpool_submit(client, request_for(reads, key), note_version, scan);
        if (status == CARPOOL_OK) {
            key++;
        } else if (carpool_pending(client) == 0) {
            note_version(scan, &(struct carpool_answer){.outcome.status = status});
        } else {
            carpool_poll(client, -1);
        }
    }
    while (carpool_pending(client) > 0) {
        carpool_poll(client, -1);
    }
}

/* The clock in microseconds is above what earlier runs wrote. A version too narrow for it starts
 * above the highest stored. */
static bool start_version(struct workload *workload, const struct pipeline_description *description,
                          struct carpool_row field, struct carpool_client *client)
{
    const struct value_generator generator = generator_for(field);
    workload->version = (uint64_t)clock_us(CLOCK_REALTIME);
    if (generator.max / 2 > (int64_t)workload->version) {
        workload->version_limit = workload->version;
        return true;
    }
    struct version_scan scan = {.highest = generator.min > 1 ? generator.min : 1};
    (void)snprintf(scan.name, sizeof scan.name, "%.*s",
                   TEXT_ARGS(description_member(field, "name").text));
    if (!description_says(field, "output")) {
        return complain("%s is too narrow to hold a time, so bench must read it: add it to the "
                        "pipeline's `returns`",
                        scan.name);
    }
    const struct arguments arguments = {.pipeline = workload->request.pipeline,
                                        .keys = workload->keys};
    struct workload *reads = workload_of(description, &arguments);
    if (reads == NULL) {
        return false;
    }
    scan_versions(reads, client, &scan);
    workload_free(reads);
    workload->version = (uint64_t)fminl(scan.highest, INT64_MAX);
    return !scan.has_failed;
}

struct workload *workload_new(const struct pipeline_description *description,
                              const struct arguments *arguments, struct carpool_client *client)
{
    struct workload *workload = workload_of(description, arguments);
    struct carpool_rows fields = description->fields;
    struct carpool_row field;
    while (workload != NULL && sends_values(arguments) && carpool_rows_next(&fields, &field)) {
        if (description_says(field, "version") &&
            !start_version(workload, description, field, client)) {
            workload_free(workload);
            return NULL;
        }
    }
    return workload;
}

const struct carpool_request *workload_next(void *context)
{
    struct workload *workload = context;
    return request_for(workload, load_draw(&workload->random, workload->keys));
}

void workload_free(struct workload *workload)
{
    free(workload->fields);
    free(workload->generators);
    free(workload);
}
