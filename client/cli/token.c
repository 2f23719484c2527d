#include "client/cli/token.h"

#include <errno.h>
#include <stdlib.h>

#include "client/cli/common/output.h"
#include "client/cli/put/lines.h"
#include "proto/base/file.h"
#include "proto/base/text.h"

enum {
    MAX_FILE_BYTES = 64 << 10,
};

static bool keep(struct carpool_text text, char **token)
{
    *token = text.size > 0 ? strndup(text.data, text.size) : NULL;
    return text.size == 0 || *token != NULL || complain("out of memory");
}

/* The file may be the server's own, which has two tokens during a rotation. The server is sure to
 * know the first. */
static struct carpool_text first_line(const char *contents)
{
    const char *start = lines_trim(text_of(contents)).data;
    return text_trim((struct carpool_text){start, strcspn(start, "\n")});
}

/* The path stays out of the complaint: it may be the token itself, given by mistake. */
static bool read_file(const char *path, char **token)
{
    size_t size = 0;
    char *contents = file_read(path, MAX_FILE_BYTES, &size);
    if (contents == NULL) {
        return complain("cannot read the --token-file: %s", strerror(errno));
    }
    const struct carpool_text line = first_line(contents);
    const bool is_kept = line.size > 0 && strlen(contents) == size
                             ? keep(line, token)
                             : complain("the --token-file is empty, or is not plain text");
    free(contents);
    return is_kept;
}

bool token_find(const char *file, char **token)
{
    return file != NULL ? read_file(file, token)
                        : keep(lines_trim(text_of(getenv("CARPOOL_TOKEN") ?: "")), token);
}
