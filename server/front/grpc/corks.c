#include "server/front/grpc/corks.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "proto/record/wire.h"
#include "server/base/memory.h"
#include "server/front/grpc/sockets.h"

/* Should gRPC have closed the descriptor since, this fails, or briefly delays another socket. */
static void set_cork(int descriptor, int is_on)
{
    setsockopt(descriptor, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

void corks_note_reply(struct corks *corks, uint16_t account)
{
    uint8_t *count = &corks->reply_counts[account];
    if (*count == 0) {
        buffer_append(&corks->accounts, &account, sizeof account);
        *count = 1;
    } else if (*count == 1) {
        const int descriptor = sockets_descriptor_of(account);
        set_cork(descriptor, true);
        buffer_append(&corks->descriptors, &descriptor, sizeof descriptor);
        *count = 2;
    }
}

void corks_release(struct corks *corks)
{
    memory_require(!corks->accounts.failed && !corks->descriptors.failed);
    struct carpool_text rest = buffer_text(&corks->descriptors);
    for (int descriptor = 0; wire_take(&rest, &descriptor, sizeof descriptor);) {
        set_cork(descriptor, false);
    }
    rest = buffer_text(&corks->accounts);
    for (uint16_t account = 0; wire_take(&rest, &account, sizeof account);) {
        corks->reply_counts[account] = 0;
    }
    buffer_clear(&corks->descriptors);
    buffer_clear(&corks->accounts);
}

void corks_free(struct corks *corks)
{
    buffer_free(&corks->accounts);
    buffer_free(&corks->descriptors);
}
