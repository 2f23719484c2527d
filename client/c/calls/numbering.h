/* Chooses the sequence numbers of a producer's writes, from blocks that the server has reserved for
 * this client alone. It says when to ask for the next block; the dispatcher does the asking. */
#pragma once

#include "client/c/calls/message_window.h"
#include "client/c/calls/pending.h"

enum {
    /* Many seconds of the heaviest load, so that the next block comes long before it is needed. */
    NUMBERING_BLOCK = 1 << 22,
};

struct client_numbering {
    const char *producer; /* NULL unless the client is in producer mode */
    int64_t next;         /* the numbers in hand, up to but not including `end` */
    int64_t end;
    int64_t stale_ns; /* when to replace them, however many are left */
    int64_t retry_ns; /* after a failure, when to ask ahead again */
    bool is_asking;
    struct message_window window;
};

/* For a zeroed one. False if memory ran out. Close it either way. */
[[nodiscard]] bool numbering_open(struct client_numbering *numbering,
                                  const struct carpool_options *options);
void numbering_close(struct client_numbering *numbering);

bool numbering_has_enough(const struct client_numbering *numbering, const struct pending *call);

/* Only if numbering_has_enough. Writes the numbers into the call's record, and puts the call in
 * doubt if an earlier send of one may have taken effect. False if memory ran out. */
[[nodiscard]] bool numbering_apply(struct client_numbering *numbering, struct pending *call);

/* Whether a call that is still unnumbered has a message id that may have taken effect. */
bool numbering_recalls(const struct client_numbering *numbering, const struct pending *call);

/* Takes the answer that the caller gets. A message whose sends have all certainly failed is not in
 * doubt when it is sent again. */
void numbering_note_answer(struct client_numbering *numbering, const struct pending *call,
                           const struct carpool_answer *answer);

/* `is_starved`: a write is waiting for numbers. */
bool numbering_wants_block(const struct client_numbering *numbering, bool is_starved,
                           int64_t now_ns);

/* The request to send. Give its answer to numbering_take_block. */
const struct carpool_request *numbering_ask(struct client_numbering *numbering);

/* OK, or what to tell the writes that were waiting; that borrows from `answer`. */
struct carpool_outcome numbering_take_block(struct client_numbering *numbering,
                                            const struct carpool_answer *answer, int64_t now_ns);

/* Asks for new numbers after an UNKNOWN, which the server also answers to numbers that are too old
 * for it to remember. */
void numbering_distrust_block(struct client_numbering *numbering);
