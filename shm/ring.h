/* Records of any size through a ring of bytes, from one writer to one reader, without locks.
 *
 * A record is a u32 size, its bytes, and padding to a multiple of four. What does not fit follows
 * in further fragments as room appears. Each side works on private cursors, and shows its progress
 * only when it publishes or releases. Neither trusts the other: a cursor is checked each time it is
 * fetched, and every shared byte is read once, into private memory. */
#pragma once

#include "proto/base/buffer.h"
#include "shm/layout.h"

/* Where a ring is. */
struct ring {
    struct ring_control *control;
    char *bytes;
    size_t capacity; /* a power of two */
};

struct ring_writer {
    struct ring ring;
    uint64_t position;
    uint64_t published;
    uint64_t read;     /* the reader's cursor, as last fetched */
    size_t lap_bytes;  /* how much of the ring has proved worth using */
    size_t left_bytes; /* of a record that is partly written */
    const char *fault; /* once set, why the ring is of no more use */
};

struct ring_reader {
    struct ring ring;
    uint64_t position;
    uint64_t released;
    uint64_t written; /* the writer's cursor, as last fetched */
    size_t max_record_bytes;
    size_t record_bytes;
    size_t left_bytes; /* of a record that is partly read */
    struct buffer record;
    const char *fault; /* once set, why the ring is of no more use */
};

enum ring_result {
    RING_NOTHING, /* no whole record yet, or a fault */
    RING_RECORD,
    RING_TOO_LARGE, /* skipped, but for its first RING_HEAD_BYTES */
};

enum {
    RING_HEAD_BYTES = 64,
};

void ring_writer_init(struct ring_writer *writer, struct ring ring);

/* True: all of it is written. False: the ring is full, or has a fault; publish, and offer the same
 * record again before any other. It must be under 2 GiB. */
[[nodiscard]] bool ring_write(struct ring_writer *writer, struct carpool_text record);

/* Shows the reader what was written. True if it sleeps, and must now be woken. */
[[nodiscard]] bool ring_publish(struct ring_writer *writer);

/* Whether a refused write would get further, or find a fault. */
[[nodiscard]] bool ring_has_room(struct ring_writer *writer);

/* How large a record would now be written whole. */
size_t ring_room_bytes(struct ring_writer *writer);

/* `max_record_bytes` is at least RING_HEAD_BYTES. */
void ring_reader_init(struct ring_reader *reader, struct ring ring, size_t max_record_bytes);
void ring_reader_free(struct ring_reader *reader);

/* For the records that have not begun to arrive. At least RING_HEAD_BYTES. */
static inline void ring_reader_set_limit(struct ring_reader *reader, size_t max_record_bytes)
{
    if (reader->left_bytes == 0) {
        reader->max_record_bytes = max_record_bytes;
    }
}

/* Gives back the memory of the last record, if it was large and is whole. */
void ring_reader_trim(struct ring_reader *reader);

/* The memory set aside for a record that is partly read. */
static inline size_t ring_reader_held_bytes(const struct ring_reader *reader)
{
    return reader->left_bytes > 0 ? reader->record.size : 0;
}

/* `record` is a private copy, valid until the next read. Between two releases, reads get through
 * at most one ring of bytes, however fast the writer is. */
[[nodiscard]] enum ring_result ring_read(struct ring_reader *reader, struct carpool_text *record);

/* Gives the writer back the room that was read. True if it sleeps, and must now be woken. */
[[nodiscard]] bool ring_release(struct ring_reader *reader);

/* Whether a read would get further, or find a fault. */
[[nodiscard]] bool ring_has_bytes(struct ring_reader *reader);

/* Each asks to be woken, or withdraws that. After asking, look again with ring_has_room or
 * ring_has_bytes before sleeping: then either the look or the wake-up finds any news. */
void ring_writer_set_sleeping(struct ring_writer *writer, bool sleeping);
void ring_reader_set_sleeping(struct ring_reader *reader, bool sleeping);
