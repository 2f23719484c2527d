/* Moves page views from an application's outbox table into the pipeline `add_views`, each exactly
 * once, however often this program or anything else crashes.
 *
 *     CREATE TABLE outbox (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
 *                          page text NOT NULL, amount integer NOT NULL);
 *     carpool-outbox CONNINFO [SOCKET]
 */
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>

#include "carpool.h"

enum {
    ROWS_AT_ONCE = 500,
};

/* A row's id is its sequence number: the next run gives it the same one. */
static void send_rows(struct carpool_client *client, const PGresult *rows,
                      struct carpool_reply *reply)
{
    static int64_t ids[ROWS_AT_ONCE];
    static struct carpool_field fields[ROWS_AT_ONCE][2];
    static struct carpool_item items[ROWS_AT_ONCE];
    for (int i = 0; i < PQntuples(rows); i++) {
        ids[i] = strtoll(PQgetvalue(rows, i, 0), NULL, 10);
        fields[i][0] = carpool_named("page", carpool_string(PQgetvalue(rows, i, 1)));
        fields[i][1] = carpool_named("amount", carpool_string(PQgetvalue(rows, i, 2)));
        items[i] =
            (struct carpool_item){.fields = fields[i], .field_count = 2, .sequence = &ids[i]};
    }
    const struct carpool_request request = {
        .kind = CARPOOL_UPDATE,
        .pipeline = "add_views",
        .items = items,
        .item_count = (size_t)PQntuples(rows),
    };
    carpool_call(client, &request, reply);
}

static bool has_status(PGconn *database, const PGresult *result, ExecStatusType status)
{
    if (PQresultStatus(result) != status) {
        (void)fputs(PQerrorMessage(database), stderr);
    }
    return PQresultStatus(result) == status;
}

static bool delete_row(PGconn *database, const char *id)
{
    PGresult *result =
        PQexecParams(database, "DELETE FROM outbox WHERE id = $1", 1, NULL, &id, NULL, NULL, 0);
    const bool is_deleted = has_status(database, result, PGRES_COMMAND_OK);
    PQclear(result);
    return is_deleted;
}

/* A row goes only once it has taken effect, now (OK) or before a crash (DUPLICATE). */
static bool delete_delivered(PGconn *database, const PGresult *rows,
                             const struct carpool_answer *answer)
{
    struct carpool_results results = answer->results;
    bool are_all_delivered = true;
    for (int i = 0; i < PQntuples(rows); i++) {
        struct carpool_result result = {.outcome = answer->outcome};
        carpool_results_next(&results, &result);
        if (!carpool_status_succeeded(result.outcome.status)) {
            (void)fprintf(stderr, "row %s stays: %s\n", PQgetvalue(rows, i, 0),
                          carpool_status_name(result.outcome.status));
            are_all_delivered = false;
        } else if (!delete_row(database, PQgetvalue(rows, i, 0))) {
            return false;
        }
    }
    return are_all_delivered;
}

static bool empty_outbox(PGconn *database, struct carpool_client *client)
{
    char query[80];
    (void)snprintf(query, sizeof query, "SELECT id, page, amount FROM outbox ORDER BY id LIMIT %d",
                   ROWS_AT_ONCE);
    struct carpool_reply reply = {0};
    bool is_well = true;
    for (int count = 1; is_well && count > 0;) {
        PGresult *rows = PQexec(database, query);
        is_well = has_status(database, rows, PGRES_TUPLES_OK);
        count = PQntuples(rows);
        if (count > 0) {
            send_rows(client, rows, &reply);
            is_well = delete_delivered(database, rows, &reply.answer);
        }
        PQclear(rows);
    }
    carpool_reply_free(&reply);
    return is_well;
}

int main(int argc, char **argv)
{
    const struct carpool_options options = {
        .shm = argc > 2 ? argv[2] : NULL,
        .producer = "page-views-outbox",
    };
    struct carpool_client *client = carpool_open(&options);
    if (client == NULL) {
        perror("carpool_open");
        return 1;
    }
    PGconn *database = PQconnectdb(argc > 1 ? argv[1] : "");
    if (PQstatus(database) != CONNECTION_OK) {
        (void)fputs(PQerrorMessage(database), stderr);
    }
    const bool is_empty = PQstatus(database) == CONNECTION_OK && empty_outbox(database, client);
    PQfinish(database);
    carpool_close(client);
    return is_empty ? 0 : 1;
}
