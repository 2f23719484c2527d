#include "server/backend/pg/connection/server_choice.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/memory.h"

static const char server_query[] =
    "SELECT " SERVER_ID_SQL ", pg_is_in_recovery(), current_setting('transaction_read_only')::bool";

static struct {
    _Atomic int64_t id;
    atomic_bool is_in_use;
    atomic_bool was_standby; /* when the oldest of the open sessions began */

    /* Only for the thread in server_choice_connect. */
    bool was_writable;     /* when it was chosen */
    bool has_been_primary; /* this server, or any chosen before */

    pthread_mutex_t lock; /* that thread writes the address under it */
    char *host;
    char *hostaddr;
    char *port;
} chosen = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The outcome of one attempt to connect. It has either a session or an error. */
struct attempt {
    PGconn *session;
    char *error;
    int64_t id;
    bool is_standby;
    bool is_writable;
};

static void discard(struct attempt attempt)
{
    PQfinish(attempt.session);
    free(attempt.error);
}

static struct attempt try_target(const struct config *config, struct connect_target target)
{
    PGconn *session = libpq_connect(config->database, SESSION_POOL, target);
    PGresult *result = PQstatus(session) == CONNECTION_OK ? PQexec(session, server_query) : NULL;
    struct attempt attempt = {0};
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        attempt.session = session;
        attempt.id = strtoll(PQgetvalue(result, 0, 0), NULL, 10);
        attempt.is_standby = PQgetvalue(result, 0, 1)[0] == 't';
        attempt.is_writable = PQgetvalue(result, 0, 2)[0] == 'f';
    } else {
        attempt.error = libpq_error(session);
        PQfinish(session);
    }
    PQclear(result);
    return attempt;
}

/* What `database` asks for. */

/* Whether a setting's value contains `part`. Frees `options`. */
static bool has_setting(PQconninfoOption *options, const char *keyword, const char *part)
{
    bool found = false;
    for (const PQconninfoOption *each = options; each != NULL && each->keyword != NULL; each++) {
        found |= strcmp(each->keyword, keyword) == 0 && each->val != NULL &&
                 strstr(each->val, part) != NULL;
    }
    PQconninfoFree(options);
    return found;
}

/* `any` is also libpq's default, so only its source shows whether the user said it. */
static bool states_kind_of_server(const struct config *config, PGconn *session)
{
    return !has_setting(PQconninfo(session), "target_session_attrs", "any") ||
           has_setting(PQconninfoParse(config->database, NULL), "target_session_attrs", "any") ||
           getenv("PGTARGETSESSIONATTRS") != NULL; // NOLINT(concurrency-mt-unsafe): never set
}

static bool names_several_hosts(PGconn *session)
{
    return has_setting(PQconninfo(session), "host", ",") ||
           has_setting(PQconninfo(session), "hostaddr", ",");
}

/* Choosing. */

/* Looks for a primary in place of `standby`, which is kept only if it may be what was meant. */
static struct attempt prefer_primary(const struct config *config, struct attempt standby)
{
    const struct attempt primary =
        try_target(config, (struct connect_target){.target_session_attrs = "primary"});
    if (primary.session != NULL && !primary.is_standby) {
        discard(standby);
        return primary;
    }
    if (!chosen.has_been_primary && !names_several_hosts(standby.session)) {
        discard(primary);
        return standby;
    }
    char *error = memory_printf("only a standby answers, and its rows may be out of date; waiting "
                                "for a primary%s%s",
                                primary.error != NULL ? ": " : "",
                                primary.error != NULL ? primary.error : "");
    discard(primary);
    discard(standby);
    return (struct attempt){.error = error};
}

/* A pooler keeps our sessions open while it moves all of them to a restarted or promoted server. */
static bool is_chosen(const struct config *config, const struct attempt *attempt)
{
    return attempt->id == chosen.id ||
           (config->pooler && strcmp(PQhost(attempt->session), chosen.host) == 0 &&
            strcmp(PQhostaddr(attempt->session), chosen.hostaddr) == 0 &&
            strcmp(PQport(attempt->session), chosen.port) == 0);
}

static bool joins_open_sessions(const struct config *config, const struct attempt *attempt)
{
    return attempt->session != NULL && chosen.is_in_use && is_chosen(config, attempt) &&
           !(attempt->is_standby && chosen.has_been_primary);
}

/* `database` now leads to `other`, while sessions are still open on the chosen server. If that one
 * has stopped taking writes, it gets no more: each that refuses a write is closed, and after the
 * last the choice is free. */
static struct attempt return_to_chosen(const struct config *config, struct attempt other)
{
    discard(other);
    const struct attempt attempt = try_target(
        config, (struct connect_target){chosen.host, chosen.hostaddr, chosen.port, NULL});
    if (joins_open_sessions(config, &attempt) && (attempt.is_writable || !chosen.was_writable)) {
        return attempt;
    }
    discard(attempt);
    return (struct attempt){
        .error = memory_string("`database` now leads to another server, which is used once the "
                               "connections to the present one have ended"),
    };
}

static struct attempt find_server(const struct config *config)
{
    struct attempt attempt = try_target(config, (struct connect_target){0});
    if (attempt.is_standby && !joins_open_sessions(config, &attempt) &&
        (chosen.has_been_primary || !states_kind_of_server(config, attempt.session))) {
        attempt = prefer_primary(config, attempt);
    }
    if (attempt.session != NULL && chosen.is_in_use && !is_chosen(config, &attempt)) {
        attempt = return_to_chosen(config, attempt);
    }
    return attempt;
}

static void replace(char **text, const char *with)
{
    free(*text);
    *text = memory_string(with);
}

static void choose(const struct attempt *attempt)
{
    if (attempt->id != chosen.id) {
        chosen.was_writable = attempt->is_writable;
    }
    if (!chosen.is_in_use) {
        chosen.was_standby = attempt->is_standby;
    }
    chosen.has_been_primary |= !attempt->is_standby;
    pthread_mutex_lock(&chosen.lock);
    replace(&chosen.host, PQhost(attempt->session));
    replace(&chosen.hostaddr, PQhostaddr(attempt->session));
    replace(&chosen.port, PQport(attempt->session));
    pthread_mutex_unlock(&chosen.lock);
    chosen.id = attempt->id;
}

PGconn *server_choice_connect(const struct config *config, char **error)
{
    const struct attempt attempt = find_server(config);
    if (attempt.session != NULL) {
        choose(&attempt);
    }
    *error = attempt.error;
    return attempt.session;
}

void server_choice_set_in_use(bool is_in_use)
{
    chosen.is_in_use = is_in_use;
}

PGconn *server_choice_follow(const char *database, enum session_role role)
{
    pthread_mutex_lock(&chosen.lock);
    char *host = memory_string(chosen.host);
    char *hostaddr = memory_string(chosen.hostaddr);
    char *port = memory_string(chosen.port);
    pthread_mutex_unlock(&chosen.lock);
    PGconn *session =
        libpq_connect(database, role, (struct connect_target){host, hostaddr, port, NULL});
    free(host);
    free(hostaddr);
    free(port);
    return session;
}

int64_t server_choice_id(void)
{
    return chosen.id;
}

int64_t server_choice_rows_id(void)
{
    return chosen.was_standby ? -chosen.id : chosen.id;
}
