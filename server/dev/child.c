#include "server/dev/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FOLDER_FD = 3, /* as in CHILD_FOLDER */
};

static bool set_descriptors(const struct child_setup *setup)
{
    return dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
           dup2(setup->log_fd, STDOUT_FILENO) >= 0 && dup2(setup->log_fd, STDERR_FILENO) >= 0 &&
           dup2(setup->folder_fd, FOLDER_FD) >= 0 && fcntl(FOLDER_FD, F_SETFD, 0) == 0;
}

static bool drop_root(const struct child_setup *setup)
{
    return geteuid() != 0 ||
           (setgroups(0, NULL) == 0 && setgid(setup->group) == 0 && setuid(setup->user) == 0);
}

/* A shell starts its background jobs with SIGINT ignored, and we ignore SIGPIPE. */
static bool reset_signals(void)
{
    return signal(SIGINT, SIG_DFL) != SIG_ERR && signal(SIGPIPE, SIG_DFL) != SIG_ERR;
}

/* After drop_root, which would undo it. The parent may have died just before. */
static bool end_with(pid_t parent)
{
    return prctl(PR_SET_PDEATHSIG, SIGINT) == 0 && getppid() == parent;
}

pid_t child_start(const struct child_setup *setup, const char *const *arguments)
{
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child != 0) {
        return child;
    }
    if (set_descriptors(setup) && setsid() >= 0 && chdir("/") == 0 && drop_root(setup) &&
        reset_signals() && end_with(parent)) {
        execvp(arguments[0], (char *const *)arguments);
    }
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], strerror(errno));
    _exit(127);
}

bool child_wait(pid_t child)
{
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

bool child_has_ended(pid_t child)
{
    return waitpid(child, NULL, WNOHANG) != 0;
}
