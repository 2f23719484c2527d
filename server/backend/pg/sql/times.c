#include "server/backend/pg/sql/times.h"

#include "proto/base/text.h"
#include "server/core/schema/dates.h"

enum {
    DATE_SIZE = sizeof "2000-01-01" - 1,
    SECONDS_END = sizeof "2000-01-01 00:00:00" - 1,
    YEAR_DIGITS = 4,
    LAST_RFC_3339_YEAR = 9999,
    MINUTE_S = 60,
    HOUR_S = 60 * MINUTE_S,
    DAY_S = 24 * HOUR_S,
};

struct moment {
    int year; /* 1 BC is 0 */
    int month;
    int day;
    int second;                   /* of the day */
    struct carpool_text fraction; /* with its point */
};

static bool starts_with_digit(struct carpool_text text)
{
    return text.size > 0 && text.data[0] >= '0' && text.data[0] <= '9';
}

static bool take(struct carpool_text *rest, char character)
{
    const bool is_next = rest->size > 0 && rest->data[0] == character;
    *rest = text_after(*rest, is_next);
    return is_next;
}

static int take_number(struct carpool_text *rest)
{
    int number = 0;
    for (; starts_with_digit(*rest); *rest = text_after(*rest, 1)) {
        number = number * 10 + (rest->data[0] - '0');
    }
    return number;
}

static int take_part(struct carpool_text *rest, char separator)
{
    return take(rest, separator) ? take_number(rest) : 0;
}

/* Hours, then minutes and seconds if they are there. */
static int take_seconds(struct carpool_text *rest)
{
    const int hours = take_number(rest);
    const int minutes = take_part(rest, ':');
    return hours * HOUR_S + minutes * MINUTE_S + take_part(rest, ':');
}

static void add_day(struct moment *moment)
{
    if (++moment->day > dates_days_in_month(moment->year, moment->month)) {
        moment->day = 1;
        moment->year += moment->month == 12;
        moment->month = moment->month % 12 + 1;
    }
}

static void subtract_day(struct moment *moment)
{
    if (--moment->day == 0) {
        moment->year -= moment->month == 1;
        moment->month = moment->month == 1 ? 12 : moment->month - 1;
        moment->day = dates_days_in_month(moment->year, moment->month);
    }
}

/* `rest` is a finite timestamptz. PostgreSQL takes offsets of up to a week. */
static struct moment read_in_utc(struct carpool_text rest)
{
    struct moment moment = {.year = take_number(&rest)};
    moment.month = take_part(&rest, '-');
    moment.day = take_part(&rest, '-');
    rest = text_after(rest, 1);
    moment.second = take_seconds(&rest);
    moment.fraction = rest;
    take_part(&rest, '.');
    moment.fraction.size -= rest.size;
    const bool is_east = take(&rest, '+') || !take(&rest, '-');
    moment.second += is_east ? -take_seconds(&rest) : take_seconds(&rest);
    if (text_is(rest, " BC")) {
        moment.year = 1 - moment.year;
    }
    for (; moment.second >= DAY_S; moment.second -= DAY_S) {
        add_day(&moment);
    }
    for (; moment.second < 0; moment.second += DAY_S) {
        subtract_day(&moment);
    }
    return moment;
}

static char *put_text(char *at, struct carpool_text text)
{
    return mempcpy(at, text.data, text.size);
}

static char *put_part(char *at, char separator, int number)
{
    *at++ = separator;
    *at++ = (char)('0' + number / 10);
    *at++ = (char)('0' + number % 10);
    return at;
}

static struct carpool_text spell(const struct moment *moment, char before_time, const char *offset,
                                 char spelled[static TIME_TEXT_SIZE])
{
    char digits[INTEGER_DIGITS];
    const bool is_bc = moment->year < 1;
    const struct carpool_text year =
        text_of_integer(is_bc ? 1 - moment->year : moment->year, digits);
    char *at = spelled;
    for (size_t size = year.size; size < YEAR_DIGITS; size++) {
        *at++ = '0';
    }
    at = put_text(at, year);
    at = put_part(at, '-', moment->month);
    at = put_part(at, '-', moment->day);
    at = put_part(at, before_time, moment->second / HOUR_S);
    at = put_part(at, ':', moment->second % HOUR_S / MINUTE_S);
    at = put_part(at, ':', moment->second % MINUTE_S);
    at = put_text(at, moment->fraction);
    at = put_text(at, text_of(offset));
    at = put_text(at, text_of(is_bc ? " BC" : ""));
    return (struct carpool_text){spelled, (size_t)(at - spelled)};
}

static struct carpool_text moved_to_utc(struct carpool_text iso,
                                        char spelled[static TIME_TEXT_SIZE])
{
    const struct moment moment = read_in_utc(iso);
    return moment.year >= 1 && moment.year <= LAST_RFC_3339_YEAR
               ? spell(&moment, 'T', "Z", spelled)
               : spell(&moment, ' ', "+00", spelled);
}

struct carpool_text times_spell(struct carpool_text iso, bool is_utc,
                                char spelled[static TIME_TEXT_SIZE])
{
    if (iso.size < SECONDS_END) {
        return iso;
    }
    size_t clock_end = SECONDS_END;
    while (clock_end < iso.size && iso.data[clock_end] != '+' && iso.data[clock_end] != '-') {
        clock_end++;
    }
    const struct carpool_text offset = text_after(iso, clock_end);
    if (offset.size > 0 && !text_is(offset, "+00")) {
        return moved_to_utc(iso, spelled);
    }
    if (iso.data[DATE_SIZE] != ' ' || iso.data[iso.size - 1] == 'C') {
        return iso;
    }
    memcpy(spelled, iso.data, clock_end);
    spelled[DATE_SIZE] = 'T';
    spelled[clock_end] = 'Z';
    return (struct carpool_text){spelled, clock_end + (is_utc || offset.size > 0)};
}

/* Between two quotes stands a time, an infinity, or the array's own punctuation. */
void times_put_array(struct buffer *out, struct carpool_text json)
{
    char spelled[TIME_TEXT_SIZE];
    while (json.size > 0) {
        const char *quote = memchr(json.data, '"', json.size);
        struct carpool_text piece = {json.data,
                                     quote != NULL ? (size_t)(quote - json.data) : json.size};
        json = text_after(json, piece.size + (quote != NULL));
        if (starts_with_digit(piece)) {
            const struct moment moment = read_in_utc(piece);
            piece = spell(&moment, 'T', "+00:00", spelled);
        }
        buffer_append(out, piece.data, piece.size);
        buffer_append(out, "\"", quote != NULL);
    }
}
