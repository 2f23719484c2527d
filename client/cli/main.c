#include <errno.h>

#include "client/cli/commands.h"

static const char help[] =
    "Usage: carpool [--grpc HOST:PORT | --shm PATH] COMMAND\n"
    "Reads and writes through a running carpoold. With neither address, it uses the\n"
    "default socket if that exists, else gRPC at 127.0.0.1:5051.\n"
    "\n"
    "  get PIPELINE KEY...\n"
    "      Prints one JSON line a key, null if it is missing. A composite key is a\n"
    "      JSON array, such as '[\"acme\", 7]'.\n"
    "  put PIPELINE [--op OP] [--expect VERSION] [--return] [JSON]\n"
    "      Writes an object or an array of them, or JSON Lines from standard input.\n"
    "      --op       upsert (default), upsert_replace, insert, merge, replace, delete\n"
    "      --expect   write only if this is the stored version\n"
    "      --return   print each row as it was written\n"
    "  describe [PIPELINE] [--json]\n"
    "      Shows the settings and fields of one pipeline, or of all.\n"
    "  delay PIPELINE DURATION [--partition VALUE]\n"
    "      Sets how long writes may wait for company, such as 5ms or 0. The duration\n"
    "      `default` takes a partition's own delay away.\n"
    "  bench PIPELINE --read|--write [--keys N] [--in-flight N] [--seconds N]\n"
    "                 [--op OP] [--json] [--yes]\n"
    "      Measures single-key calls on keys 1 to N (1000 keys, 256 in flight, 5 s).\n"
    "      --write overwrites those rows, so it asks first unless --yes is given.\n"
    "\n"
    "  --timeout DURATION   each call's deadline; by default the pipeline's\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 for OK, STALE, DUPLICATE and a read's miss; 1 if anything failed;\n"
    "2 for wrong usage.\n";

static enum exit_code (*const runners[])(struct carpool_client *, const struct arguments *) = {
    [COMMAND_GET] = get_run,     [COMMAND_PUT] = put_run,     [COMMAND_DESCRIBE] = describe_run,
    [COMMAND_DELAY] = delay_run, [COMMAND_BENCH] = bench_run,
};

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
    struct carpool_options options = arguments->client;
    options.max_calls = arguments->command == COMMAND_BENCH ? arguments->in_flight : 0;
    struct carpool_client *client = carpool_open(&options);
    if (client == NULL) {
        complain("cannot make a client: %s", strerror(errno));
        return EXIT_FAILED;
    }
    const enum exit_code code = runners[arguments->command](client, arguments);
    carpool_close(client);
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
