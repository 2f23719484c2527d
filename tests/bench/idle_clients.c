/* Attaches clients over both transports, has each read once, says "ready", and waits for a signal.
 */
#include <err.h>
#include <unistd.h>

#include "client/carpool.h"

enum {
    CLIENTS_PER_TRANSPORT = 8,
};

static void attach(const struct carpool_options *options)
{
    struct carpool_reply reply = {0};
    struct carpool_client *client = carpool_open(options);
    if (client == NULL) {
        err(1, "cannot open a client");
    }
    if (carpool_get(client, "prices", carpool_integer(1), &reply) != CARPOOL_OK) {
        errx(1, "the read was answered %s", carpool_status_name(reply.outcome.status));
    }
    carpool_reply_free(&reply);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        errx(2, "usage: SOCKET HOST:PORT");
    }
    for (int i = 0; i < CLIENTS_PER_TRANSPORT; i++) {
        attach(&(struct carpool_options){.shm = argv[1]});
        attach(&(struct carpool_options){.grpc = argv[2]});
    }
    warnx("ready");
    pause();
    return 0;
}
