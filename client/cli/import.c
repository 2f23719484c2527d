#include "client/cli/import.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/lines.h"
#include "client/cli/output.h"
#include "proto/text.h"

enum {
    DIGEST_BYTES = 16,
};

/* What goes into the digest must never change, or an import begun by one version of the program
 * would be written twice by the next. */
static void digest_line(crypto_generichash_state *digest, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    if (content.size > 0) {
        crypto_generichash_update(digest, (const unsigned char *)content.data, content.size);
        crypto_generichash_update(digest, (const unsigned char *)"\n", 1);
    }
}

/* The same rows are other writes for another pipeline, operation or expected version. */
static void begin_digest(crypto_generichash_state *digest, const struct arguments *arguments)
{
    char expected[24] = "any";
    if (arguments->expected.type != CARPOOL_NULL) {
        (void)snprintf(expected, sizeof expected, "%" PRId64, arguments->expected.integer);
    }
    if (sodium_init() < 0) {
        abort();
    }
    crypto_generichash_init(digest, NULL, 0, DIGEST_BYTES);
    digest_line(digest, text_of(arguments->pipeline));
    digest_line(digest, text_of(carpool_op_name(arguments->op)));
    digest_line(digest, text_of(expected));
}

static void take_name(struct import *import, const struct arguments *arguments,
                      crypto_generichash_state *digest)
{
    unsigned char bytes[DIGEST_BYTES];
    char hex[2 * DIGEST_BYTES + 1];
    crypto_generichash_final(digest, bytes, sizeof bytes);
    (void)snprintf(import->name, sizeof import->name, "%s/%s", arguments->producer,
                   sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes));
}

void import_name_text(struct import *import, const struct arguments *arguments,
                      struct carpool_text json)
{
    crypto_generichash_state digest;
    begin_digest(&digest, arguments);
    digest_line(&digest, json);
    take_name(import, arguments, &digest);
}

/* It is the name of an empty input, which uses no number. */
void import_name_growing(struct import *import, const struct arguments *arguments)
{
    import_name_text(import, arguments, text_of(""));
}

/* It has no name, so it goes with the process however that ends. */
static FILE *open_copy(void)
{
    const char *folder = getenv("TMPDIR") ?: "";
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/carpool-XXXXXX", folder[0] != '\0' ? folder : "/tmp");
    const int descriptor = mkstemp(path);
    FILE *copy = descriptor >= 0 && unlink(path) == 0 ? fdopen(descriptor, "w") : NULL;
    if (copy == NULL) {
        complain("cannot make a copy of the input as %s: %s", path, strerror(errno));
    }
    return copy;
}

/* As when a download breaks off. The whole input would then be another import. */
static bool is_cut_short(const struct lines *lines, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    const bool lacks_newline = line.data + line.size == lines->bytes.data + lines->bytes.size;
    return lacks_newline && content.size > 0 && content.data[content.size - 1] != '}' &&
           content.data[content.size - 1] != ']';
}

static bool copy_line(const struct lines *lines, struct carpool_text line, FILE *copy)
{
    if (is_cut_short(lines, line)) {
        return complain("the input breaks off within line %" PRIu64, lines->number);
    }
    (void)fwrite(line.data, 1, line.size, copy);
    (void)fputc('\n', copy);
    return !ferror(copy) || complain("cannot copy the input into TMPDIR: %s", strerror(errno));
}

static bool copy_lines(struct lines *lines, FILE *copy, crypto_generichash_state *digest)
{
    for (bool goes_on = true; goes_on;) {
        struct carpool_text line;
        switch (lines_take(lines, &line)) {
        case LINE_READY:
            digest_line(digest, line);
            goes_on = copy_line(lines, line, copy);
            break;
        case LINE_TOO_LONG:
            return complain("line %" PRIu64 " is longer than 16 MiB", lines->number);
        case LINE_AWAITED:
            goes_on =
                lines_await(lines, NULL) || complain("cannot read the input: %s", strerror(errno));
            break;
        case LINE_END:
            return (fflush(copy) == 0 && lseek(fileno(copy), 0, SEEK_SET) == 0) ||
                   complain("cannot copy the input into TMPDIR: %s", strerror(errno));
        }
    }
    return false;
}

FILE *import_name_input(struct import *import, const struct arguments *arguments)
{
    FILE *copy = open_copy();
    if (copy == NULL) {
        return NULL;
    }
    crypto_generichash_state digest;
    begin_digest(&digest, arguments);
    struct lines lines = {.descriptor = STDIN_FILENO, .max_bytes = CARPOOL_MAX_REQUEST_BYTES};
    const bool is_copied = copy_lines(&lines, copy, &digest);
    lines_free(&lines);
    if (!is_copied) {
        complain("nothing was written");
        (void)fclose(copy);
        return NULL;
    }
    take_name(import, arguments, &digest);
    return copy;
}
