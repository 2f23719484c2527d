#include "proto/base/measure.h"

#include <stdlib.h>

#include "proto/base/text.h"

const struct measure MEASURE_DURATION = {
    "a duration",
    "(us, ms, s, m, h or d), such as 250ms",
    {{"d", DAY_US}, {"h", HOUR_US}, {"m", MINUTE_US}, {"s", SECOND_US}, {"ms", 1000}, {"us", 1}},
};

const struct measure MEASURE_SIZE = {
    "a size",
    "(KiB, MiB, GiB, kB, MB, GB or B), such as 256MiB",
    {{"GiB", 1 << 30},
     {"MiB", 1 << 20},
     {"KiB", 1 << 10},
     {"GB", 1000000000},
     {"MB", 1000000},
     {"kB", 1000},
     {"KB", 1000},
     {"B", 1}},
};

size_t measure_number_size(const char *text)
{
    const size_t whole = strspn(text, DIGITS);
    const size_t fraction = whole > 0 && text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    return fraction > 0 ? whole + 1 + fraction : whole;
}

double measure_read(const struct measure *measure, const char *text)
{
    const size_t size = measure_number_size(text);
    const char *name = text + size + strspn(text + size, " ");
    for (const struct measure_unit *unit = measure->units; unit->name != NULL && size > 0; unit++) {
        if (strcmp(name, unit->name) == 0) {
            return strtod(text, NULL) * (double)unit->amount;
        }
    }
    return strcmp(text, "0") == 0 ? 0 : -1;
}
