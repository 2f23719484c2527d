#include "client/cli/token.h"

#include <errno.h>
#include <stdlib.h>

#include "client/cli/lines.h"
#include "client/cli/output.h"
#include "proto/text.h"

/* Well above the longest token, so that one cut off here is still refused. */
static char kept[8 << 10];

/* The path stays out of the complaint: it may be the token itself, given by mistake. */
static bool read_file(const char *path, struct carpool_text *text)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return complain("cannot open the --token-file: %s", strerror(errno));
    }
    *text = (struct carpool_text){kept, fread(kept, 1, sizeof kept - 1, file)};
    const bool is_read =
        !ferror(file) || complain("cannot read the --token-file: %s", strerror(errno));
    (void)fclose(file);
    return is_read;
}

bool token_find(const char *file, const char **token)
{
    struct carpool_text text = text_of(getenv("CARPOOL_TOKEN") ?: "");
    if (file != NULL && !read_file(file, &text)) {
        return false;
    }
    text = lines_trim(text);
    if (file != NULL && (text.size == 0 || memchr(text.data, '\0', text.size) != NULL)) {
        return complain("the --token-file is empty, or is not plain text");
    }
    const size_t size = text.size < sizeof kept ? text.size : sizeof kept - 1;
    memmove(kept, text.data, size);
    kept[size] = '\0';
    *token = size > 0 ? kept : NULL;
    return true;
}
