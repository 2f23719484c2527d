/* What the two processes share. It is a protocol: any change here, or to how the rings or the
 * records in them are read, needs a new LAYOUT_VERSION. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LAYOUT_VERSION = 1,
    /* Holds 4,096 calls of 128 bytes. Pages that a quiet client never reaches cost nothing. */
    LAYOUT_RING_BYTES = 512 << 10,
    /* Two cache lines, because processors fetch them in pairs. */
    LAYOUT_LINE_BYTES = 128,
    LAYOUT_PAGE_BYTES = 4096,
};

/* The cursors count bytes since the start and never wrap. A side sets its own flag before it
 * sleeps, and the other clears it when it rings the doorbell. */
struct ring_control {
    alignas(LAYOUT_LINE_BYTES) _Atomic uint64_t written;
    alignas(LAYOUT_LINE_BYTES) _Atomic uint64_t read;
    alignas(LAYOUT_LINE_BYTES) _Atomic uint32_t reader_sleeps;
    alignas(LAYOUT_LINE_BYTES) _Atomic uint32_t writer_sleeps;
};

/* Starts zeroed. */
struct segment {
    struct ring_control requests;
    struct ring_control answers;
    alignas(LAYOUT_LINE_BYTES) _Atomic uint32_t draining; /* the server is leaving */
    alignas(LAYOUT_PAGE_BYTES) char request_bytes[LAYOUT_RING_BYTES];
    char answer_bytes[LAYOUT_RING_BYTES];
};

static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would not be shared between the processes");
static_assert(offsetof(struct ring_control, read) == 128, "the layout is fixed");
static_assert(offsetof(struct ring_control, reader_sleeps) == 256, "the layout is fixed");
static_assert(offsetof(struct ring_control, writer_sleeps) == 384, "the layout is fixed");
static_assert(offsetof(struct segment, answers) == 512, "the layout is fixed");
static_assert(offsetof(struct segment, draining) == 1024, "the layout is fixed");
static_assert(offsetof(struct segment, request_bytes) == 4096, "the layout is fixed");
static_assert(offsetof(struct segment, answer_bytes) == 528384, "the layout is fixed");
static_assert(sizeof(struct segment) == 1052672, "the layout is fixed");
