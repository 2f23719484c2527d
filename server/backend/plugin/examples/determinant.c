/* An example plug-in: the determinant of a square matrix, by LU decomposition.
 *
 *     cc -shared -fPIC $(pkg-config --cflags carpool) determinant.c -llapacke -lm -o determinant.so
 */
#include <float.h>
#include <lapacke.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "carpool_plugin.h"

enum {
    NUMBER_SIZE = 32,
    /* How many roundings for each row a pivot may owe its whole size to. */
    NOISE_ROUNDINGS = 8,
    /* Below that of any ratio of two doubles. */
    LOWEST_EXPONENT = -4 * DBL_MAX_EXP,
};

struct matrix {
    double *cells; /* row by row */
    size_t order;
};

/* It is `mantissa` times two to the `exponent`, which no size of matrix overflows. */
struct determinant {
    double mantissa;
    long exponent;
};

static bool take(const char **json, char wanted)
{
    *json += strspn(*json, " \t\r\n");
    if (**json != wanted) {
        return false;
    }
    (*json)++;
    return true;
}

/* Reads "[number, ...]", and returns how many there were; 0 if it is anything else. */
static size_t read_row(const char **json, double *cells)
{
    size_t count = 0;
    if (!take(json, '[')) {
        return 0;
    }
    do {
        char *end = NULL;
        cells[count] = strtod(*json, &end);
        if (end == *json || !isfinite(cells[count++])) {
            return 0;
        }
        *json = end;
    } while (take(json, ','));
    return take(json, ']') ? count : 0;
}

/* NULL, or what is wrong with it. */
static const char *read_matrix(const char *json, struct matrix *matrix)
{
    static const char malformed[] = "matrix must be a list of rows, each a list of finite numbers, "
                                    "and none of them empty";
    size_t row_count = 0;
    if (!take(&json, '[')) {
        return malformed;
    }
    do {
        const size_t width = read_row(&json, matrix->cells + row_count * matrix->order);
        if (width == 0) {
            return malformed;
        }
        if (row_count++ > 0 && width != matrix->order) {
            return "matrix is ragged: its rows differ in length";
        }
        matrix->order = width;
    } while (take(&json, ','));
    if (!take(&json, ']') || !take(&json, '\0')) {
        return malformed;
    }
    return row_count == matrix->order ? NULL : "matrix must be square";
}

/* The binary exponent of a row's largest number, or 0. */
static int exponent_of_row(const double *cells, size_t order)
{
    double largest = 0;
    for (size_t i = 0; i < order; i++) {
        largest = fmax(largest, fabs(cells[i]));
    }
    return largest > 0 ? ilogb(largest) : 0;
}

/* For each column, the same as it will be once the rows are scaled. */
static void find_column_exponents(const struct matrix *matrix, lapack_int *exponents)
{
    for (size_t i = 0; i < matrix->order; i++) {
        exponents[i] = LOWEST_EXPONENT;
    }
    for (size_t row = 0; row < matrix->order; row++) {
        const double *cells = matrix->cells + row * matrix->order;
        const int of_row = exponent_of_row(cells, matrix->order);
        for (size_t i = 0; i < matrix->order; i++) {
            const int exponent = cells[i] != 0 ? ilogb(cells[i]) - of_row : LOWEST_EXPONENT;
            exponents[i] = exponent > exponents[i] ? exponent : exponents[i];
        }
    }
}

/* Divides each row and column by a power of two, which is exact, so that elimination stays within a
 * double's range. Returns the sum of their exponents. */
static long scale(const struct matrix *matrix, lapack_int *of_columns)
{
    long total = 0;
    find_column_exponents(matrix, of_columns);
    for (size_t row = 0; row < matrix->order; row++) {
        double *cells = matrix->cells + row * matrix->order;
        const int of_row = exponent_of_row(cells, matrix->order);
        for (size_t i = 0; i < matrix->order; i++) {
            cells[i] = scalbn(cells[i], -(of_row + of_columns[i]));
        }
        total += of_row + of_columns[row];
    }
    return total;
}

/* A singular matrix seldom gives a pivot of exactly 0, but only what rounding left over from the
 * terms that cancelled. */
static double pivot_at(const struct matrix *factors, size_t k)
{
    const size_t order = factors->order;
    double cancelled = 0;
    for (size_t i = 0; i < k; i++) {
        cancelled += fabs(factors->cells[k * order + i] * factors->cells[i * order + k]);
    }
    const double pivot = factors->cells[k * order + k];
    return fabs(pivot) > cancelled * DBL_EPSILON * NOISE_ROUNDINGS * (double)order ? pivot : 0;
}

/* Overwrites the matrix. LAPACK takes it for its transpose, which has the same determinant. */
static struct determinant determinant_of(const struct matrix *matrix, lapack_int *swaps)
{
    struct determinant result = {.mantissa = 1, .exponent = scale(matrix, swaps)};
    const lapack_int order = (lapack_int)matrix->order;
    LAPACKE_dgetrf(LAPACK_COL_MAJOR, order, order, matrix->cells, order, swaps);
    for (lapack_int k = 0; k < order; k++) {
        const double pivot = pivot_at(matrix, (size_t)k);
        int exponent = 0;
        result.mantissa = frexp(result.mantissa * (swaps[k] == k + 1 ? pivot : -pivot), &exponent);
        result.exponent += exponent;
    }
    return result;
}

/* The last digits of a double are rounding noise, so they are left out. */
static struct carpool_value number(double value, char text[static NUMBER_SIZE])
{
    const int size = snprintf(text, NUMBER_SIZE, "%.15g", value);
    return (struct carpool_value){.type = CARPOOL_DECIMAL, .text = {text, (size_t)size}};
}

static void answer(struct carpool_batch *batch, size_t item, struct determinant result)
{
    char value_text[NUMBER_SIZE];
    char log_text[NUMBER_SIZE];
    const struct carpool_value null = {.type = CARPOOL_NULL};
    const int sign = (result.mantissa > 0) - (result.mantissa < 0);
    const double value = sign == 0 ? 0 : scalbln(result.mantissa, result.exponent);
    const double log_abs = log(fabs(result.mantissa)) + (double)result.exponent * log(2);
    const struct carpool_value outputs[] = {
        sign == 0 || isnormal(value) ? number(value, value_text) : null,
        {.type = CARPOOL_INTEGER, .integer = sign},
        sign == 0 ? null : number(log_abs, log_text),
    };
    batch->answer(batch, item, outputs);
}

static void take_item(struct carpool_batch *batch, size_t item, bool only_checks)
{
    const struct carpool_text json = batch->inputs(batch, item)[0].text;
    /* Each number takes at least two characters, with its comma. */
    struct matrix matrix = {.cells = malloc((json.size / 2 + 1) * sizeof(double))};
    lapack_int *swaps = malloc(((size_t)sqrt((double)json.size) + 1) * sizeof(lapack_int));
    const char *mistake = NULL;
    if (matrix.cells == NULL || swaps == NULL) {
        batch->fail(batch, item, CARPOOL_OVERLOADED, "out of memory");
    } else if ((mistake = read_matrix(json.data, &matrix)) != NULL) {
        batch->fail(batch, item, CARPOOL_INVALID, mistake);
    } else if (!only_checks && !batch->is_cancelled(batch, item)) {
        answer(batch, item, determinant_of(&matrix, swaps));
    }
    free(matrix.cells);
    free(swaps);
}

static void run(struct carpool_batch *batch)
{
    for (size_t item = 0; item < batch->count; item++) {
        take_item(batch, item, false);
    }
}

static void check(struct carpool_batch *batch)
{
    for (size_t item = 0; item < batch->count; item++) {
        take_item(batch, item, true);
    }
}

static const struct carpool_plugin_field inputs[] = {{"matrix", CARPOOL_JSON}};

static const struct carpool_plugin_field outputs[] = {
    {"determinant", CARPOOL_DECIMAL}, /* null if it is beyond a double's range */
    {"sign", CARPOOL_INTEGER},
    {"log_abs", CARPOOL_DECIMAL}, /* the natural logarithm of its size; null if it is 0 */
};

const struct carpool_plugin carpool_plugin = {
    .version = CARPOOL_PLUGIN_VERSION,
    .inputs = inputs,
    .input_count = sizeof inputs / sizeof inputs[0],
    .outputs = outputs,
    .output_count = sizeof outputs / sizeof outputs[0],
    .run = run,
    .check = check,
};
