#include <errno.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/token.h"

static const char help[] =
    "Usage: carpool [--grpc HOST:PORT | --shm PATH] COMMAND\n"
    "Reads and writes through a running carpoold. With neither address, it uses the\n"
    "default socket if that exists, else gRPC at 127.0.0.1:5051.\n"
    "\n"
    "  get PIPELINE KEY... [--json-keys] [--bypass-cache]\n"
    "      Prints one JSON line a key, null if it is missing. A composite key is a\n"
    "      JSON array, such as '[\"acme\", 7]'. --bypass-cache reads the database.\n"
    "      --json-keys reads every KEY as JSON, so that 7 and '\"7\"' differ.\n"
    "  put PIPELINE [--op OP] [--expect VERSION] [--return] [--producer NAME] [JSON]\n"
    "      Writes an object or an array of them, or JSON Lines from standard input.\n"
    "      --op       upsert by default; one of:\n"
    "                " ARGUMENTS_OPS "\n"
    "      --expect   write only if this is the stored version\n"
    "      --return   print each row as it was written\n"
    "      --producer names the input, and makes it safe to run again: rows that took\n"
    "                 effect are DUPLICATE. Failed lines may be mended or removed, and\n"
    "                 lines added at the end. Any other change is refused\n"
    "      --growing  with --producer: writes lines as they come, as from tail -f,\n"
    "                 and does not wait for the input to end\n"
    "  describe [PIPELINE] [--json]\n"
    "      Shows the settings and fields of one pipeline, or of all.\n"
    "  evict PIPELINE [KEY...] [--json-keys]\n"
    "      Drops those keys from the pipeline's cache, or all that it holds.\n"
    "  job submit|look|watch|cancel PIPELINE ID [JSON] [--watch]\n"
    "      Prints the job's ticket. submit takes its input as an object, or from\n"
    "      standard input with `-`. watch, and submit --watch, wait until it has\n"
    "      ended, and fail unless it is done.\n"
    "  delay PIPELINE DURATION [--partition VALUE]\n"
    "      Sets how long writes may wait for company, such as 5ms or 0. The duration\n"
    "      `default` takes a partition's own delay away.\n"
    "  bench PIPELINE --read|--write [--keys N] [--in-flight N] [--seconds N]\n"
    "                 [--op OP] [--producer NAME] [--json] [--yes]\n"
    "      Measures single-key calls on keys 1 to N (1000 keys, 256 in flight, 5 s).\n"
    "      --write overwrites those rows, so it asks first unless --yes is given.\n"
    "\n"
    "  --timeout DURATION   each call's deadline; by default the pipeline's\n"
    "  --token-file PATH    holds the token; by default it is CARPOOL_TOKEN's value\n"
    "  --tls                gRPC over TLS; each of the next four implies it\n"
    "  --ca-file PATH       who vouches for the server; by default the system's list\n"
    "  --cert-file PATH     the client's certificate, for mutual TLS\n"
    "  --key-file PATH      that certificate's key\n"
    "  --server-name NAME   what the server's certificate must name, if not HOST\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 for OK, STALE, DUPLICATE and a read's miss; 1 if anything failed;\n"
    "2 for wrong usage.\n";

static enum exit_code (*const runners[])(struct carpool_client *, const struct arguments *) = {
    [COMMAND_GET] = get_run,     [COMMAND_PUT] = put_run,     [COMMAND_DESCRIBE] = describe_run,
    [COMMAND_EVICT] = evict_run, [COMMAND_DELAY] = delay_run, [COMMAND_JOB] = job_run,
    [COMMAND_BENCH] = bench_run,
};

static enum exit_code run_command(const struct arguments *arguments, const char *token)
{
    struct carpool_options options = arguments->client;
    options.token = token;
    if (arguments->command == COMMAND_BENCH) {
        options.max_calls = arguments->in_flight;
        options.producer = arguments->producer;
    }
    const char *problem = carpool_options_problem(&options);
    if (problem != NULL) {
        complain("%s", problem);
        return EXIT_USAGE;
    }
    struct carpool_client *client = carpool_open(&options);
    if (client == NULL) {
        complain("cannot make a client: %s", strerror(errno));
        return EXIT_FAILED;
    }
    const enum exit_code code = runners[arguments->command](client, arguments);
    carpool_close(client);
    return code;
}

static enum exit_code run(const struct arguments *arguments)
{
    if (arguments->help) {
        (void)fputs(help, stdout);
        return EXIT_DONE;
    }
    if (arguments->version) {
        printf("carpool %s\n", carpool_version());
        return EXIT_DONE;
    }
    char *token = NULL;
    const enum exit_code code =
        token_find(arguments->token_file, &token) ? run_command(arguments, token) : EXIT_USAGE;
    free(token);
    return code;
}

int main(int argc, char **argv)
{
    (void)setvbuf(stderr, NULL, _IOLBF, 0);
    struct arguments arguments;
    if (!arguments_parse(&arguments, argc, argv)) {
        complain("see carpool --help");
        return EXIT_USAGE;
    }
    const enum exit_code code = run(&arguments);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return (int)code;
}
