#include "server/front/grpc/writes.h"

#include "server/front/grpc/loop.h"
#include "server/log/log.h"

void writes_start(struct loop *loop, struct pending_write *write, grpc_call *rpc)
{
    write->rpc = rpc;
    write->started_us = loop->now_us;
    list_append(&loop->writes, &write->link);
}

void writes_cancel_stalled(struct loop *loop)
{
    if (quota_used_bytes(&loop->quota) < QUOTA_SHORT_BYTES) {
        return;
    }
    LIST_EACH (link, &loop->writes) {
        const struct pending_write *write = CONTAINER_OF(link, struct pending_write, link);
        if (loop->now_us < write->started_us + QUOTA_STALLED_US) {
            return;
        }
        list_remove(link);
        log_warn("gRPC is short of memory, and ends a call whose answers are not being read");
        grpc_call_cancel(write->rpc, NULL);
    }
}
