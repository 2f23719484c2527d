/* A client's socket, with or without TLS, for a loop that watches it edge-triggered. Nothing here
 * blocks. */
#pragma once

#include <sys/types.h>

#include "server/front/http/tls.h"

enum {
    /* What stream_receive and stream_send give in place of a number of bytes. */
    STREAM_WAITS = 0,
    STREAM_ENDED = -1,

    STREAM_RECORD_BYTES = 16 << 10,
};

struct stream {
    int fd;
    bool may_read;    /* false from when its input runs dry until the next event */
    bool has_hung_up; /* the client will send no more, though not all may be read yet */
    bool is_handshaking;
    bool lacks_certificate; /* under mutual TLS; known before the first byte is received */
    struct tls_session tls; /* zeroed without TLS */
};

/* Takes `fd`. `tls` may be NULL. The stream must not move. */
void stream_open(struct stream *stream, int fd, struct tls *tls);

/* epoll has reported `events`. */
void stream_notice(struct stream *stream, uint32_t events);

/* `size` is at least STREAM_RECORD_BYTES. After STREAM_WAITS, try again at once if `may_read`. */
ssize_t stream_receive(struct stream *stream, char *data, size_t size);

/* After STREAM_WAITS the same bytes must be offered again. */
ssize_t stream_send(struct stream *stream, struct carpool_text bytes);

/* Tells the client that nothing more will come. What is received afterwards is fit only to drop. */
void stream_finish(struct stream *stream);

void stream_close(struct stream *stream);
