/* carpoold: reads the settings, puts the parts together, runs them and takes them apart. */
#include <signal.h>
#include <sodium/core.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "server/backend/cache/caches.h"
#include "server/backend/pg/postgres.h"
#include "server/backend/plugin/plugins.h"
#include "server/base/memory.h"
#include "server/config/options.h"
#include "server/core/core.h"
#include "server/dev/dev.h"
#include "server/engine/engine.h"
#include "server/front/grpc/door.h"
#include "server/front/http/door.h"
#include "server/front/shm/door.h"
#include "server/jobs/jobs.h"
#include "server/log/log.h"
#include "server/ops/metrics.h"
#include "server/ops/traces.h"
#include "server/tokens/tokens.h"

enum {
    EXIT_USAGE = 2,
};

/* A part that has not been opened is NULL. */
struct server {
    struct config config;
    struct dev *dev;
    struct traces *traces;
    struct core *core;
    struct engine *engine;
    struct tokens *tokens;
    struct plugins *plugins;
    struct postgres *postgres;
    struct caches *caches;
    struct jobs *jobs;
    struct metrics metrics;
    struct shm_door *shm;
    struct grpc_door *grpc;
    struct http_door *http;
};

/* A part of start-up. NULL, or why it cannot go on. */
typedef char *step(struct server *server);

static char *take_steps(struct server *server, step *const *steps)
{
    char *error = NULL;
    for (; *steps != NULL && error == NULL; steps++) {
        error = (*steps)(server);
    }
    return error;
}

/* Blocked whenever a thread may start, so that all inherit that and only the engine takes them. */
static void mask_stop_signals(int how)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(how, &stops, NULL);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static char *configure_log(const struct options *options)
{
    if (options->log_level != NULL && !log_set_level(options->log_level)) {
        return memory_string("--log-level must be debug, info, warn or error");
    }
    if (options->log_format != NULL && !log_set_format(options->log_format)) {
        return memory_string("--log-format must be text or json");
    }
    return NULL;
}

static char *configure(struct server *server, const struct options *options)
{
    config_init(&server->config);
    const bool serves_examples = options->dev && options->config_path == NULL;
    char *error = serves_examples ? dev_add_examples(&server->config) : NULL;
    if (error == NULL) {
        error = options_apply(options, &server->config);
    }
    if (error == NULL && options->dev) {
        server->dev = dev_start(options->data_dir, &server->config, &error);
    }
    return error;
}

static char *check_tls(struct server *server)
{
    return http_door_check(&server->config);
}

static char *open_engine(struct server *server)
{
    char *error = NULL;
    server->core = core_new();
    server->engine = engine_new(server->core, server->config.drain_delay_us);
    server->tokens = tokens_open(server->engine, &server->config, &error);
    return error;
}

/* Loading a plug-in's libraries may start threads. */
static char *open_plugins(struct server *server)
{
    char *error = NULL;
    mask_stop_signals(SIG_BLOCK);
    server->plugins = plugins_open(server->engine, &server->config, &error);
    return error;
}

/* Starts no thread. It can wait long on the database, and meanwhile a signal simply ends us. */
static char *open_database(struct server *server)
{
    char *error = NULL;
    mask_stop_signals(SIG_UNBLOCK);
    server->postgres = postgres_open(server->engine, &server->config, &error);
    if (error == NULL) {
        server->caches = caches_open(server->engine, &server->config, server->postgres, &error);
    }
    mask_stop_signals(SIG_BLOCK);
    return error;
}

static char *open_ops(struct server *server)
{
    char *error = NULL;
    server->traces = traces_open(server->config.traces, &error);
    if (server->traces != NULL) {
        core_set_observer(server->core, traces_observer(server->traces));
    }
    server->metrics = (struct metrics){server->core, server->postgres, server->traces};
    return error;
}

static char *open_doors(struct server *server)
{
    const struct listen_config *listen = &server->config.listen;
    char *error = NULL;
    if (listen->grpc != NULL) {
        server->grpc = grpc_door_open(server->engine, &server->config, &error);
    }
    if (listen->shm != NULL && error == NULL) {
        server->shm = shm_door_open(server->engine, listen->shm, listen->shm_mode, &error);
    }
    if (listen->http != NULL && error == NULL) {
        server->http = http_door_open(server->engine, &server->config, &server->metrics, &error);
    }
    return error;
}

static char *open_jobs(struct server *server)
{
    char *error = NULL;
    server->jobs =
        jobs_open(server->engine, &server->config, server->postgres, server->plugins, &error);
    return error;
}

static char *start_caches(struct server *server)
{
    return caches_start(server->caches);
}

static char *serve(struct server *server)
{
    static step *const steps[] = {start_caches, open_jobs, open_doors, NULL};
    char *error = take_steps(server, steps);
    if (error != NULL) {
        engine_halt(server->engine);
        return error;
    }
    log_info("ready");
    log_start();
    engine_run(server->engine);
    return NULL;
}

static void close_doors(struct server *server)
{
    if (server->http != NULL) {
        http_door_close(server->http);
    }
    if (server->grpc != NULL) {
        grpc_door_close(server->grpc);
    }
    if (server->shm != NULL) {
        shm_door_close(server->shm);
    }
}

static void close_server(struct server *server)
{
    close_doors(server);
    jobs_close(server->jobs);
    caches_close(server->caches);
    if (server->postgres != NULL) {
        postgres_close(server->postgres);
    }
    if (server->plugins != NULL) {
        plugins_close(server->plugins);
    }
    tokens_close(server->tokens);
    if (server->engine != NULL) {
        engine_free(server->engine);
        core_free(server->core);
    }
    traces_close(server->traces);
    dev_stop(server->dev);
    config_free(&server->config);
}

static int run(const struct options *options)
{
    static step *const steps[] = {check_tls,     open_engine, open_plugins,
                                  open_database, open_ops,    NULL};
    (void)signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    memory_require(sodium_init() >= 0);
    struct server server = {0};
    char *error = configure(&server, options);
    if (error == NULL) {
        error = take_steps(&server, steps);
    }
    if (error == NULL && !options->check) {
        error = serve(&server);
    }
    const int status = error == NULL ? EXIT_SUCCESS : EXIT_FAILURE;
    if (error != NULL) {
        log_error("%s", error);
    } else if (options->check) {
        puts("the configuration is valid");
    }
    free(error);
    close_server(&server);
    return status;
}

int main(int argc, char **argv)
{
    struct options options;
    char *wrong_usage = options_parse(&options, argc, (const char *const *)argv);
    if (wrong_usage == NULL) {
        wrong_usage = configure_log(&options);
    }
    int status = EXIT_SUCCESS;
    if (wrong_usage != NULL) {
        (void)fprintf(stderr, "carpoold: %s\nSee carpoold --help.\n", wrong_usage);
        status = EXIT_USAGE;
    } else if (options.help) {
        (void)fputs(options_help, stdout);
    } else if (options.version) {
        puts("carpoold " CARPOOL_VERSION);
    } else {
        status = run(&options);
    }
    free(wrong_usage);
    options_free(&options);
    return status;
}
