/* What an error of PostgreSQL's means for a batch. Goes by SQLSTATE, never by the message. */
#pragma once

#include <libpq-fe.h>

#include "server/core/batch/handler.h"

struct error_meaning {
    enum verdict verdict;
    enum carpool_status status;
    bool may_be_schema_change; /* an ALTER TABLE could have caused it */
    bool spoils_connection;    /* another connection might do better */
};

struct error_meaning error_meaning(const PGresult *error);

/* Borrows from `error`. Leaves out the DETAIL, which can quote other rows and hidden columns. */
struct carpool_outcome error_outcome(const PGresult *error, enum carpool_status status);

/* A part of the error, or empty. */
struct carpool_text error_field(const PGresult *error, int code);

/* Failures that come with no error from PostgreSQL. */
struct carpool_outcome error_database_down(void);
struct carpool_outcome error_timed_out(void);

/* Also logs it. */
struct carpool_outcome error_note_lost_connection(bool during_commit);
