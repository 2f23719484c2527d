#include "server/backend/pg/own_schema/own_schema.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "server/backend/pg/connection/errors.h"
#include "server/base/memory.h"

extern const char migration_1[], migration_2[], migration_3[];

/* The tables. Each takes the schema from the version that is its position to the next. */
static const char *const migrations[] = {migration_1, migration_2, migration_3};
static const int migration_count = COUNT_OF(migrations);

struct migrator {
    PGconn *session;
    PGresult *result; /* of the last statement; once one has failed, no other runs */
};

static bool has_failed(const struct migrator *migrator)
{
    return migrator->result != NULL && PQresultStatus(migrator->result) == PGRES_FATAL_ERROR;
}

/* The number that the last statement of `sql` returns first, if any; else 0. */
static long run(struct migrator *migrator, const char *sql)
{
    if (has_failed(migrator)) {
        return 0;
    }
    PQclear(migrator->result);
    migrator->result = PQexec(migrator->session, sql);
    if (migrator->result == NULL) {
        migrator->result = PQmakeEmptyPGresult(migrator->session, PGRES_FATAL_ERROR);
    }
    return PQntuples(migrator->result) > 0 ? strtol(PQgetvalue(migrator->result, 0, 0), NULL, 10)
                                           : 0;
}

/* -1 if there is no table to hold one. */
static long read_version(struct migrator *migrator)
{
    if (run(migrator, "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = "
                      "('carpool', 'version')") == 0) {
        return -1;
    }
    return run(migrator, "SELECT version FROM carpool.version");
}

static char *newer_message(long version)
{
    return memory_printf("the schema `carpool` has version %ld, but this carpoold knows only up to "
                         "%d; run a newer carpoold",
                         version, migration_count);
}

static void create(struct migrator *migrator)
{
    /* IF NOT EXISTS would need the right to create schemas even when this one is there. */
    if (run(migrator, "SELECT 1 FROM pg_namespace WHERE nspname = 'carpool'") == 0) {
        run(migrator, "CREATE SCHEMA carpool");
    }
    run(migrator, "CREATE TABLE carpool.version (version integer PRIMARY KEY);"
                  "INSERT INTO carpool.version VALUES (0)");
}

static void apply_functions(struct migrator *migrator, const char *file)
{
    char name[16];
    char revision[10];
    [[maybe_unused]] const int found =
        sscanf(file, "-- %15[a-z], revision %9[0-9]", name, revision);
    assert(found == 2);
    const uint64_t digest = XXH64(file, strlen(file), 0);
    /* Nothing is written unless it must be, so that a standby can be served. */
    char *is_current = memory_printf("SELECT 1 FROM carpool.functions WHERE name = '%s' "
                                     "AND (revision > %s OR digest = '%016" PRIx64 "')",
                                     name, revision, digest);
    char *record = memory_printf(
        "INSERT INTO carpool.functions VALUES ('%s', %s, '%016" PRIx64 "') "
        "ON CONFLICT (name) DO UPDATE SET revision = excluded.revision, digest = excluded.digest",
        name, revision, digest);
    if (run(migrator, is_current) == 0) {
        run(migrator, record);
        run(migrator, file);
    }
    free(is_current);
    free(record);
}

static char *missing_right_message(PGconn *session)
{
    char *role = PQescapeIdentifier(session, PQuser(session), strlen(PQuser(session)));
    memory_require(role != NULL);
    char *message =
        memory_printf("role %s may not create or use the schema `carpool`. As a superuser, run "
                      "CREATE SCHEMA carpool AUTHORIZATION %s; or, if another role has made it, "
                      "GRANT that role TO %s",
                      role, role, role);
    PQfreemem(role);
    return message;
}

static struct own_schema_problem problem_of(const struct migrator *migrator)
{
    if (!has_failed(migrator)) {
        return (struct own_schema_problem){CARPOOL_OK, NULL};
    }
    if (error_meaning(migrator->result).status == CARPOOL_DENIED) {
        return (struct own_schema_problem){CARPOOL_DENIED,
                                           missing_right_message(migrator->session)};
    }
    const struct carpool_text reason = error_field(migrator->result, PG_DIAG_MESSAGE_PRIMARY);
    return (struct own_schema_problem){
        CARPOOL_UNAVAILABLE,
        memory_printf("cannot set up the schema `carpool`: %.*s",
                      TEXT_ARGS(reason.size > 0 ? reason : text_of("the connection was lost"))),
    };
}

struct own_schema_problem own_schema_migrate(PGconn *session, const char *const *functions)
{
    struct migrator migrator = {.session = session};
    run(&migrator, "BEGIN ISOLATION LEVEL READ COMMITTED;"
                   "SELECT pg_advisory_xact_lock(hashtext('carpool.version'))");
    long version = read_version(&migrator);
    if (version < 0) {
        create(&migrator);
        version = 0;
    }
    for (; version < migration_count; version++) {
        run(&migrator, migrations[version]);
        run(&migrator, "UPDATE carpool.version SET version = version + 1");
    }
    for (; *functions != NULL && version == migration_count; functions++) {
        apply_functions(&migrator, *functions);
    }
    run(&migrator, "COMMIT");
    struct own_schema_problem problem = problem_of(&migrator);
    if (has_failed(&migrator)) {
        PQclear(PQexec(session, "ROLLBACK"));
    } else if (version > migration_count) {
        problem = (struct own_schema_problem){CARPOOL_UNAVAILABLE, newer_message(version)};
    }
    PQclear(migrator.result);
    return problem;
}

char *own_schema_check(PGconn *session)
{
    struct migrator migrator = {.session = session};
    const long version = read_version(&migrator);
    PQclear(migrator.result);
    return version > migration_count ? newer_message(version) : NULL;
}
