/* PostgreSQL's programs as child processes. A child is out of reach of the terminal's Ctrl-C, so
 * that it outlasts our draining, and gets SIGINT if we die. Main thread only, before any other. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* How a child names `folder_fd`. The path works even if the child's user may not enter the
 * folder's parents, as with /root, and it is short enough for a socket. */
#define CHILD_FOLDER "/proc/self/fd/3"

struct child_setup {
    uid_t user; /* both are used only when we are root */
    gid_t group;
    int folder_fd;
    int log_fd; /* takes standard output and standard error */
};

/* `arguments` starts with the program and ends with NULL. -1 and errno on failure; a program that
 * cannot be run says so in the log, and exits. */
[[nodiscard]] pid_t child_start(const struct child_setup *setup, const char *const *arguments);

/* Waits for its end. True if it exited with 0. */
bool child_wait(pid_t child);

/* Without waiting. Once true, the child is gone for good and must not be waited for. */
[[nodiscard]] bool child_has_ended(pid_t child);
