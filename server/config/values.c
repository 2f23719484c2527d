#include "server/config/values.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <math.h>
#include <stdlib.h>
#include <sys/un.h>

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/config/words.h"

enum {
    MAX_NAMES = 1664, /* the most columns that PostgreSQL allows in a row */
};

static const char *const yes_words[] = {"true", "yes", "on", NULL};
static const char *const no_words[] = {"false", "no", "off", NULL};

char *value_must_be(const struct value *value, const char *what)
{
    return config_message(value->config, value->node->line, "`%s` must be %s",
                          word_shown(value->node->name), what);
}

/* "" for what is not text, which every reader then refuses in its own words. */
static const char *text_in(const struct value *value)
{
    return value->node->kind == NODE_TEXT ? value->node->text : "";
}

/* As a reader, succeeds. */
static char *store_text(const struct value *value, char *text)
{
    *(char **)value->place = text;
    return NULL;
}

char *value_read_text(const struct value *value)
{
    if (text_in(value)[0] == '\0') {
        return value_must_be(value, "a single text, and not empty");
    }
    return store_text(value, value->node->text);
}

char *value_read_setting(const struct value *value)
{
    struct setting *setting = value->place;
    setting->line = value->node->line;
    const struct value text = value_within(value, value->node, &setting->text);
    return value_read_text(&text);
}

char *value_read_names(const struct value *value)
{
    const bool is_list = value->node->kind == NODE_LIST;
    const struct node *items = is_list ? value->node->children : value->node;
    struct names *names = value->place;
    names->count = is_list ? value->node->child_count : 1;
    if (names->count == 0 || names->count > MAX_NAMES) {
        return value_must_be(value, "a list of at least one name, and no longer than a row");
    }
    names->names = arena_take(&value->config->arena, names->count * sizeof(char *));
    for (size_t i = 0; i < names->count; i++) {
        if (items[i].kind != NODE_TEXT || items[i].text[0] == '\0') {
            return value_must_be(value, "a name, or a list of names such as [a, b]");
        }
        names->names[i] = items[i].text;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(names->names[earlier], items[i].text) == 0) {
                return config_message(value->config, items[i].line,
                                      "`%s` names `%s` twice; remove one", value->node->name,
                                      word_shown(items[i].text));
            }
        }
    }
    return NULL;
}

bool value_is_switch(const struct value *value, bool *is_on)
{
    *is_on = word_is_among(text_in(value), yes_words);
    return *is_on || word_is_among(text_in(value), no_words);
}

char *value_read_boolean(const struct value *value)
{
    return value_is_switch(value, value->place) ? NULL : value_must_be(value, "true or false");
}

/* -1 unless `text` is all digits; INT64_MAX if there are too many. */
static int64_t whole_number(const char *text)
{
    return word_is_made_of(text, DIGITS) ? strtoll(text, NULL, 10) : -1;
}

char *value_read_count(const struct value *value)
{
    const int64_t count = whole_number(text_in(value));
    if (count < value->min || count > value->max) {
        return config_message(value->config, value->node->line,
                              "`%s` must be a whole number from %" PRId64 " to %" PRId64,
                              value->node->name, value->min, value->max);
    }
    *(uint32_t *)value->place = (uint32_t)count;
    return NULL;
}

static const char *amount_text(struct arena *arena, int64_t amount, const struct measure *measure)
{
    const struct measure_unit *unit = measure->units;
    while (amount % unit->amount != 0) {
        unit++;
    }
    return arena_printf(arena, "%" PRId64 "%s", amount / unit->amount, amount > 0 ? unit->name : "")
        .data;
}

static char *read_amount(const struct value *value, const struct measure *measure)
{
    const double amount = measure_read(measure, text_in(value));
    if (amount >= (double)value->min && amount <= (double)value->max) {
        *(int64_t *)value->place = llround(amount);
        return NULL;
    }
    struct arena *arena = &value->config->arena;
    return config_message(
        value->config, value->node->line, "`%s` must be %s from %s to %s, with its unit %s",
        word_shown(value->node->name), measure->noun, amount_text(arena, value->min, measure),
        amount_text(arena, value->max, measure), measure->hint);
}

char *value_read_duration(const struct value *value)
{
    return read_amount(value, &MEASURE_DURATION);
}

char *value_read_size(const struct value *value)
{
    return read_amount(value, &MEASURE_SIZE);
}

char *value_read_decimal(const struct value *value)
{
    const char *digits = text_in(value) + (text_in(value)[0] == '-');
    if (digits[0] == '\0' || digits[measure_number_size(digits)] != '\0') {
        return value_must_be(value, "a plain number, such as 0, -5 or 17.90");
    }
    return store_text(value, value->node->text);
}

/* Stores the enum whose value is the word's place in `words`. */
static char *read_choice(const struct value *value, const char *const *words, const char *what)
{
    for (unsigned i = 0; words[i] != NULL; i++) {
        if (strcasecmp(text_in(value), words[i]) == 0) {
            *(unsigned *)value->place = i;
            return NULL;
        }
    }
    return value_must_be(value, what);
}

char *value_read_when_full(const struct value *value)
{
    static const char *const words[] = {[WHEN_FULL_WAIT] = "wait", [WHEN_FULL_FAIL] = "fail", NULL};
    return read_choice(value, words, "wait or fail");
}

char *value_read_invalidation(const struct value *value)
{
    static const char *const words[] = {[INVALIDATE_WAL] = "wal", [INVALIDATE_TTL] = "ttl", NULL};
    return read_choice(value, words, "wal or ttl");
}

char *value_read_batch_mode(const struct value *value)
{
    static const char *const words[] = {[BATCH_MODE_AUTO] = "auto",
                                        [BATCH_MODE_MERGED] = "merged",
                                        [BATCH_MODE_STEPWISE] = "stepwise",
                                        NULL};
    return read_choice(value, words, "auto, merged or stepwise");
}

char *value_read_mode(const struct value *value)
{
    const char *digits = text_in(value) + (word_starts_with(text_in(value), "0o") ? 2 : 0);
    const unsigned long mode = strtoul(digits, NULL, 8);
    if (!word_is_made_of(digits, "01234567") || mode > 0777 || (mode & 0600) != 0600) {
        return value_must_be(value, "octal permissions from 0600 to 0777, such as 0660");
    }
    *(uint32_t *)value->place = (uint32_t)mode;
    return NULL;
}

/* libpq's own complaint would quote the string. It takes what is neither a URL nor a list of
 * settings as a database's name, which is how a mistyped URL would get into the log. */
static bool is_connection_string(const char *text)
{
    if (strpbrk(text, "=:@") == NULL) {
        return true;
    }
    PQconninfoOption *options = PQconninfoParse(text, NULL);
    const bool parsed = options != NULL;
    PQconninfoFree(options);
    return parsed;
}

char *value_read_database(const struct value *value)
{
    if (value->node->kind != NODE_TEXT || !is_connection_string(value->node->text)) {
        return value_must_be(value, "a libpq connection string, such as postgresql://user@host/db "
                                    "(with special characters percent-encoded) or "
                                    "\"host=db user=app\"");
    }
    return store_text(value, value->node->text);
}

char *value_read_address(const struct value *value)
{
    const char *text = text_in(value);
    const bool is_off = word_is_among(text, no_words);
    const char *colon = strrchr(text, ':');
    const int64_t port = colon != NULL && colon > text ? whole_number(colon + 1) : -1;
    if (!is_off && (port < 0 || port > UINT16_MAX)) {
        return value_must_be(value, "HOST:PORT, such as 127.0.0.1:8000, or off");
    }
    return store_text(value, is_off ? NULL : value->node->text);
}

/* Symbolic links stay as they are, so that one which is later swapped is followed anew. */
static char *path_in(const struct value *value)
{
    const char *file = value->config->path;
    const char *slash = file != NULL && value->node->line > 0 ? strrchr(file, '/') : NULL;
    const int folder_size = slash != NULL && text_in(value)[0] != '/' ? (int)(slash - file) + 1 : 0;
    return (char *)arena_printf(&value->config->arena, "%.*s%s", folder_size,
                                folder_size > 0 ? file : "", text_in(value))
        .data;
}

char *value_read_path(const struct value *value)
{
    /* A PEM key pasted here would be repeated by "cannot open". */
    if (text_in(value)[0] == '\0' || strchr(text_in(value), '\n') != NULL ||
        strstr(text_in(value), "-----BEGIN") != NULL) {
        return value_must_be(value, "the path of a file");
    }
    return store_text(value, path_in(value));
}

char *value_read_socket(const struct value *value)
{
    if (word_is_among(text_in(value), no_words)) {
        return store_text(value, NULL);
    }
    char *path = path_in(value);
    if (text_in(value)[0] == '\0' || strlen(path) >= sizeof((struct sockaddr_un){0}.sun_path)) {
        return value_must_be(value, "a socket's path, of at most 107 bytes, or off");
    }
    return store_text(value, path);
}

char *value_read_url(const struct value *value)
{
    const char *text = text_in(value);
    if (word_is_among(text, no_words)) {
        return store_text(value, NULL);
    }
    if (!word_starts_with(text, "http://") && !word_starts_with(text, "https://")) {
        return value_must_be(value, "a URL, such as http://127.0.0.1:4318, or off");
    }
    return store_text(value, value->node->text);
}
