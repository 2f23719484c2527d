#include "server/backend/pg/connection/errors.h"

#include "server/log/log.h"

/* The first prefix that matches counts. */
static const struct {
    const char *prefix;
    struct error_meaning meaning;
} meanings[] = {
    {"23505", {VERDICT_FAULT, CARPOOL_ALREADY_EXISTS, false, false}}, /* unique violation */
    {"55P03", {VERDICT_LOCKED, CARPOOL_TIMEOUT, false, false}},       /* lock timeout */
    {"57014", {VERDICT_FAULT, CARPOOL_TIMEOUT, false, false}},        /* cancelled */
    {"42501", {VERDICT_FAULT, CARPOOL_DENIED, false, false}},       /* privilege, or row security */
    {"42601", {VERDICT_FAULT, CARPOOL_INTERNAL, false, false}},     /* syntax, maybe of a value */
    {"428C9", {VERDICT_FAULT, CARPOOL_INVALID, true, false}},       /* generated always */
    {"25006", {VERDICT_REFUSED, CARPOOL_UNAVAILABLE, false, true}}, /* a standby */
    {"40", {VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, false}}, /* deadlock, serialisation */
    {"08", {VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, true}},  /* connection */
    {"57", {VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, true}},  /* shutting down */
    {"26", {VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, true}},  /* prepared statement gone */
    {"42P05", {VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, true}}, /* or someone else's */
    {"53200", {VERDICT_FAULT, CARPOOL_UNAVAILABLE, false, false}},    /* out of memory or locks */
    {"53400", {VERDICT_FAULT, CARPOOL_TOO_LARGE, false, false}},      /* past temp_file_limit */
    {"53", {VERDICT_REFUSED, CARPOOL_UNAVAILABLE, false, false}},     /* disk full */
    {"42", {VERDICT_FAULT, CARPOOL_INTERNAL, true, false}},           /* unknown name, wrong type */
    {"3F", {VERDICT_FAULT, CARPOOL_INTERNAL, true, false}},           /* unknown schema */
    {"0A", {VERDICT_FAULT, CARPOOL_INTERNAL, true, false}},           /* result type changed */
    {"55", {VERDICT_FAULT, CARPOOL_INTERNAL, false, false}}, /* object in the wrong state */
    {"58", {VERDICT_FAULT, CARPOOL_INTERNAL, false, false}}, /* I/O error */
    {"XX", {VERDICT_FAULT, CARPOOL_INTERNAL, false, false}}, /* PostgreSQL's own fault */
};

/* A bad value, a broken constraint, or whatever a trigger chose to raise. */
static const struct error_meaning bad_write = {VERDICT_FAULT, CARPOOL_INVALID, false, false};

struct carpool_text error_field(const PGresult *error, int code)
{
    const char *field = PQresultErrorField(error, code);
    return text_of(field != NULL ? field : "");
}

static struct error_meaning meaning_of_sqlstate(struct carpool_text sqlstate)
{
    if (sqlstate.size == 0) {
        return (struct error_meaning){VERDICT_RETRYABLE, CARPOOL_UNAVAILABLE, false, true};
    }
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (strncmp(sqlstate.data, meanings[i].prefix, strlen(meanings[i].prefix)) == 0) {
            return meanings[i].meaning;
        }
    }
    return bad_write;
}

/* Code may raise these to mean what they mean from PostgreSQL. */
static bool may_be_raised(struct error_meaning meaning)
{
    return meaning.status == CARPOOL_ALREADY_EXISTS || meaning.status == CARPOOL_DENIED ||
           meaning.verdict == VERDICT_LOCKED ||
           (meaning.verdict == VERDICT_RETRYABLE && !meaning.spoils_connection);
}

/* An error from inside a function is for the write that set it off, and never for the whole batch.
 */
struct error_meaning error_meaning(const PGresult *error)
{
    struct error_meaning meaning = meaning_of_sqlstate(error_field(error, PG_DIAG_SQLSTATE));
    if (text_is(error_field(error, PG_DIAG_SOURCE_FUNCTION), "exec_stmt_raise")) {
        /* Code may pass on the failure of its own connection to a server, which may have committed.
         */
        struct error_meaning refusal = bad_write;
        refusal.spoils_connection =
            strncmp(error_field(error, PG_DIAG_SQLSTATE).data, "08", 2) == 0;
        return may_be_raised(meaning) ? meaning : refusal;
    }
    if (meaning.verdict == VERDICT_REFUSED && error_field(error, PG_DIAG_CONTEXT).size > 0) {
        meaning.verdict = VERDICT_FAULT;
    }
    return meaning;
}

struct carpool_outcome error_outcome(const PGresult *error, enum carpool_status status)
{
    const struct carpool_text column = error_field(error, PG_DIAG_COLUMN_NAME);
    return (struct carpool_outcome){
        .status = status,
        .message = error_field(error, PG_DIAG_MESSAGE_PRIMARY),
        .field = column.size > 0 ? column : error_field(error, PG_DIAG_CONSTRAINT_NAME),
        .sqlstate = error_field(error, PG_DIAG_SQLSTATE),
    };
}

struct carpool_outcome error_database_down(void)
{
    return outcome_of(CARPOOL_UNAVAILABLE, "the database is down; not applied");
}

struct carpool_outcome error_timed_out(void)
{
    return outcome_of(CARPOOL_TIMEOUT,
                      "the database did not answer within the timeout; not applied");
}

struct carpool_outcome error_note_lost_connection(bool during_commit)
{
    if (during_commit) {
        log_warn("lost a database connection during COMMIT");
        return outcome_of(
            CARPOOL_UNKNOWN,
            "the database did not answer the COMMIT; the write may have been committed");
    }
    log_warn("lost a database connection");
    return outcome_of(CARPOOL_UNAVAILABLE, "the connection to the database was lost; not applied");
}
