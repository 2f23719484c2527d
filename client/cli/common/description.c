#include "client/cli/common/description.h"

#include "client/cli/common/output.h"
#include "proto/base/text.h"

bool description_fetch(struct pipeline_description *description, struct carpool_client *client,
                       const char *pipeline)
{
    const struct carpool_request request = {.kind = CARPOOL_DESCRIBE, .pipeline = pipeline};
    if (!output_call(client, &request, &description->reply)) {
        return false;
    }
    struct carpool_results results = description->reply.answer.results;
    struct carpool_result result;
    if (pipeline[0] == '\0' || !carpool_results_next(&results, &result) ||
        !carpool_rows_next(&result.rows, &description->settings)) {
        return complain("there is no pipeline \"%s\"", pipeline);
    }
    description->fields = result.rows;
    return true;
}

struct carpool_value description_member(struct carpool_row row, const char *name)
{
    struct carpool_value value = carpool_null();
    carpool_row_find(row, name, &value);
    return value;
}

bool description_says(struct carpool_row row, const char *flag)
{
    return description_member(row, flag).integer != 0;
}

bool description_has_type(struct carpool_row field, const char *type)
{
    return text_is(description_member(field, "type").text, type);
}
