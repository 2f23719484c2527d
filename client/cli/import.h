/* What makes `put --producer` safe to run again. The rows are numbered by their place in the input,
 * under a name that holds a digest of all of it. So the same input meets its own numbers again, no
 * other input can, and a whole import is one range in the ledger.
 *
 * A digest of only the rows so far would let two inputs that begin alike lose those rows, and would
 * cost the ledger a range for each row. So only the user can say that an input is an earlier one
 * grown longer, with --growing. */
#pragma once

#include <stdio.h>

#include "client/cli/arguments.h"

struct import {
    char name[201];
};

/* Reads standard input to its end, and returns a private copy to write from, which nobody can
 * change meanwhile. NULL after complaining. */
FILE *import_name_input(struct import *import, const struct arguments *arguments);

/* For input that is an argument. */
void import_name_text(struct import *import, const struct arguments *arguments,
                      struct carpool_text json);

/* For --growing: the name leaves the content out, so a line is known by its place alone. */
void import_name_growing(struct import *import, const struct arguments *arguments);
