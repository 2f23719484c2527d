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

bool handshake_send(int socket, enum verdict verdict, int descriptor)
{
    struct greeting greeting = {MAGIC, LAYOUT_VERSION, verdict};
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
