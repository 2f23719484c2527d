/* The input is steps of three bytes, a letter and two operands, for both ends of a small ring.
 * Records must arrive as they were sent until a step scribbles on the shared memory, as a faulty
 * peer might; from then on both ends must only stay within bounds. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/record/wire.h"
#include "shm/ring.h"
#include "tests/fuzz/fuzz.h"

enum {
    RING_BYTES = 256,
    MAX_RECORD_BYTES = 600,
    LONGEST_SENT_BYTES = 255 * 4 + 3,
};

struct step {
    uint8_t letter;
    uint8_t first;
    uint8_t second;
};

struct rig {
    struct ring ring;
    struct ring_writer writer;
    struct ring_reader reader;
    struct buffer sizes; /* a size_t for each record that was begun */
    size_t written_count;
    size_t read_count;
    bool is_spoilt;
};

static struct carpool_text record_numbered(const struct rig *rig, size_t number)
{
    static char bytes[LONGEST_SENT_BYTES];
    size_t size = 0;
    assert(number < rig->sizes.size / sizeof size);
    memcpy(&size, rig->sizes.data + number * sizeof size, sizeof size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (char)(number * 31 + i);
    }
    return (struct carpool_text){bytes, size};
}

static void write_record(struct rig *rig, size_t size)
{
    if (rig->sizes.size == rig->written_count * sizeof size) {
        buffer_append(&rig->sizes, &size, sizeof size);
    }
    rig->written_count += ring_write(&rig->writer, record_numbered(rig, rig->written_count));
    (void)ring_publish(&rig->writer);
}

static void read_record(struct rig *rig)
{
    struct carpool_text got = {0};
    const enum ring_result result = ring_read(&rig->reader, &got);
    (void)ring_release(&rig->reader);
    if (result == RING_NOTHING) {
        return;
    }
    assert(got.size <= MAX_RECORD_BYTES);
    if (!rig->is_spoilt) {
        const struct carpool_text sent = record_numbered(rig, rig->read_count++);
        assert((result == RING_TOO_LARGE) == (sent.size > MAX_RECORD_BYTES));
        assert(got.size == (result == RING_RECORD ? sent.size : RING_HEAD_BYTES));
        assert(got.size == 0 || memcmp(got.data, sent.data, got.size) == 0);
    }
}

static void scribble(struct rig *rig, const struct step *step)
{
    const uint64_t change = (uint64_t)step->second << step->first % 64;
    rig->is_spoilt = true;
    if (step->letter == 'W') {
        rig->ring.control->written += change;
    } else if (step->letter == 'R') {
        rig->ring.control->read += change;
    } else {
        rig->ring.bytes[step->first] = (char)step->second;
    }
}

void fuzz_one(struct carpool_text input)
{
    struct ring_control control = {0};
    struct rig rig = {.ring = {&control, calloc(RING_BYTES, 1), RING_BYTES}};
    ring_writer_init(&rig.writer, rig.ring);
    ring_reader_init(&rig.reader, rig.ring, MAX_RECORD_BYTES);
    for (struct step step; wire_take(&input, &step, sizeof step);) {
        if (step.letter == 'w') {
            write_record(&rig, MAX(step.first * 4U + step.second % 4, 1));
        } else if (step.letter == 'W' || step.letter == 'R' || step.letter == 'B') {
            scribble(&rig, &step);
        } else {
            read_record(&rig);
        }
        assert(rig.is_spoilt || (rig.reader.fault == NULL && rig.writer.fault == NULL));
    }
    ring_reader_free(&rig.reader);
    buffer_free(&rig.sizes);
    free(rig.ring.bytes);
}
