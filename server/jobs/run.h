/* One attempt at a job, from its claim until its slot can be given back. Private to server/jobs. */
#pragma once

#include "server/jobs/fate.h"
#include "server/jobs/line.h"

struct run {
    struct job_execution execution;
    struct line *line;
    struct list link; /* among its runner's */
    struct run_state state;
    bool is_confirmed; /* the runner's own */

    struct buffer id;
    struct buffer input;  /* a row's fields, until it starts */
    struct buffer detail; /* of its ending */
    struct list waiting_link;
    struct call *call; /* while it executes */
    int64_t deadline_us;
    struct origin executed;
    struct origin reported;
    bool is_reporting;
    int64_t report_due_us;
};

static inline struct run *run_of(struct list *link)
{
    return CONTAINER_OF(link, struct run, link);
}

/* Adds it to the line's runs. It starts at a later run_advance. */
struct run *run_new(struct line *line, struct carpool_text token, struct carpool_text id);

void run_add_input(struct run *run, struct carpool_text field, struct carpool_value value);

/* Only when it has no call in flight. */
void run_free(struct run *run);

/* Only takes note. `why` is for an event that may have to be reported, else NULL. */
void run_notice(struct run *run, enum run_event event, const char *why);

/* Starts, stops or reports it, as is due. Returns when that is next needed, or CORE_NEVER. */
int64_t run_advance(struct run *run);

bool run_is_over(const struct run *run);
