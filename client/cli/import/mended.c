#include "client/cli/import/mended.h"

#include <sodium.h>
#include <stdlib.h>
#include <uthash.h>

#include "client/cli/common/output.h"
#include "proto/base/text.h"

struct mended_key {
    UT_hash_handle hh;
    unsigned char digest[crypto_generichash_BYTES_MIN];
    uint64_t line;
};

bool mended_open(struct mended_rows *mended, struct carpool_client *client, const char *pipeline)
{
    if (!description_fetch(&mended->description, client, pipeline)) {
        return false;
    }
    mended->order_matters =
        text_is(description_member(mended->description.settings, "kind").text, "table");
    struct carpool_rows fields = mended->description.fields;
    struct carpool_row field;
    while (carpool_rows_next(&fields, &field)) {
        mended->order_matters &= !description_says(field, "version");
    }
    return true;
}

void mended_clear(struct mended_rows *mended)
{
    struct mended_key *key = mended->keys;
    HASH_CLEAR(hh, mended->keys);
    while (key != NULL) {
        struct mended_key *next = key->hh.next;
        free(key);
        key = next;
    }
}

void mended_close(struct mended_rows *mended)
{
    mended_clear(mended);
    carpool_reply_free(&mended->description.reply);
}

static bool digest_part(crypto_generichash_state *state, struct carpool_row row,
                        struct carpool_text name)
{
    char digits[INTEGER_DIGITS];
    struct carpool_field given;
    while (carpool_row_next(&row, &given)) {
        if (text_equal(given.name, name)) {
            const struct carpool_value *value = &given.value;
            const struct carpool_text text =
                value->text.size > 0 ? value->text : text_of_integer(value->integer, digits);
            crypto_generichash_update(state, (const unsigned char *)text.data, text.size);
            crypto_generichash_update(state, (const unsigned char *)"", 1);
            return true;
        }
    }
    return false;
}

/* False if the row leaves part of its key to a default. */
static bool digest_key(const struct mended_rows *mended, struct carpool_row row,
                       struct mended_key *key)
{
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof key->digest);
    struct carpool_rows fields = mended->description.fields;
    struct carpool_row field;
    while (carpool_rows_next(&fields, &field) && description_says(field, "key")) {
        if (!digest_part(&state, row, description_member(field, "name").text)) {
            return false;
        }
    }
    crypto_generichash_final(&state, key->digest, sizeof key->digest);
    return true;
}

uint64_t mended_find(const struct mended_rows *mended, struct carpool_row row)
{
    struct mended_key wanted;
    const struct mended_key *found = NULL;
    if (mended->keys != NULL && digest_key(mended, row, &wanted)) {
        HASH_FIND(hh, mended->keys, wanted.digest, sizeof wanted.digest, found);
    }
    return found != NULL ? found->line : 0;
}

bool mended_add(struct mended_rows *mended, struct carpool_row row, uint64_t line)
{
    struct mended_key spelled = {.line = line};
    if (!mended->order_matters || mended_find(mended, row) != 0 ||
        !digest_key(mended, row, &spelled)) {
        return true;
    }
    struct mended_key *key = malloc(sizeof *key);
    if (key == NULL) {
        return complain("out of memory");
    }
    *key = spelled;
    HASH_ADD(hh, mended->keys, digest, sizeof key->digest, key);
    return true;
}
