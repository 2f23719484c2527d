#include "shm/handshake.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "shm/layout.h"

#define MAGIC "CARPOOL"

static_assert(sizeof(struct greeting) == 16, "the greeting is fixed");

struct one_descriptor {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

bool handshake_greet(int socket, const char *token)
{
    const size_t size = token == NULL ? 0 : strlen(token);
    struct greeting greeting = {MAGIC, LAYOUT_VERSION, {.token_bytes = (uint32_t)size}};
    struct iovec parts[] = {{&greeting, sizeof greeting}, {(char *)token, size}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) ==
           (ssize_t)(sizeof greeting + size);
}

bool handshake_send(int socket, enum handshake_verdict verdict, int descriptor)
{
    struct greeting greeting = {MAGIC, LAYOUT_VERSION, {.verdict = verdict}};
    struct iovec body = {&greeting, sizeof greeting};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    struct one_descriptor control = {0};
    if (descriptor >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof control.bytes;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof greeting;
}

static void take_descriptor(const struct msghdr *message, int *descriptor)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (header != NULL && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof *descriptor)) {
        memcpy(descriptor, CMSG_DATA(header), sizeof *descriptor);
    }
}

enum handshake_result handshake_receive(int socket, struct greeting *greeting, int *descriptor)
{
    struct iovec body = {greeting, sizeof *greeting};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    struct one_descriptor control = {0};
    if (descriptor != NULL) {
        *descriptor = -1;
        message.msg_control = control.bytes;
        /* Without the padding, where the kernel would put a second descriptor. */
        message.msg_controllen = CMSG_LEN(sizeof *descriptor);
    }
    const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
        return HANDSHAKE_NOT_YET;
    }
    if (size <= 0) {
        return HANDSHAKE_HUNG_UP;
    }
    if (descriptor != NULL) {
        take_descriptor(&message, descriptor);
    }
    const bool greeted =
        size == sizeof *greeting && memcmp(greeting->magic, MAGIC, sizeof greeting->magic) == 0;
    return greeted ? HANDSHAKE_GREETED : HANDSHAKE_STRANGER;
}

bool handshake_receive_token(int socket, const struct greeting *greeting,
                             char token[static HANDSHAKE_MAX_TOKEN_BYTES])
{
    const size_t size = greeting->token_bytes;
    return size == 0 || (size <= HANDSHAKE_MAX_TOKEN_BYTES &&
                         recv(socket, token, size, MSG_DONTWAIT) == (ssize_t)size);
}
