/* The SQL that turns a parameter into a value of its column's type, and an array into JSON. */
#pragma once

#include "proto/base/buffer.h"
#include "server/backend/pg/sql/sql_type.h"

/* The array that carries a column's cells, cast to the column's base type; arrays stay json. */
void sql_value_put_cells(struct buffer *sql, const struct sql_type *type, int parameter);

/* The same for one cell that travels by itself. It may stand only in a select list. */
void sql_value_put_cell(struct buffer *sql, const struct sql_type *type, int parameter);

/* A FROM item named r<field>, whose column v is the array that the json b.c<field> stands for. */
void sql_value_put_array_reader(struct buffer *sql, const struct sql_type *type, uint16_t field);

/* The array t.<column> as json: a JSON array, or where that would not be read back as the same
 * value, a string with the array's literal. */
void sql_value_put_array_as_json(struct buffer *sql, const struct sql_type *type,
                                 const char *column);
