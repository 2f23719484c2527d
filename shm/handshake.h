/* The two greetings that open a connection. The client's names its layout version, and may bring a
 * token; the server's gives a verdict and, with a welcome, the segment's descriptor. Their form is
 * the same in every version. Nothing here blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The position is the number on the wire, so only append. */
enum handshake_verdict {
    VERDICT_WELCOME,
    VERDICT_WRONG_VERSION,
    VERDICT_DENIED,
    VERDICT_FULL,
};

enum {
    HANDSHAKE_MAX_TOKEN_BYTES = 4096,
};

struct greeting {
    char magic[8];
    uint32_t layout_version;
    union {
        uint32_t verdict;     /* the server's */
        uint32_t token_bytes; /* the client's; they follow in the same write */
    };
};

enum handshake_result {
    HANDSHAKE_GREETED,
    HANDSHAKE_NOT_YET,
    HANDSHAKE_HUNG_UP,
    HANDSHAKE_STRANGER, /* the peer sent something else */
};

/* The client's greeting. `token` may be NULL. False, with errno set, if it could not be sent. */
bool handshake_greet(int socket, const char *token);

/* The server's. `descriptor` goes along unless it is -1. False, with errno set, if it could not be
 * sent. */
bool handshake_send(int socket, enum handshake_verdict verdict, int descriptor);

/* With `descriptor` NULL, any that came along is dropped. Otherwise it is set whatever the result,
 * to -1 or to a descriptor for the caller to close. */
[[nodiscard]] enum handshake_result handshake_receive(int socket, struct greeting *greeting,
                                                      int *descriptor);

/* After a client's greeting: its `token_bytes`. False if they are too many, or did not come. */
[[nodiscard]] bool handshake_receive_token(int socket, const struct greeting *greeting,
                                           char token[static HANDSHAKE_MAX_TOKEN_BYTES]);
