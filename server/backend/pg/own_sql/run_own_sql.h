#pragma once

#include "server/backend/pg/trip/trip.h"

/* The first step of a query's or a command's trip. */
void run_own_sql(struct trip *trip);

/* Sends the user's own statement, and nothing around it. */
void own_sql_send(struct trip *trip);
