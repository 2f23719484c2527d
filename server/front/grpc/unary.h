/* Every method of carpool.v1.Carpool but Stream. A quick call costs two events: its arrival, with
 * its message, and the end of the one batch that replies. */
#pragma once

#include "server/front/grpc/loop.h"

/* Before the server starts. */
void unary_register(struct loop *loop);

/* Takes calls from now until the server shuts down. */
void unary_serve(struct loop *loop);

/* Each turn: starts watching for the cancellation of calls that have proved slow. */
void unary_watch_slow_calls(struct loop *loop);
