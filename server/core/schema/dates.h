/* The little that Carpool itself needs to know about dates. PostgreSQL parses them. */
#pragma once

#include "proto/carpool_types.h"

/* `month` is from 1 to 12, and the year before 1 is 0. */
int dates_days_in_month(int year, int month);

/* Whether `text` holds a date in numbers alone that does not start with its full year, such as
 * 04/03/1990 or 4.3.90. PostgreSQL reads those in the order that DateStyle gives. If `is_list`, a
 * comma parts one value from the next, as in an array, a range or a composite. */
bool dates_depend_on_order(struct carpool_text text, bool is_list);
