#include "tests/unit/client_rig.h"

#include <stdio.h>

#include "proto/base/text.h"

struct carpool_client *client;
struct outcome outcomes[MAX_KEY];

void reopen(struct carpool_options options)
{
    carpool_close(client);
    options.shm = "/the/socket";
    client = carpool_open(&options);
}

void rig_set_up(void)
{
    fake_set_up();
    client = NULL;
    reopen((struct carpool_options){0});
}

void rig_tear_down(void)
{
    carpool_close(client);
    fake_tear_down();
}

int64_t key_in(struct carpool_row row)
{
    struct carpool_value key = {0};
    carpool_row_find(row, "key", &key);
    return key.integer;
}

void note_outcome(void *context, const struct carpool_answer *answer)
{
    struct outcome *outcome = context;
    ck_assert_int_eq(outcome->status, UNANSWERED);
    outcome->status = answer->outcome.status;
    (void)snprintf(outcome->message, sizeof outcome->message, "%.*s",
                   TEXT_ARGS(answer->outcome.message.size ? answer->outcome.message : text_of("")));
    struct carpool_results results = answer->results;
    struct carpool_result result;
    struct carpool_row row;
    if (carpool_results_next(&results, &result) && carpool_rows_next(&result.rows, &row)) {
        outcome->status = result.outcome.status;
        ck_assert(outcome->status != CARPOOL_OK || key_in(row) == outcome - outcomes);
    }
}

enum carpool_status try_submit(enum carpool_kind kind, int key, uint32_t timeout_ms)
{
    const struct carpool_field field = carpool_key(carpool_integer(key));
    const struct carpool_item item = {.fields = &field, .field_count = 1};
    const struct carpool_request request = {
        .kind = kind, .pipeline = "p", .items = &item, .item_count = 1, .timeout_ms = timeout_ms};
    outcomes[key].status = UNANSWERED;
    return carpool_submit(client, &request, note_outcome, &outcomes[key]);
}

void submit(enum carpool_kind kind, int key, uint32_t timeout_ms)
{
    ck_assert_int_eq(try_submit(kind, key, timeout_ms), CARPOOL_OK);
}

void run_ms(int ms)
{
    carpool_poll(client, 0);
    for (int i = 0; i < ms; i++) {
        fake_pass_ms(1);
        carpool_poll(client, 0);
    }
}

const char *keys_seen(void)
{
    static char keys[256];
    char *end = keys;
    *end = '\0';
    for (size_t i = 0; i < fake.request_count; i++) {
        end += sprintf(end, "%s%d", i > 0 ? " " : "", (int)fake_key(i));
    }
    return keys;
}
