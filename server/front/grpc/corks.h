/* gRPC writes each reply to its socket at once, and a packet costs as much as all the rest of a
 * unary call. So while a batch's replies are written, the kernel is told to gather those that go to
 * one connection. The door's thread only. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
struct corks {
    struct cork {
        uint32_t reply_count; /* since the last release */
        int descriptor;
    } by_port[UINT16_MAX + 1];
    uint16_t ports[UINT16_MAX + 1]; /* those with a count */
    size_t port_count;
};

/* Before each reply. A connection's first leaves at once, so a lone caller pays nothing. */
void corks_note_reply(struct corks *corks, uint16_t port);

/* After the last. */
void corks_release(struct corks *corks);
