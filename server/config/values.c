#include "server/config/values.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <math.h>
#include <stdlib.h>
#include <sys/un.h>

#include "proto/text.h"
#include "server/config/words.h"
#include "server/core/memory.h"

enum {
    MAX_NAMES = 1664, /* the most columns that PostgreSQL allows in a row */
};

static const char *const yes_words[] = {"true", "yes", "on", NULL};
static const char *const no_words[] = {"false", "no", "off", NULL};

static const struct {
    const char *name;
    int64_t us;
} units[] = {{"h", 3600000000}, {"m", 60000000}, {"s", 1000000}, {"ms", 1000}, {"us", 1}};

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
    return value_read_text(
        &(struct value){.config = value->config, .node = value->node, .place = &setting->text});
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

char *value_read_boolean(const struct value *value)
{
    const bool is_yes = word_is_among(text_in(value), yes_words);
    if (!is_yes && !word_is_among(text_in(value), no_words)) {
        return value_must_be(value, "true or false");
    }
    *(bool *)value->place = is_yes;
    return NULL;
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

/* The length of the "12" or "12.5" that `text` starts with, or 0. */
static size_t number_size(const char *text)
{
    const size_t whole = strspn(text, DIGITS);
    const size_t fraction = whole > 0 && text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    return fraction > 0 ? whole + 1 + fraction : whole;
}

/* Negative unless `text` is 0, or a number and a unit. */
static double duration_us(const char *text)
{
    const size_t size = number_size(text);
    const char *unit = text + size + strspn(text + size, " ");
    for (size_t i = 0; i < COUNT_OF(units) && size > 0; i++) {
        if (strcmp(unit, units[i].name) == 0) {
            return strtod(text, NULL) * (double)units[i].us;
        }
    }
    return strcmp(text, "0") == 0 ? 0 : -1;
}

static char *duration_text(int64_t us)
{
    size_t unit = 0;
    while (us % units[unit].us != 0) {
        unit++;
    }
    return memory_printf("%" PRId64 "%s", us / units[unit].us, us > 0 ? units[unit].name : "");
}

char *value_read_duration(const struct value *value)
{
    const double us = duration_us(text_in(value));
    if (us >= (double)value->min && us <= (double)value->max) {
        *(int64_t *)value->place = llround(us);
        return NULL;
    }
    char *min = duration_text(value->min);
    char *max = duration_text(value->max);
    char *mistake = config_message(
        value->config, value->node->line,
        "`%s` must be a duration from %s to %s, with its unit (us, ms, s, m or h), such as 250ms",
        word_shown(value->node->name), min, max);
    free(min);
    free(max);
    return mistake;
}

char *value_read_decimal(const struct value *value)
{
    const char *digits = text_in(value) + (text_in(value)[0] == '-');
    if (digits[0] == '\0' || digits[number_size(digits)] != '\0') {
        return value_must_be(value, "a plain number, such as 0, -5 or 17.90");
    }
    return store_text(value, value->node->text);
}

char *value_read_when_full(const struct value *value)
{
    const bool fails = strcasecmp(text_in(value), "fail") == 0;
    if (!fails && strcasecmp(text_in(value), "wait") != 0) {
        return value_must_be(value, "wait or fail");
    }
    *(enum when_full *)value->place = fails ? WHEN_FULL_FAIL : WHEN_FULL_WAIT;
    return NULL;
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

static bool is_loopback(struct carpool_text host)
{
    const bool bracketed = host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
    char *name = bracketed ? memory_printf("%.*s", (int)host.size - 2, host.data + 1)
                           : memory_printf("%.*s", TEXT_ARGS(host));
    struct in_addr four;
    struct in6_addr six;
    bool loopback = text_is(host, "localhost");
    if (bracketed && inet_pton(AF_INET6, name, &six) == 1) {
        loopback = IN6_IS_ADDR_LOOPBACK(&six);
    } else if (!bracketed && inet_pton(AF_INET, name, &four) == 1) {
        loopback = ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    free(name);
    return loopback;
}

char *value_read_address(const struct value *value)
{
    const char *text = text_in(value);
    if (word_is_among(text, no_words)) {
        return store_text(value, NULL);
    }
    const char *colon = strrchr(text, ':');
    const int64_t port = colon != NULL ? whole_number(colon + 1) : -1;
    if (port < 0 || port > UINT16_MAX) {
        return value_must_be(value, "HOST:PORT, such as 127.0.0.1:8000, or off");
    }
    if (!is_loopback((struct carpool_text){text, (size_t)(colon - text)})) {
        return value_must_be(value, "a loopback address (127.0.0.1, [::1] or localhost): Carpool "
                                    "has no TLS or access control, so anyone who reached it "
                                    "could read and write your tables");
    }
    return store_text(value, value->node->text);
}

char *value_read_socket(const struct value *value)
{
    const size_t size = strlen(text_in(value));
    if (size == 0 || size >= sizeof((struct sockaddr_un){0}.sun_path)) {
        return value_must_be(value, "a socket's path, of at most 107 bytes, or off");
    }
    return store_text(value, word_is_among(text_in(value), no_words) ? NULL : value->node->text);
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
