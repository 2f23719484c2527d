/* Writes a price, reads it back, then reads three prices at once.
 *
 *     carpoold --dev &
 *     carpool-example [SOCKET]
 */
#include <stdio.h>

#include "carpool.h"

static void print_price(const char *product, struct carpool_row row)
{
    struct carpool_value price;
    if (carpool_row_find(row, "price", &price) && price.type == CARPOOL_DECIMAL) {
        printf("%s costs %.*s\n", product, (int)price.text.size, price.text.data);
    } else {
        printf("%s has no price\n", product);
    }
}

/* Blocking calls are the simplest. */
static bool write_and_read(struct carpool_client *client)
{
    const struct carpool_field fields[] = {
        carpool_named("productId", carpool_integer(101)),
        carpool_named("version", carpool_integer(3)),
        carpool_named("price", carpool_decimal("17.90")),
    };
    struct carpool_reply reply = {0};
    const bool succeeded =
        carpool_status_succeeded(carpool_put(client, "prices", fields, 3, &reply)) &&
        carpool_get(client, "prices", carpool_integer(101), &reply) == CARPOOL_OK;
    if (succeeded) {
        print_price("101", reply.row);
    } else {
        (void)fprintf(stderr, "%s: %.*s\n", carpool_status_name(reply.outcome.status),
                      (int)reply.outcome.message.size, reply.outcome.message.data);
    }
    carpool_reply_free(&reply);
    return succeeded;
}

static void on_price(void *product, const struct carpool_answer *answer)
{
    struct carpool_results results = answer->results;
    struct carpool_result result = {.outcome = answer->outcome};
    struct carpool_row row;
    if (carpool_results_next(&results, &result) && carpool_rows_next(&result.rows, &row)) {
        print_price(product, row);
    } else {
        printf("%s is %s\n", (const char *)product, carpool_status_name(result.outcome.status));
    }
}

/* Calls submitted together share a trip to the database. */
static bool read_together(struct carpool_client *client)
{
    static char products[][4] = {"101", "102", "103"};
    for (size_t i = 0; i < 3; i++) {
        const struct carpool_field key = carpool_key(carpool_string(products[i]));
        const struct carpool_item item = {.fields = &key, .field_count = 1};
        const struct carpool_request request = {
            .kind = CARPOOL_QUERY,
            .pipeline = "prices",
            .items = &item,
            .item_count = 1,
        };
        if (carpool_submit(client, &request, on_price, products[i]) != CARPOOL_OK) {
            return false;
        }
    }
    while (carpool_pending(client) > 0) {
        carpool_poll(client, -1);
    }
    return true;
}

int main(int argc, char **argv)
{
    const struct carpool_options options = {.shm = argc > 1 ? argv[1] : NULL};
    struct carpool_client *client = carpool_open(&options);
    if (client == NULL) {
        perror("carpool_open");
        return 1;
    }
    const bool succeeded = write_and_read(client) && read_together(client);
    carpool_close(client);
    return succeeded ? 0 : 1;
}
