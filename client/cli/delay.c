/* carpool delay */
#include "client/cli/commands.h"

static bool parse_delay(const struct arguments *arguments, struct carpool_value *delay)
{
    const char *text = arguments->operands[0];
    if (strcmp(text, "default") == 0) {
        *delay = carpool_null();
        return arguments->partition != NULL || complain("the delay `default` needs --partition");
    }
    *delay = carpool_integer(0);
    return arguments_parse_duration(text, &delay->integer) ||
           complain("%s is not a duration such as 250us, 5ms, 2s or 0", text);
}

enum exit_code delay_run(struct carpool_client *client, const struct arguments *arguments)
{
    struct carpool_value delay;
    if (!parse_delay(arguments, &delay)) {
        return EXIT_USAGE;
    }
    struct carpool_field fields[2] = {carpool_named("delay_us", delay)};
    struct carpool_item item = {.fields = fields, .field_count = 1};
    if (arguments->partition != NULL) {
        fields[item.field_count++] =
            carpool_named("partition", carpool_string(arguments->partition));
    }
    const struct carpool_request request = {
        .kind = CARPOOL_SET_MAX_DELAY,
        .pipeline = arguments->pipeline,
        .items = &item,
        .item_count = 1,
    };
    struct carpool_reply reply = {0};
    carpool_call(client, &request, &reply);
    const bool is_set =
        reply.outcome.status == CARPOOL_OK || output_complain_of(NULL, &reply.outcome);
    carpool_reply_free(&reply);
    return is_set ? EXIT_DONE : EXIT_FAILED;
}
