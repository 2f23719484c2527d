#include "server/core/schema/dates.h"

#include <ctype.h>

#include "proto/base/text.h"

enum {
    NUMBERS_IN_DATE = 3,
    LONGEST_DAY_OR_MONTH = 2,
    PACKED_DATE_DIGITS = sizeof "yymmdd" - 1,
    UNICODE_ESCAPE_SIZE = sizeof "\\u0000" - 1,
};

int dates_days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + (month == 2 && is_leap);
}

static bool is_digit_at(struct carpool_text text, size_t at)
{
    return at < text.size && isdigit((unsigned char)text.data[at]);
}

/* Whether one of `signs` stands at `at`, with a digit after it. */
static bool is_sign_at(struct carpool_text text, size_t at, const char *signs)
{
    return is_digit_at(text, at + 1) && strchr(signs, text.data[at]) != NULL;
}

static size_t after_digits(struct carpool_text text, size_t at)
{
    while (is_digit_at(text, at)) {
        at++;
    }
    return at;
}

/* From the end of a time's hours to the end of its offset. */
static size_t after_time(struct carpool_text text, size_t at)
{
    while (is_sign_at(text, at, ":.+-")) {
        at = after_digits(text, at + 1);
    }
    return at;
}

/* An array may be JSON, in which any separator may be escaped. */
static size_t after_separator(struct carpool_text text, size_t at)
{
    if (text.data[at] != '\\' || at + 1 == text.size ||
        !isalpha((unsigned char)text.data[at + 1])) {
        return at + 1;
    }
    return at + (text.data[at + 1] == 'u' ? UNICODE_ESCAPE_SIZE : 2);
}

static bool is_packed_date(struct carpool_text text, size_t at, size_t end)
{
    return end - at == PACKED_DATE_DIGITS && !is_sign_at(text, end, "-/.");
}

/* For the number that stops at `end`, and is the last of `count` in its run. */
static bool ends_date(struct carpool_text text, size_t end, size_t count)
{
    return count == NUMBERS_IN_DATE && !is_sign_at(text, end, ".");
}

/* Looks at each run of numbers, leaving out times and offsets. Any punctuation joins a run, as it
 * does for PostgreSQL, and a word ends it. */
bool dates_depend_on_order(struct carpool_text text, bool is_list)
{
    size_t count = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t end = after_digits(text, at);
        if (text.data[at] == ' ' && is_sign_at(text, at + 1, "+-")) {
            at = after_time(text, at + 1);
        } else if (end == at) {
            const unsigned char character = (unsigned char)text.data[at];
            const bool ends_run =
                isalpha(character) || (is_list && (character == ',' || character == ']'));
            count = ends_run ? 0 : count;
            at = after_separator(text, at);
        } else if (is_sign_at(text, end, ":")) {
            at = after_time(text, end);
        } else if (count == 0 && at > 0 && text.data[at - 1] == '+') {
            at = end; /* an offset before the date */
        } else {
            const bool is_packed = count == 0 && !is_list && is_packed_date(text, at, end);
            count++;
            if (is_packed || ends_date(text, end, count)) {
                return true;
            }
            if (count < NUMBERS_IN_DATE && end - at > LONGEST_DAY_OR_MONTH) {
                if (!is_list) {
                    return false;
                }
                count = NUMBERS_IN_DATE;
            }
            at = end;
        }
    }
    return false;
}
