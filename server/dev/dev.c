#include "server/dev/dev.h"

#include <libpq-fe.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/dev/cluster.h"
#include "server/dev/examples.h"
#include "server/log/log.h"

struct dev {
    struct cluster cluster;
};

char *dev_add_examples(struct config *config)
{
    char *mistake = NULL;
    for (size_t i = 0; i < example_count && mistake == NULL; i++) {
        mistake = config_add_yaml(config, text_of(examples[i].yaml));
    }
    return mistake;
}

static char *default_folder(void)
{
    const char *data_home = getenv("XDG_DATA_HOME");
    if (data_home != NULL && data_home[0] == '/') {
        return memory_printf("%s/carpool/dev", data_home);
    }
    const char *home = getenv("HOME");
    if (home == NULL) {
        const struct passwd *user = getpwuid(geteuid());
        home = user != NULL ? user->pw_dir : "";
    }
    return memory_printf("%s/.local/share/carpool/dev", home);
}

/* They describe some other database, and PGHOSTADDR would even lead our connections to it. */
static void forget_pg_variables(void)
{
    for (size_t i = 0; environ[i] != NULL;) {
        const char *equals = strchr(environ[i], '=');
        if (strncmp(environ[i], "PG", 2) != 0 || equals == NULL) {
            i++;
            continue;
        }
        char *name = memory_printf("%.*s", (int)(equals - environ[i]), environ[i]);
        unsetenv(name);
        free(name);
    }
}

static bool run_sql(PGconn *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    const bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done;
}

static char *make_tables(const char *conninfo)
{
    /* The role is named as Carpool's own schema is, so by default new tables would go there. */
    static const char settings[] = "ALTER ROLE carpool SET search_path = public;"
                                   "SET search_path = public; SET client_min_messages = warning";
    PGconn *connection = PQconnectdb(conninfo);
    bool made = PQstatus(connection) == CONNECTION_OK && run_sql(connection, settings);
    for (size_t i = 0; i < example_count && made; i++) {
        made = examples[i].sql == NULL || run_sql(connection, examples[i].sql);
    }
    char *error =
        made ? NULL
             : memory_printf("cannot make the examples' tables: %s", PQerrorMessage(connection));
    PQfinish(connection);
    return error;
}

struct dev *dev_start(const char *data_dir, struct config *config, char **error)
{
    forget_pg_variables();
    struct dev *dev = memory_new(1, sizeof *dev);
    char *folder = data_dir != NULL ? memory_string(data_dir) : default_folder();
    *error = cluster_start(&dev->cluster, folder);
    free(folder);
    if (*error == NULL) {
        *error = make_tables(dev->cluster.conninfo);
    }
    if (*error != NULL) {
        dev_stop(dev);
        return NULL;
    }
    log_info("PostgreSQL keeps its data in %s; to look inside: psql '%s'", dev->cluster.folder,
             dev->cluster.conninfo);
    config->database = dev->cluster.conninfo;
    config->pooler = false;
    return dev;
}

void dev_stop(struct dev *dev)
{
    if (dev != NULL) {
        cluster_stop(&dev->cluster);
        free(dev);
    }
}
