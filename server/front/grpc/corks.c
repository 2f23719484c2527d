#include "server/front/grpc/corks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "server/front/grpc/sockets.h"

/* Should gRPC have closed the descriptor since, this fails, or briefly delays another socket. */
static void set_cork(int descriptor, int is_on)
{
    setsockopt(descriptor, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

void corks_note_reply(struct corks *corks, uint16_t port)
{
    struct cork *cork = &corks->by_port[port];
    cork->reply_count++;
    if (cork->reply_count == 1) {
        corks->ports[corks->port_count++] = port;
    } else if (cork->reply_count == 2) {
        cork->descriptor = sockets_descriptor_of(port);
        set_cork(cork->descriptor, true);
    }
}

void corks_release(struct corks *corks)
{
    for (size_t i = 0; i < corks->port_count; i++) {
        struct cork *cork = &corks->by_port[corks->ports[i]];
        if (cork->reply_count >= 2) {
            set_cork(cork->descriptor, false);
        }
        cork->reply_count = 0;
    }
    corks->port_count = 0;
}
