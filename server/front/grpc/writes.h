/* The writes that callers have yet to take, so that those who have stopped reading can be dropped
 * while memory is short. The door's thread only. */
#pragma once

#include "proto/grpc/link.h"

struct loop;

/* Embed it, and take its link off the list once the write is done. */
struct pending_write {
    struct list link;
    grpc_call *rpc;
    int64_t started_us;
};

void writes_start(struct loop *loop, struct pending_write *write, grpc_call *rpc);

/* Each turn. */
void writes_cancel_stalled(struct loop *loop);
