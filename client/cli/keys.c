/* carpool get and carpool evict: the commands that take keys. */
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/common/description.h"
#include "client/cli/common/items.h"
#include "proto/base/text.h"
#include "proto/json/read.h"
#include "proto/json/write.h"

/* What a KEY that is written as JSON means for this pipeline. */
enum key_form {
    KEY_TEXT,
    KEY_DOCUMENT, /* its one part is json or an array */
    KEY_PARTS,
};

struct keys {
    const struct arguments *arguments;
    enum carpool_kind kind;
    enum key_form form;
    struct items items;
    struct buffer *parts; /* for each key, what its fields borrow */
};

static bool is_json(const struct keys *keys, const char *key)
{
    return keys->arguments->json_keys || key[0] == '[' || key[0] == '{';
}

static enum key_form form_of(struct carpool_rows fields, enum key_form otherwise)
{
    struct carpool_row first = {0};
    struct carpool_row second = {0};
    if (carpool_rows_next(&fields, &first) && carpool_rows_next(&fields, &second) &&
        description_says(second, "key")) {
        return KEY_PARTS;
    }
    const bool is_document =
        description_has_type(first, "json") || description_has_type(first, "array");
    return is_document ? KEY_DOCUMENT : otherwise;
}

/* Asks the server only if some key is written as JSON. */
static bool learn_form(struct keys *keys, struct carpool_client *client)
{
    const struct arguments *arguments = keys->arguments;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (is_json(keys, arguments->operands[i])) {
            struct pipeline_description description = {0};
            const bool is_known = description_fetch(&description, client, arguments->pipeline);
            keys->form = form_of(description.fields, arguments->json_keys ? KEY_PARTS : KEY_TEXT);
            carpool_reply_free(&description.reply);
            return is_known;
        }
    }
    return true;
}

static bool add_key(struct keys *keys, const char *key, struct buffer *parts)
{
    const enum key_form form = is_json(keys, key) ? keys->form : KEY_TEXT;
    if (form != KEY_PARTS) {
        items_begin(&keys->items, (struct carpool_item){0});
        items_add_field(&keys->items,
                        carpool_key(form == KEY_TEXT ? carpool_string(key) : carpool_json(key)));
        return true;
    }
    struct json_reading reading = {.shape = JSON_KEY};
    if (!json_read_items(&reading, text_of(key), parts)) {
        return complain("%s: %s", key, reading.message);
    }
    items_add_flat(&keys->items, (struct carpool_item){0}, buffer_text(parts));
    return true;
}

static bool print_result(const char *key, const struct carpool_answer *answer,
                         const struct carpool_result *result)
{
    const enum carpool_status status = result->outcome.status;
    const bool is_read = status == CARPOOL_OK || status == CARPOOL_NOT_FOUND;
    struct buffer out = {0};
    if (is_read) {
        json_put_rows(&out, answer, result->rows);
    } else {
        json_put_result(&out, answer, result);
        output_complain_of(key, &result->outcome);
    }
    buffer_append_string(&out, "\n");
    output_write(&out, stdout);
    buffer_free(&out);
    return is_read;
}

static bool send_keys(struct keys *keys, struct carpool_client *client)
{
    struct carpool_request request = {
        .kind = keys->kind,
        .pipeline = keys->arguments->pipeline,
        .bypass_cache = keys->arguments->bypass_cache,
    };
    require_memory(items_finish(&keys->items, &request));
    struct carpool_reply reply = {0};
    bool succeeded = output_call(client, &request, &reply);
    struct carpool_results results = reply.answer.results;
    struct carpool_result result;
    for (size_t i = 0; carpool_results_next(&results, &result); i++) {
        const char *key = i < request.item_count ? keys->arguments->operands[i] : NULL;
        if (keys->kind == CARPOOL_QUERY) {
            succeeded &= print_result(key, &reply.answer, &result);
        } else if (result.outcome.status != CARPOOL_OK) {
            succeeded = output_complain_of(key, &result.outcome);
        }
    }
    carpool_reply_free(&reply);
    return succeeded;
}

static enum exit_code run(struct keys *keys, struct carpool_client *client)
{
    if (!learn_form(keys, client)) {
        return EXIT_FAILED;
    }
    for (size_t i = 0; i < keys->arguments->operand_count; i++) {
        if (!add_key(keys, keys->arguments->operands[i], &keys->parts[i])) {
            return EXIT_USAGE;
        }
    }
    return send_keys(keys, client) ? EXIT_DONE : EXIT_FAILED;
}

static enum exit_code run_with_keys(struct carpool_client *client,
                                    const struct arguments *arguments, enum carpool_kind kind)
{
    struct keys keys = {
        .arguments = arguments,
        .kind = kind,
        .parts = allocate(arguments->operand_count, sizeof *keys.parts),
    };
    const enum exit_code code = run(&keys, client);
    for (size_t i = 0; i < arguments->operand_count; i++) {
        buffer_free(&keys.parts[i]);
    }
    free(keys.parts);
    items_free(&keys.items);
    return code;
}

enum exit_code get_run(struct carpool_client *client, const struct arguments *arguments)
{
    return run_with_keys(client, arguments, CARPOOL_QUERY);
}

enum exit_code evict_run(struct carpool_client *client, const struct arguments *arguments)
{
    return run_with_keys(client, arguments, CARPOOL_EVICT);
}
