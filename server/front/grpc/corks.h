/* gRPC writes each reply to its socket at once, and a packet costs as much as all the rest of a
 * unary call. So while a batch's replies are written, the kernel is told to gather those that go to
 * one connection. The door's thread only. */
#pragma once

#include "proto/base/buffer.h"

/* Starts zeroed. */
struct corks {
    uint8_t reply_counts[UINT16_MAX + 1]; /* by account, since the last release; they stop at 2 */
    struct buffer accounts;               /* those with a count */
    struct buffer descriptors;            /* those corked */
};

/* Before each reply. A connection's first leaves at once, so a lone caller pays nothing. */
void corks_note_reply(struct corks *corks, uint16_t account);

/* After the last. */
void corks_release(struct corks *corks);

void corks_free(struct corks *corks);
