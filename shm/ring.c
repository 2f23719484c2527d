/* Every access to a cursor or a flag is sequentially consistent. That orders the bytes before the
 * cursor that covers them, and it is the fence that the doorbell needs: one side stores its cursor
 * and loads the flag, the other stores the flag and loads the cursor, and at least one of them sees
 * the other's store. Only the stores cost anything, and they happen once a flush. */
#include "shm/ring.h"

enum {
    WORD_BYTES = sizeof(uint32_t),
    FIRST_LAP_BYTES = 8 << 10,
    /* A lap is this many times what was ever found unread at its end. */
    LAP_HEADROOM = 4,
    KEPT_RECORD_BYTES = 64 << 10,
};

/* In place of a record's size: the next record is at the start of the ring. */
static const uint32_t END_OF_LAP = UINT32_MAX;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t padded(size_t size)
{
    return (size + WORD_BYTES - 1) & ~(size_t)(WORD_BYTES - 1);
}

static size_t offset_of(const struct ring *ring, uint64_t position)
{
    return position & (ring->capacity - 1);
}

static size_t bytes_to_end(const struct ring *ring, uint64_t position)
{
    return ring->capacity - offset_of(ring, position);
}

/* Volatile, or the compiler might fetch a size again after we have checked it. */
static volatile uint32_t *word_at(const struct ring *ring, uint64_t position)
{
    return (volatile uint32_t *)(ring->bytes + offset_of(ring, position));
}

static bool cursor_is_between(uint64_t cursor, uint64_t first, uint64_t last)
{
    return cursor % WORD_BYTES == 0 && cursor >= first && cursor <= last;
}

/* Loads first, so that a flag that stays as it is also stays in both processors' caches. */
static bool change_flag(_Atomic uint32_t *flag, bool value)
{
    return atomic_load(flag) != value && atomic_exchange(flag, value) != value;
}

void ring_writer_init(struct ring_writer *writer, struct ring ring)
{
    assert(ring.capacity >= WORD_BYTES && (ring.capacity & (ring.capacity - 1)) == 0);
    *writer = (struct ring_writer){.ring = ring, .lap_bytes = FIRST_LAP_BYTES};
}

static void fetch_read_cursor(struct ring_writer *writer)
{
    const uint64_t read = atomic_load(&writer->ring.control->read);
    if (!cursor_is_between(read, writer->read, writer->published)) {
        writer->fault = "the reader's cursor is out of range";
    }
    if (writer->fault == NULL) {
        writer->read = read;
    }
}

static size_t known_room(const struct ring_writer *writer)
{
    return writer->ring.capacity - (writer->position - writer->read);
}

/* Touches the reader's cache line only when the room known of has run out. */
static size_t find_room(struct ring_writer *writer)
{
    if (known_room(writer) == 0) {
        fetch_read_cursor(writer);
    }
    return known_room(writer);
}

static void put_word(struct ring_writer *writer, uint32_t word, size_t advance_bytes)
{
    *word_at(&writer->ring, writer->position) = word;
    writer->position += advance_bytes;
}

static bool put_fragment(struct ring_writer *writer, struct carpool_text record)
{
    const struct ring *ring = &writer->ring;
    const size_t room = smaller(find_room(writer), bytes_to_end(ring, writer->position));
    const size_t size = smaller(room, writer->left_bytes);
    memcpy(ring->bytes + offset_of(ring, writer->position),
           record.data + record.size - writer->left_bytes, size);
    writer->position += padded(size);
    writer->left_bytes -= size;
    return size > 0;
}

bool ring_write(struct ring_writer *writer, struct carpool_text record)
{
    assert(record.size <= INT32_MAX && record.size >= writer->left_bytes);
    if (writer->left_bytes == 0) {
        if (find_room(writer) == 0) {
            return false;
        }
        put_word(writer, (uint32_t)record.size, WORD_BYTES);
        writer->left_bytes = record.size;
    }
    while (writer->left_bytes > 0) {
        if (!put_fragment(writer, record)) {
            return false;
        }
    }
    return true;
}

/* A writer whose reader keeps up turns back early, so it touches only the first few pages and the
 * rest are never allocated. One that gets ahead of its reader earns a longer lap, for good. */
static void end_lap_if_due(struct ring_writer *writer)
{
    const size_t offset = offset_of(&writer->ring, writer->position);
    if (offset < writer->lap_bytes || writer->left_bytes > 0) {
        return;
    }
    fetch_read_cursor(writer);
    const size_t wanted_bytes = LAP_HEADROOM * (writer->position - writer->read);
    if (wanted_bytes > offset) {
        writer->lap_bytes = wanted_bytes;
    } else {
        put_word(writer, END_OF_LAP, bytes_to_end(&writer->ring, writer->position));
    }
}

bool ring_publish(struct ring_writer *writer)
{
    if (writer->published == writer->position) {
        return false;
    }
    end_lap_if_due(writer);
    writer->published = writer->position;
    atomic_store(&writer->ring.control->written, writer->published);
    return change_flag(&writer->ring.control->reader_sleeps, false);
}

bool ring_has_room(struct ring_writer *writer)
{
    return find_room(writer) > 0 || writer->fault != NULL;
}

size_t ring_room_bytes(struct ring_writer *writer)
{
    fetch_read_cursor(writer);
    const size_t room = known_room(writer);
    return room > WORD_BYTES ? room - WORD_BYTES : 0;
}

void ring_writer_set_sleeping(struct ring_writer *writer, bool sleeping)
{
    change_flag(&writer->ring.control->writer_sleeps, sleeping);
}

void ring_reader_init(struct ring_reader *reader, struct ring ring, size_t max_record_bytes)
{
    assert(max_record_bytes >= RING_HEAD_BYTES);
    *reader = (struct ring_reader){.ring = ring, .max_record_bytes = max_record_bytes};
}

void ring_reader_free(struct ring_reader *reader)
{
    buffer_free(&reader->record);
}

/* Touches the writer's cache line only when the bytes known of have run out. */
static size_t find_bytes(struct ring_reader *reader)
{
    if (reader->position == reader->written) {
        const uint64_t written = atomic_load(&reader->ring.control->written);
        if (cursor_is_between(written, reader->written, reader->released + reader->ring.capacity)) {
            reader->written = written;
        } else {
            reader->fault = "the writer's cursor is out of range";
        }
    }
    return reader->fault == NULL ? reader->written - reader->position : 0;
}

static void skip_to_next_lap(struct ring_reader *reader)
{
    const size_t size = bytes_to_end(&reader->ring, reader->position);
    if (size > reader->written - reader->position) {
        reader->fault = "a lap ends beyond the writer's cursor";
        return;
    }
    reader->position += size;
}

static bool is_too_large(const struct ring_reader *reader)
{
    return reader->record_bytes > reader->max_record_bytes;
}

/* False if there was something else than a record. */
static bool begin_record(struct ring_reader *reader)
{
    const uint32_t size = *word_at(&reader->ring, reader->position);
    if (size == END_OF_LAP) {
        skip_to_next_lap(reader);
        return false;
    }
    reader->position += WORD_BYTES;
    reader->record_bytes = size;
    reader->left_bytes = size;
    reader->record.size = 0;
    if (buffer_extend(&reader->record, is_too_large(reader) ? RING_HEAD_BYTES : size) == NULL) {
        reader->fault = "there is no memory for a record";
        return false;
    }
    return true;
}

static void take_fragment(struct ring_reader *reader)
{
    const struct ring *ring = &reader->ring;
    const size_t arrived = reader->written - reader->position;
    const size_t size =
        smaller(smaller(arrived, bytes_to_end(ring, reader->position)), reader->left_bytes);
    const size_t taken = reader->record_bytes - reader->left_bytes;
    if (taken < reader->record.size) {
        memcpy(reader->record.data + taken, ring->bytes + offset_of(ring, reader->position),
               smaller(size, reader->record.size - taken));
    }
    reader->position += padded(size);
    reader->left_bytes -= size;
}

void ring_reader_trim(struct ring_reader *reader)
{
    if (reader->left_bytes == 0 && reader->record.capacity > KEPT_RECORD_BYTES) {
        buffer_free(&reader->record);
    }
}

enum ring_result ring_read(struct ring_reader *reader, struct carpool_text *record)
{
    while (find_bytes(reader) > 0) {
        if (reader->left_bytes == 0 && !begin_record(reader)) {
            continue;
        }
        take_fragment(reader);
        if (reader->left_bytes == 0) {
            *record = buffer_text(&reader->record);
            return is_too_large(reader) ? RING_TOO_LARGE : RING_RECORD;
        }
    }
    ring_reader_trim(reader);
    return RING_NOTHING;
}

bool ring_release(struct ring_reader *reader)
{
    if (reader->released == reader->position) {
        return false;
    }
    reader->released = reader->position;
    atomic_store(&reader->ring.control->read, reader->released);
    return change_flag(&reader->ring.control->writer_sleeps, false);
}

bool ring_has_bytes(struct ring_reader *reader)
{
    return find_bytes(reader) > 0 || reader->fault != NULL;
}

void ring_reader_set_sleeping(struct ring_reader *reader, bool sleeping)
{
    change_flag(&reader->ring.control->reader_sleeps, sleeping);
}
