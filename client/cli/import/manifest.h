/* The server's record of an import. Each row of the input has a slot there, which a run claims with
 * the row's digest before it sends the row. A slot cannot be claimed for two different rows, and
 * gives its row a sequence number, so a number means the same row to every run.
 *
 * The functions that return bool block on the server, and complain if they fail. */
#pragma once

#include "client/cli/import/digest.h"
#include "proto/base/buffer.h"

struct import_slot {
    uint64_t digest; /* 0 if it is unclaimed, or was written by a run that kept no manifest */
    bool is_written;
};

/* Starts zeroed. */
struct manifest {
    struct carpool_client *client;
    uint32_t timeout_ms;
    char name[DIGEST_NAME_BYTES];
    char producer[DIGEST_NAME_BYTES]; /* that the rows are written under */
    bool is_adopted;                  /* the import was begun by a run that kept no manifest */
    int64_t generation;

    /* The slots as they were when the manifest was last read. */
    uint64_t slot_count;
    uint64_t written_end;  /* one past the last that is written */
    const uint64_t *marks; /* mapped from a scratch file */

    /* Claims that are yet to be sent, for the slots from `first_claim` up to `claims_end`. */
    struct buffer claims;
    uint64_t first_claim;
    uint64_t claims_end;
};

/* Reads the manifest. If the import is new, `producer` is the name to write it under. */
[[nodiscard]] bool manifest_open(struct manifest *manifest, struct carpool_client *client,
                                 const struct arguments *arguments, const char *producer);
void manifest_close(struct manifest *manifest);

/* Any slot, beyond `slot_count` too. */
struct import_slot manifest_slot(const struct manifest *manifest, uint64_t slot);

int64_t manifest_sequence(const struct manifest *manifest, uint64_t slot);

/* Frees every slot that is not written, and reads the manifest again. The rows that other runs have
 * sent for those slots can no longer take effect. */
[[nodiscard]] bool manifest_void_claims(struct manifest *manifest);

/* Slots must come in rising order. The claim is made by manifest_send_claims at the latest. */
[[nodiscard]] bool manifest_claim(struct manifest *manifest, uint64_t slot, uint64_t digest);
[[nodiscard]] bool manifest_send_claims(struct manifest *manifest);
