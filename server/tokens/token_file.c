#include "server/tokens/token_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/text.h"

enum {
    SHORTEST_TOKEN_BYTES = 8,
    LONGEST_TOKEN_BYTES = 1024,
    LONGEST_FILE_BYTES = 4096,
};

/* Takes a line off the front of `rest`, and returns it trimmed. */
static struct carpool_text next_line(struct carpool_text *rest)
{
    const char *newline = memchr(rest->data, '\n', rest->size);
    const size_t size = newline != NULL ? (size_t)(newline + 1 - rest->data) : rest->size;
    const struct carpool_text line = {rest->data, size};
    *rest = text_after(*rest, size);
    return text_trim(line);
}

static const char *problem_with(struct carpool_text token)
{
    for (size_t i = 0; i < token.size; i++) {
        if (token.data[i] < '!' || token.data[i] > '~') {
            return "holds what no header can carry; a token is printable ASCII, without spaces";
        }
    }
    if (token.size < SHORTEST_TOKEN_BYTES || token.size > LONGEST_TOKEN_BYTES) {
        return "holds a token that is too short or too long; it must have 8 to 1024 characters, "
               "as from `openssl rand -hex 32`";
    }
    return NULL;
}

struct token_file token_file_parse(struct carpool_text text)
{
    text = text_without_bom(text);
    struct token_file file = {0};
    size_t count = 0;
    while (text.size > 0) {
        const struct carpool_text token = next_line(&text);
        if (token.size == 0) {
            continue;
        }
        const char *problem =
            count < TOKENS_PER_FILE ? problem_with(token) : "holds more than two tokens";
        if (problem != NULL) {
            return (struct token_file){.problem = problem};
        }
        file.tokens[count++] = credential_of(token);
    }
    file.problem = count == 0 ? "is empty; fill it from `openssl rand -hex 32`" : NULL;
    return file;
}

static struct token_file unreadable(void)
{
    return (struct token_file){.problem = "cannot be read", .error = errno};
}

static struct token_file read_open_file(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        return unreadable();
    }
    if (!S_ISREG(status.st_mode) || status.st_size > LONGEST_FILE_BYTES) {
        return (struct token_file){.problem = "is not a regular file of at most 4 KiB"};
    }
    char bytes[LONGEST_FILE_BYTES];
    const ssize_t size = read(descriptor, bytes, sizeof bytes);
    const struct token_file file =
        size < 0 ? unreadable() : token_file_parse((struct carpool_text){bytes, (size_t)size});
    explicit_bzero(bytes, sizeof bytes);
    return file;
}

struct token_file token_file_read(const char *path)
{
    /* Opening a named pipe would otherwise wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) {
        return unreadable();
    }
    const struct token_file file = read_open_file(descriptor);
    close(descriptor);
    return file;
}
