/* What makes `put --producer` safe to run again. The input is first compared with the server's
 * manifest of the earlier runs, and refused unless it continues them. Then the rows that they did
 * not write are claimed and sent. */
#pragma once

#include "client/cli/import/matcher.h"
#include "client/cli/import/mended.h"
#include "client/cli/put/sender.h"

/* Starts zeroed. */
struct import {
    struct sender *sender;
    struct manifest manifest;
    struct matcher matcher;
    struct mended_rows mended;
    uint64_t seed;
    bool bad_lines_have_slots;

    /* The parts that wait for their claims, and their rows or messages end to end. */
    struct buffer held_parts;
    struct buffer held_bytes;
};

/* Writes nothing, and leaves `input` at its start. Each of the three complains if it fails. */
[[nodiscard]] bool import_open(struct import *import, struct sender *sender, struct input *input);

/* The input's next piece. It is sent by import_flush at the latest. */
[[nodiscard]] bool import_add(struct import *import, const struct piece *piece);
[[nodiscard]] bool import_flush(struct import *import);

void import_close(struct import *import);
