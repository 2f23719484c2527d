#include "server/front/http/peers.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/log/log.h"

enum {
    MAX_CONNECTIONS = 16384,
    REVIEW_MS = 1000,
};

/* A quarter of the descriptors stays free for the database and the other doors. */
static size_t choose_limit(void)
{
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlim_t share = files.rlim_cur / 4 * 3;
    return share < MAX_CONNECTIONS ? share : MAX_CONNECTIONS;
}

void peers_open(struct peers *peers)
{
    list_init(&peers->all);
    list_init(&peers->ready);
    peers->limit = choose_limit();
}

/* Up to a tenth early, so that connections which came together do not all leave together. */
static int64_t choose_retirement(const struct peers *peers, int fd)
{
    const int64_t age_ms = peers->max_age_ms;
    return age_ms > 0 ? peers->service->now_ms + age_ms - age_ms * (fd % 100) / 1000 : INT64_MAX;
}

/* A forked child may still hold the socket, and that would keep it in the epoll set. */
static void drop(struct peers *peers, struct peer *peer)
{
    epoll_ctl(peers->epoll_fd, EPOLL_CTL_DEL, peer->stream.fd, NULL);
    peer_free(peer);
    peers->count--;
}

void peers_add(struct peers *peers, int fd)
{
    if (peers->count >= peers->limit) {
        log_warn("HTTP refuses a connection: it has %zu, its limit", peers->count);
        close(fd);
        return;
    }
    struct peer *peer = peer_new(fd, peers->tls, peers->service, choose_retirement(peers, fd));
    peer->exchange.is_other_user = !local_users_admit(&peers->users, fd);
    list_append(&peers->all, &peer->link);
    peers->count++;
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = peer}};
    if (epoll_ctl(peers->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        log_warn("HTTP drops a new connection: %s", strerror(errno));
        drop(peers, peer);
    }
}

static void make_ready(struct peers *peers, struct peer *peer)
{
    list_remove(&peer->ready_link);
    list_append(&peers->ready, &peer->ready_link);
}

void peers_notice(struct peers *peers, struct peer *peer, uint32_t events)
{
    stream_notice(&peer->stream, events);
    make_ready(peers, peer);
}

static void review_soon_if_deserted(struct peers *peers, const struct peer *peer)
{
    const int64_t soon_ms = peers->service->now_ms + HANG_UP_GRACE_MS;
    if (peer_is_deserted(peer) && soon_ms < peers->review_ms) {
        peers->review_ms = soon_ms;
    }
}

static void advance(struct peers *peers, struct peer *peer)
{
    list_remove(&peer->ready_link);
    switch (peer_advance(peer)) {
    case PROGRESS_GOES_ON:
        make_ready(peers, peer);
        break;
    case PROGRESS_WAITS:
        review_soon_if_deserted(peers, peer);
        break;
    case PROGRESS_ENDED:
        drop(peers, peer);
        break;
    }
}

/* One that becomes ready again waits for the next turn. */
static void advance_ready(struct peers *peers)
{
    struct list due;
    list_init(&due);
    list_splice(&due, &peers->ready);
    LIST_EACH (link, &due) {
        advance(peers, CONTAINER_OF(link, struct peer, ready_link));
    }
}

static void advance_answered(struct peers *peers)
{
    struct exchange *exchange = NULL;
    while ((exchange = service_collect(peers->service)) != NULL) {
        advance(peers, CONTAINER_OF(exchange, struct peer, exchange));
    }
}

static void review(struct peers *peers, int64_t now_ms)
{
    peers->review_ms = now_ms + REVIEW_MS;
    LIST_EACH (link, &peers->all) {
        struct peer *peer = CONTAINER_OF(link, struct peer, link);
        if (peer_review(peer, now_ms)) {
            review_soon_if_deserted(peers, peer);
        } else {
            drop(peers, peer);
        }
    }
}

int peers_turn(struct peers *peers)
{
    const struct service *service = peers->service;
    advance_answered(peers);
    advance_ready(peers);
    if (service->now_ms >= peers->review_ms) {
        review(peers, service->now_ms);
    }
    handover_flush(service->handover);
    if (!list_is_empty(&peers->ready)) {
        return 0;
    }
    return peers->count > 0 ? (int)(peers->review_ms - service->now_ms) : -1;
}

void peers_close(struct peers *peers)
{
    LIST_EACH (link, &peers->all) {
        drop(peers, CONTAINER_OF(link, struct peer, link));
    }
    handover_flush(peers->service->handover);
    advance_answered(peers);
}
