/* A client's socket, with or without TLS, for a loop that watches it edge-triggered. Nothing here
 * blocks. */
#pragma once

#include <sys/types.h>

#include "server/front/http/net/tls.h"

enum {
    /* What socket_receive and socket_send give in place of a number of bytes. */
    SOCKET_WAITS = 0,
    SOCKET_ENDED = -1,

    SOCKET_RECORD_BYTES = 16 << 10,
};

struct http_socket {
    int fd;
    bool may_read;    /* false from when its input runs dry until the next event */
    bool has_hung_up; /* the client will send no more, though not all may be read yet */
    bool is_handshaking;
    bool lacks_certificate; /* under mutual TLS; known before the first byte is received */
    struct tls_session tls; /* zeroed without TLS */
};

/* Takes `fd`. `tls` may be NULL. The socket must not move. */
void socket_open(struct http_socket *socket, int fd, struct tls *tls);

/* epoll has reported `events`. */
void socket_notice(struct http_socket *socket, uint32_t events);

/* `size` is at least SOCKET_RECORD_BYTES. After SOCKET_WAITS, try again at once if `may_read`. */
ssize_t socket_receive(struct http_socket *socket, char *data, size_t size);

/* After SOCKET_WAITS the same bytes must be offered again. */
ssize_t socket_send(struct http_socket *socket, struct carpool_text bytes);

/* Tells the client that nothing more will come. What is received afterwards is fit only to drop. */
void socket_finish(struct http_socket *socket);

void socket_close(struct http_socket *socket);
