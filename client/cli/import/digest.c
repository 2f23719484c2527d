#include "client/cli/import/digest.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/put/lines.h"
#include "proto/base/text.h"
#include "proto/record/row.h"

enum {
    DIGEST_BYTES = 16,
};

static struct carpool_text expected_text(const struct arguments *arguments,
                                         char digits[static INTEGER_DIGITS])
{
    return arguments->expected.type == CARPOOL_NULL
               ? text_of("any")
               : text_of_integer(arguments->expected.integer, digits);
}

/* ---- Names ---- */

static void begin_with_pipeline(struct input_digest *digest, const struct arguments *arguments)
{
    if (sodium_init() < 0) {
        abort();
    }
    crypto_generichash_init(&digest->state, NULL, 0, DIGEST_BYTES);
    digest_add_line(digest, text_of(arguments->pipeline));
}

void digest_begin(struct input_digest *digest, const struct arguments *arguments)
{
    char digits[INTEGER_DIGITS];
    begin_with_pipeline(digest, arguments);
    digest_add_line(digest, text_of(carpool_op_name(arguments->op)));
    digest_add_line(digest, expected_text(arguments, digits));
}

void digest_add_line(struct input_digest *digest, struct carpool_text line)
{
    const struct carpool_text content = lines_trim(line);
    if (content.size > 0) {
        crypto_generichash_update(&digest->state, (const unsigned char *)content.data,
                                  content.size);
        crypto_generichash_update(&digest->state, (const unsigned char *)"\n", 1);
    }
}

void digest_name_producer(struct input_digest *digest, const struct arguments *arguments,
                          char name[static DIGEST_NAME_BYTES])
{
    unsigned char bytes[DIGEST_BYTES];
    char hex[2 * DIGEST_BYTES + 1];
    crypto_generichash_final(&digest->state, bytes, sizeof bytes);
    (void)snprintf(name, DIGEST_NAME_BYTES, "%s/%s", arguments->producer,
                   sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes));
}

void digest_name_import(const struct arguments *arguments, char name[static DIGEST_NAME_BYTES])
{
    struct input_digest digest;
    begin_with_pipeline(&digest, arguments);
    digest_name_producer(&digest, arguments, name);
}

/* ---- Rows ---- */

/* SipHash-2-4, keyed with the two numbers. */
static uint64_t hash(uint64_t earlier, uint64_t kind, struct carpool_text text)
{
    const uint64_t key[2] = {htole64(earlier), htole64(kind)};
    uint64_t result = 0;
    crypto_shorthash_siphash24((unsigned char *)&result, (const unsigned char *)text.data,
                               text.size, (const unsigned char *)key);
    return le64toh(result);
}

uint64_t digest_seed(const struct arguments *arguments)
{
    char digits[INTEGER_DIGITS];
    return hash(0, arguments->op, expected_text(arguments, digits));
}

static uint64_t hash_field(uint64_t seed, const struct carpool_field *field)
{
    const struct carpool_value *value = &field->value;
    char digits[INTEGER_DIGITS];
    struct carpool_text text = text_of("");
    if (value_is_integral(value->type)) {
        text = text_of_integer(value->integer, digits);
    } else if (value->type != CARPOOL_NULL) {
        text = value->text;
    }
    return hash(hash(seed, 0, field->name), value->type, text);
}

uint64_t digest_row(uint64_t seed, struct carpool_row row)
{
    uint64_t sum = seed;
    struct carpool_field field;
    while (carpool_row_next(&row, &field)) {
        sum += hash_field(seed, &field);
    }
    /* The bit that is set keeps it apart from 0 and from DIGEST_OF_BAD_LINE. */
    return (sum | UINT64_C(4)) & ~UINT64_C(1);
}
