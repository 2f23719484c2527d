/* Which cells a column's type is certain to accept. */
#include <unistr.h>

#include "server/core/schema/convert.h"
#include "server/core/schema/dates.h"

enum {
    /* With no exponent, this is well within the range of a real, large or small. */
    LONGEST_PLAIN_NUMBER = 32,
    DATE_SIZE = sizeof "2000-01-01" - 1,
    SECONDS_END = sizeof "2000-01-01T00:00:00" - 1,
    MOST_FRACTION_DIGITS = 9,
    MOST_OFFSET_HOURS = 15,
};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Takes the digits that `rest` starts with. */
static struct carpool_text take_digits(struct carpool_text *rest)
{
    struct carpool_text digits = {rest->data, 0};
    while (digits.size < rest->size && is_digit(digits.data[digits.size])) {
        digits.size++;
    }
    *rest = text_after(*rest, digits.size);
    return digits;
}

static bool take(struct carpool_text *rest, char character)
{
    const bool is_next = rest->size > 0 && rest->data[0] == character;
    *rest = text_after(*rest, is_next);
    return is_next;
}

static bool is_all_nines(struct carpool_text digits, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (digits.data[i] != '9') {
            return false;
        }
    }
    return true;
}

static bool number_fits(struct field_size size, struct carpool_text rest)
{
    if (rest.size > LONGEST_PLAIN_NUMBER) {
        return false;
    }
    take(&rest, '-');
    struct carpool_text whole = take_digits(&rest);
    const struct carpool_text fraction = take(&rest, '.') ? take_digits(&rest) : text_of("");
    if (whole.size == 0 || rest.size > 0) {
        return false;
    }
    while (take(&whole, '0')) {
    }
    const size_t room = (size_t)size.length;
    const size_t scale = (size_t)size.scale;
    if (whole.size != room) {
        return whole.size < room;
    }
    /* Rounding adds a digit only if all that are kept are nines. */
    return fraction.size <= scale || !is_all_nines(whole, room) || !is_all_nines(fraction, scale);
}

static bool text_fits(struct field_size size, struct carpool_text text)
{
    return text.size <= (size_t)size.length ||
           u8_mbsnlen((const uint8_t *)text.data, text.size) <= (size_t)size.length;
}

/* The number that two digits spell, or one too high for any part of a time. */
static int two_digits(const char *at)
{
    return is_digit(at[0]) && is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0') : 100;
}

static bool is_date(const char date[static DATE_SIZE])
{
    const int century = two_digits(date);
    const int year = two_digits(date + 2);
    const int month = two_digits(date + 5);
    const int day = two_digits(date + 8);
    return date[4] == '-' && date[7] == '-' && century < 100 && year < 100 && century + year > 0 &&
           month >= 1 && month <= 12 && day >= 1 &&
           day <= dates_days_in_month(century * 100 + year, month);
}

static bool is_offset(struct carpool_text rest)
{
    if (take(&rest, 'Z')) {
        return rest.size == 0;
    }
    return (take(&rest, '+') || take(&rest, '-')) && rest.size == strlen("00:00") &&
           two_digits(rest.data) <= MOST_OFFSET_HOURS && rest.data[2] == ':' &&
           two_digits(rest.data + 3) < 60;
}

static bool is_rfc_3339(struct carpool_text text)
{
    if (text.size <= SECONDS_END || !is_date(text.data)) {
        return false;
    }
    const char *time = text.data + DATE_SIZE;
    struct carpool_text rest = text_after(text, SECONDS_END);
    const size_t fraction_size = take(&rest, '.') ? take_digits(&rest).size : 1;
    return time[0] == 'T' && two_digits(time + 1) < 24 && time[3] == ':' &&
           two_digits(time + 4) < 60 && time[6] == ':' && two_digits(time + 7) < 60 &&
           fraction_size >= 1 && fraction_size <= MOST_FRACTION_DIGITS && is_offset(rest);
}

bool convert_is_storable(const struct field *field, const struct cell *cell)
{
    if (field->is_domain) {
        return false;
    }
    if (cell->form == CELL_NULL) {
        return field->nullable;
    }
    switch (field->type) {
    case FIELD_INTEGER:
    case FIELD_BOOLEAN:
    case FIELD_UUID:
    case FIELD_BYTES:
        return true;
    case FIELD_TEXT:
        return field->size.is_known && text_fits(field->size, cell_text(cell));
    case FIELD_DECIMAL:
        return field->size.is_known && number_fits(field->size, cell_text(cell));
    case FIELD_DATE:
        return cell->size == DATE_SIZE && is_date(cell->bytes);
    case FIELD_TIMESTAMP:
        return is_rfc_3339(cell_text(cell));
    default:
        return false;
    }
}
