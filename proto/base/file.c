#include "proto/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *read_open_file(FILE *file, size_t max_bytes, size_t *size)
{
    char *bytes = malloc(max_bytes + 1);
    if (bytes == NULL) {
        return NULL;
    }
    *size = fread(bytes, 1, max_bytes + 1, file);
    if (!ferror(file) && *size <= max_bytes) {
        bytes[*size] = '\0';
        return bytes;
    }
    const int error = ferror(file) ? errno : EFBIG;
    explicit_bzero(bytes, *size);
    free(bytes);
    errno = error;
    return NULL;
}

char *file_read(const char *path, size_t max_bytes, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return NULL;
    }
    (void)setvbuf(file, NULL, _IONBF, 0);
    char *bytes = read_open_file(file, max_bytes, size);
    const int error = errno;
    (void)fclose(file);
    errno = error;
    return bytes;
}
