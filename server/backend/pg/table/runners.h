/* The first step of each kind of trip. Any pipeline's keys and schema are checked as a table's. */
#pragma once

#include "server/backend/pg/trip/trip.h"

void run_read(struct trip *trip);
void run_identify(struct trip *trip);
void run_verify(struct trip *trip);
void run_write(struct trip *trip);
void run_stepwise(struct trip *trip);
