#include "server/dev/cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libpq-fe.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/log/log.h"

#define DATA "postgres"
#define UNFINISHED_DATA "postgres.new"
#define LOG "postgres.log"
#define INSTALLATIONS "/usr/lib/postgresql/"

enum {
    POLL_US = 20000,
    PATIENCE_POLLS = 120 * 1000000 / POLL_US, /* recovery after a crash can take a while */
    MAX_HOST_BYTES = 90,                      /* leaves room for the socket's name in sun_path */
    LOG_TAIL_BYTES = 600,
};

static char *failure(const struct cluster *cluster, const char *verb, const char *name)
{
    return memory_printf("cannot %s %s/%s: %s", verb, cluster->folder, name, strerror(errno));
}

static char *program_failure(const struct cluster *cluster, const char *what)
{
    char tail[LOG_TAIL_BYTES];
    const off_t size = lseek(cluster->setup.log_fd, 0, SEEK_END);
    const ssize_t got = pread(cluster->setup.log_fd, tail, sizeof tail,
                              size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
    return memory_printf("%s; %s/" LOG " ends: %.*s", what, cluster->folder,
                         got > 0 ? (int)got - 1 : 0, tail);
}

static bool has(const struct cluster *cluster, const char *name)
{
    return faccessat(cluster->folder_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Failures show when the folder is opened. */
static void make_folders(const char *folder)
{
    char *path = memory_string(folder);
    for (char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    free(path);
}

static char *claim_folder(struct cluster *cluster, const char *folder)
{
    make_folders(folder);
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) ||
        (cluster->folder = realpath(folder, NULL)) == NULL ||
        (cluster->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        return memory_printf("cannot keep data in %s: %s; pass another --data-dir", folder,
                             strerror(errno));
    }
    if (flock(cluster->folder_fd, LOCK_EX | LOCK_NB) != 0) {
        return memory_printf("another carpoold --dev is using %s; stop it, or pass another "
                             "--data-dir",
                             cluster->folder);
    }
    if (has(cluster, "PG_VERSION")) {
        return memory_printf("%s is a PostgreSQL data folder; pass a --data-dir of Carpool's own",
                             cluster->folder);
    }
    cluster->setup.log_fd =
        openat(cluster->folder_fd, LOG,
               O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    return cluster->setup.log_fd < 0 ? failure(cluster, "write", LOG) : NULL;
}

/* The newest installation whose major version matches the pattern, or NULL. */
static char *find_programs(const char *major)
{
    char *pattern = memory_printf(INSTALLATIONS "%s/bin/postgres", major);
    glob_t found = {0};
    const char *newest = NULL;
    const size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        if (newest == NULL || strverscmp(found.gl_pathv[i], newest) > 0) {
            newest = found.gl_pathv[i];
        }
    }
    char *programs =
        newest != NULL ? memory_printf("%.*s", (int)(basename(newest) - newest), newest) : NULL;
    globfree(&found);
    free(pattern);
    return programs;
}

static char *choose_programs(struct cluster *cluster)
{
    char major[16] = "*";
    const int version_fd = openat(cluster->folder_fd, DATA "/PG_VERSION", O_RDONLY | O_CLOEXEC);
    if (version_fd >= 0) {
        const ssize_t size = read(version_fd, major, sizeof major - 1);
        major[size > 0 ? strspn(major, "0123456789.") : 0] = '\0';
        close(version_fd);
    }
    cluster->programs = find_programs(major);
    if (cluster->programs != NULL) {
        return NULL;
    }
    if (version_fd < 0) {
        return memory_string("--dev needs PostgreSQL's server in " INSTALLATIONS "; run "
                             "deploy/install-deps.sh, or install the package postgresql");
    }
    return memory_printf("%s was made by PostgreSQL %s, which is not installed; install "
                         "postgresql-%s, or pass another --data-dir",
                         cluster->folder, major, major);
}

static void close_data(struct cluster *cluster)
{
    if (cluster->setup.folder_fd >= 0) {
        close(cluster->setup.folder_fd);
    }
    cluster->setup.folder_fd = -1;
}

/* Children inherit this lock, so it is free only once the last of an earlier run's has ended. */
static char *open_data(struct cluster *cluster, const char *name)
{
    close_data(cluster);
    const int fd =
        openat(cluster->folder_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    cluster->setup.folder_fd = fd;
    if (fd < 0 || fstat(fd, &status) != 0) {
        return failure(cluster, "open", name);
    }
    cluster->setup.user = status.st_uid;
    cluster->setup.group = status.st_gid;
    for (int polls = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; polls++) {
        if (polls == 0) {
            log_info("waiting for an earlier run's PostgreSQL to stop");
        } else if (polls == PATIENCE_POLLS) {
            return memory_printf("PostgreSQL is still running in %s/%s; stop it", cluster->folder,
                                 name);
        }
        usleep(POLL_US);
    }
    return NULL;
}

/* As its owner and not as root, which must not walk a tree that another user can change. */
static char *discard_unfinished(struct cluster *cluster)
{
    log_warn("an earlier run was interrupted while making its database; starting afresh");
    char *error = open_data(cluster, UNFINISHED_DATA);
    if (error != NULL) {
        return error;
    }
    const char *const arguments[] = {"find", "-H", CHILD_FOLDER, "-mindepth", "1", "-delete", NULL};
    if (!child_wait(child_start(&cluster->setup, arguments)) ||
        unlinkat(cluster->folder_fd, UNFINISHED_DATA, AT_REMOVEDIR) != 0) {
        return memory_printf("cannot clear %s/" UNFINISHED_DATA "; remove it", cluster->folder);
    }
    return NULL;
}

/* PostgreSQL refuses to run as root, so root hands the data to the package's user. */
static char *make_data_folder(struct cluster *cluster)
{
    if (mkdirat(cluster->folder_fd, UNFINISHED_DATA, 0700) != 0) {
        return failure(cluster, "make", UNFINISHED_DATA);
    }
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam("postgres");
        if (user == NULL) {
            return memory_string("as root, --dev needs the user postgres; install postgresql");
        }
        if (fchownat(cluster->folder_fd, UNFINISHED_DATA, user->pw_uid, user->pw_gid,
                     AT_SYMLINK_NOFOLLOW) != 0) {
            return failure(cluster, "give the user postgres", UNFINISHED_DATA);
        }
    }
    return open_data(cluster, UNFINISHED_DATA);
}

static char *run_initdb(struct cluster *cluster)
{
    char *initdb = memory_printf("%sinitdb", cluster->programs);
    const char *const arguments[] = {
        initdb,
        "--pgdata",
        CHILD_FOLDER,
        "--username=carpool",
        "--auth-local=trust",
        "--auth-host=reject",
        "--encoding=UTF8",
        "--locale=C.UTF-8",
        NULL,
    };
    const bool made = child_wait(child_start(&cluster->setup, arguments));
    free(initdb);
    if (!made) {
        return program_failure(cluster, "initdb failed");
    }
    if (renameat(cluster->folder_fd, UNFINISHED_DATA, cluster->folder_fd, DATA) != 0) {
        return failure(cluster, "make", DATA);
    }
    return NULL;
}

static char *create(struct cluster *cluster)
{
    char *error = has(cluster, UNFINISHED_DATA) ? discard_unfinished(cluster) : NULL;
    if (error != NULL) {
        return error;
    }
    log_info("making a database in %s", cluster->folder);
    error = make_data_folder(cluster);
    return error != NULL ? error : run_initdb(cluster);
}

/* A path that is too long for a socket, or would need quoting, is reached through our descriptor.
 */
static char *conninfo_of(const struct cluster *cluster)
{
    char *host = memory_printf("%s/" DATA, cluster->folder);
    if (strlen(host) > MAX_HOST_BYTES || strpbrk(host, " \t\n\r\f\v,'\"\\") != NULL) {
        free(host);
        host = memory_printf("/proc/%d/fd/%d", getpid(), cluster->setup.folder_fd);
    }
    char *conninfo = memory_printf("host=%s port=5432 user=carpool dbname=postgres", host);
    free(host);
    return conninfo;
}

static char *run_server(struct cluster *cluster)
{
    char *postgres = memory_printf("%spostgres", cluster->programs);
    const char *const arguments[] = {
        postgres,     "-D",          CHILD_FOLDER,          "-k",
        CHILD_FOLDER, "--port=5432", "--listen-addresses=", "--wal-level=logical",
        NULL,
    };
    cluster->server = child_start(&cluster->setup, arguments);
    free(postgres);
    if (cluster->server < 0) {
        return memory_printf("cannot start PostgreSQL: %s", strerror(errno));
    }
    cluster->conninfo = conninfo_of(cluster);
    for (int polls = 0; polls < PATIENCE_POLLS; polls++) {
        if (child_has_ended(cluster->server)) {
            cluster->server = -1;
            break;
        }
        if (PQping(cluster->conninfo) == PQPING_OK) {
            return NULL;
        }
        usleep(POLL_US);
    }
    return program_failure(cluster, "PostgreSQL did not start");
}

char *cluster_start(struct cluster *cluster, const char *folder)
{
    *cluster =
        (struct cluster){.folder_fd = -1, .setup = {.folder_fd = -1, .log_fd = -1}, .server = -1};
    char *error = claim_folder(cluster, folder);
    if (error == NULL) {
        error = choose_programs(cluster);
    }
    if (error == NULL) {
        error = has(cluster, DATA) ? open_data(cluster, DATA) : create(cluster);
    }
    return error != NULL ? error : run_server(cluster);
}

void cluster_stop(struct cluster *cluster)
{
    if (cluster->server > 0) {
        kill(cluster->server, SIGINT); /* the fast shutdown, which does not wait for a psql */
        child_wait(cluster->server);
    }
    close_data(cluster);
    if (cluster->setup.log_fd >= 0) {
        close(cluster->setup.log_fd);
    }
    if (cluster->folder_fd >= 0) {
        close(cluster->folder_fd);
    }
    free(cluster->conninfo);
    free(cluster->programs);
    free(cluster->folder);
}
