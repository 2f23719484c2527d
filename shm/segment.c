#include "shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL,
};

int segment_create(void)
{
    const int descriptor = memfd_create("carpool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0) {
        return -1;
    }
    if (ftruncate(descriptor, sizeof(struct segment)) != 0 ||
        fcntl(descriptor, F_ADD_SEALS, SEALS) != 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

static bool is_segment(int descriptor)
{
    const int seals = fcntl(descriptor, F_GET_SEALS);
    struct stat status;
    return seals >= 0 && (seals & SEALS) == SEALS && fstat(descriptor, &status) == 0 &&
           status.st_size == sizeof(struct segment);
}

struct segment *segment_map(int descriptor)
{
    if (!is_segment(descriptor)) {
        errno = EPROTO;
        return NULL;
    }
    void *memory =
        mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void segment_unmap(struct segment *segment)
{
    munmap(segment, sizeof *segment);
}
