#include "server/front/local_users.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/config/config.h"
#include "server/core/call/access.h"

enum {
    /* In every network namespace. Naming it also finds a socket that is bound to it. */
    LOOPBACK_INTERFACE = 1,
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct diag_question {
    struct nlmsghdr header;
    struct inet_diag_req_v2 request;
};

/* The kernel's answer goes on with attributes, which are cut off. */
struct diag_answer {
    struct nlmsghdr header;
    struct inet_diag_msg socket;
};

char *local_users_open(struct local_users *users, const struct config *config)
{
    *users = (struct local_users){
        .admits_all = config->identity_count > 0 || config->listen.trusted_network,
        .netlink = -1,
    };
    if (users->admits_all) {
        return NULL;
    }
    users->netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (users->netlink >= 0) {
        return NULL;
    }
    return memory_printf("cannot ask the kernel which user a caller is (%s); allow AF_NETLINK "
                         "sockets, or add `access`, or set `listen.trusted_network: true`",
                         strerror(errno));
}

void local_users_close(struct local_users *users)
{
    if (users->netlink >= 0) {
        close(users->netlink);
        users->netlink = -1;
    }
}

/* Given two v4-mapped addresses, the kernel looks among the IPv4 connections by itself. */
static void put_address(const union address *address, __be32 host[4], __be16 *port)
{
    if (address->any.sa_family == AF_INET6) {
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        *port = address->v6.sin6_port;
    } else {
        host[0] = address->v4.sin_addr.s_addr;
        *port = address->v4.sin_port;
    }
}

/* Names the socket at the other end: the one whose source is our peer. */
static bool name_other_end(int connection, struct inet_diag_req_v2 *request)
{
    union address ours = {0};
    union address theirs = {0};
    if (getsockname(connection, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(connection, &theirs.any, &(socklen_t){sizeof theirs}) != 0) {
        return false;
    }
    *request = (struct inet_diag_req_v2){
        .sdiag_family = (uint8_t)theirs.any.sa_family,
        .sdiag_protocol = IPPROTO_TCP,
        .id = {.idiag_if = LOOPBACK_INTERFACE,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    put_address(&theirs, request->id.idiag_src, &request->id.idiag_sport);
    put_address(&ours, request->id.idiag_dst, &request->id.idiag_dport);
    return true;
}

/* The kernel has answered by the time that `send` returns, so nothing here waits. */
static bool look_up_other_end(struct local_users *users, int connection, struct diag_answer *answer)
{
    struct diag_question question = {
        .header = {.nlmsg_len = sizeof question,
                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                   .nlmsg_flags = NLM_F_REQUEST,
                   .nlmsg_seq = ++users->sequence},
    };
    if (!name_other_end(connection, &question.request) ||
        send(users->netlink, &question, sizeof question, 0) != sizeof question) {
        return false;
    }
    ssize_t size = 0;
    do {
        size = recv(users->netlink, answer, sizeof *answer, MSG_DONTWAIT);
    } while (size > 0 && answer->header.nlmsg_seq != users->sequence);
    return size == sizeof *answer && answer->header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

/* A socket that its process has closed has no inode, and may be reported as root's. Where the
 * connection is gone altogether, the kernel may give a listener on the same port instead. */
static bool is_open_connection(const struct inet_diag_msg *socket)
{
    return socket->idiag_inode != 0 &&
           (socket->idiag_state == TCP_ESTABLISHED || socket->idiag_state == TCP_FIN_WAIT1 ||
            socket->idiag_state == TCP_FIN_WAIT2);
}

bool local_users_admit(struct local_users *users, int connection)
{
    if (users->admits_all) {
        return true;
    }
    struct diag_answer answer = {0};
    return look_up_other_end(users, connection, &answer) && is_open_connection(&answer.socket) &&
           (answer.socket.idiag_uid == 0 || answer.socket.idiag_uid == geteuid());
}

struct carpool_outcome local_users_denial(void)
{
    return (struct carpool_outcome){
        .status = CARPOOL_DENIED,
        .message = text_of("this port admits only carpoold's own user and root, and this "
                           "connection is not known to be theirs; to admit others, add `access` "
                           "to its config, or set `listen.trusted_network: true`"),
        .sqlstate = text_of(SQLSTATE_NO_RIGHT),
    };
}
