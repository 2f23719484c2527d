#include "client/cli/put/scratch.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/common/output.h"

FILE *scratch_open(const char *what)
{
    const char *folder = getenv("TMPDIR") ?: "";
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/carpool-XXXXXX", folder[0] != '\0' ? folder : "/tmp");
    const int descriptor = mkstemp(path);
    FILE *file = descriptor >= 0 && unlink(path) == 0 ? fdopen(descriptor, "w+") : NULL;
    if (file == NULL) {
        complain("cannot make %s as %s: %s", what, path, strerror(errno));
    }
    return file;
}
