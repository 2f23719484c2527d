/* Which of the machine's users a TCP door admits. Anyone can connect to a loopback port, so unless
 * tokens or a trusted network decide that, only carpoold's own user and root may make calls. The
 * kernel says who owns the other end of a connection. One thread at a time. */
#pragma once

#include "proto/carpool_types.h"

struct config;

struct local_users {
    bool admits_all;
    int netlink; /* kept open, so that a shortage of descriptors refuses nobody; or -1 */
    uint32_t sequence;
};

/* NULL, or what went wrong, which the caller frees. Close it either way. */
[[nodiscard]] char *local_users_open(struct local_users *users, const struct config *config);

void local_users_close(struct local_users *users);

/* Once for each connection, as it is accepted. False too if the kernel cannot say whose it is, as
 * when the caller has closed it already. */
[[nodiscard]] bool local_users_admit(struct local_users *users, int connection);

/* The answer to a call on a connection that was not admitted. */
struct carpool_outcome local_users_denial(void);
