/* The two greetings that open a connection. The client's names its layout version; the server's
 * gives a verdict and, with a welcome, the segment's descriptor. Their form is the same in every
 * version. Nothing here blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The position is the number on the wire, so only append. */
enum verdict {
    VERDICT_WELCOME, /* also what a client sends */
    VERDICT_WRONG_VERSION,
    VERDICT_DENIED,
    VERDICT_FULL,
};

struct greeting {
    char magic[8];
    uint32_t layout_version;
    uint32_t verdict;
};

enum handshake_result {
    HANDSHAKE_GREETED,
    HANDSHAKE_NOT_YET,
    HANDSHAKE_HUNG_UP,
    HANDSHAKE_STRANGER, /* the peer sent something else */
};

/* `descriptor` goes along unless it is -1. False, with errno set, if it could not be sent. */
bool handshake_send(int socket, enum verdict verdict, int descriptor);

/* With `descriptor` NULL, any that came along is dropped. Otherwise it is set whatever the result,
 * to -1 or to a descriptor for the caller to close. */
[[nodiscard]] enum handshake_result handshake_receive(int socket, struct greeting *greeting,
                                                      int *descriptor);
