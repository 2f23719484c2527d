#include "server/backend/feed/pgoutput.h"

#include "proto/base/text.h"
#include "proto/record/wire.h"

/* Numbers are big-endian. */
static bool take_number(struct carpool_text *rest, size_t size, uint64_t *number)
{
    struct carpool_text bytes;
    if (!wire_take_bytes(rest, size, &bytes)) {
        return false;
    }
    *number = 0;
    for (size_t i = 0; i < size; i++) {
        *number = *number << 8 | (unsigned char)bytes.data[i];
    }
    return true;
}

static bool take_u32(struct carpool_text *rest, uint32_t *number)
{
    uint64_t wide = 0;
    const bool taken = take_number(rest, sizeof *number, &wide);
    *number = (uint32_t)wide;
    return taken;
}

static bool skip(struct carpool_text *rest, size_t size)
{
    struct carpool_text skipped;
    return wire_take_bytes(rest, size, &skipped);
}

/* Takes the next byte only if it is one of `letters`. */
static bool take_letter(struct carpool_text *rest, const char *letters)
{
    return rest->size > 0 && rest->data[0] != '\0' && strchr(letters, rest->data[0]) != NULL &&
           skip(rest, 1);
}

static bool take_string(struct carpool_text *rest, struct carpool_text *string)
{
    const char *end = rest->size > 0 ? memchr(rest->data, '\0', rest->size) : NULL;
    return end != NULL && wire_take_bytes(rest, (size_t)(end - rest->data), string) &&
           skip(rest, 1);
}

/* Flags, name, type and modifier. */
static bool take_column(struct carpool_text *rest, struct carpool_text *name)
{
    return skip(rest, 1) && take_string(rest, name) && skip(rest, 2 * sizeof(uint32_t));
}

/* Leaves `value->data` NULL for a null, and for an unchanged value that is stored out of link. */
static bool take_value(struct carpool_text *rest, struct carpool_text *value)
{
    uint32_t size = 0;
    *value = (struct carpool_text){0};
    return take_letter(rest, "nu") ||
           (take_letter(rest, "t") && take_u32(rest, &size) && wire_take_bytes(rest, size, value));
}

/* A count and that many elements. `list` is the elements. */
static bool take_list(struct carpool_text *rest,
                      bool (*take_element)(struct carpool_text *, struct carpool_text *),
                      struct carpool_text *list)
{
    uint64_t count = 0;
    bool taken = take_number(rest, sizeof(uint16_t), &count);
    const char *start = rest->data;
    for (struct carpool_text element; taken && count > 0; count--) {
        taken = take_element(rest, &element);
    }
    *list = (struct carpool_text){start, (size_t)(rest->data - start)};
    return taken;
}

/* After its number: namespace, name and replica identity. */
static bool read_relation(struct carpool_text *rest, struct pgoutput_message *message)
{
    struct carpool_text name;
    return take_u32(rest, &message->relation) && take_string(rest, &name) &&
           take_string(rest, &name) && skip(rest, 1) &&
           take_list(rest, take_column, &message->columns);
}

static bool read_change(struct carpool_text *rest, struct pgoutput_message *message)
{
    if (!take_u32(rest, &message->relation)) {
        return false;
    }
    const bool has_old = message->kind != PGOUTPUT_INSERT && take_letter(rest, "KO");
    if (has_old && !take_list(rest, take_value, &message->old_row)) {
        return false;
    }
    if (message->kind == PGOUTPUT_DELETE) {
        return has_old;
    }
    return take_letter(rest, "N") && take_list(rest, take_value, &message->new_row);
}

/* A count, options, and the relations. */
static bool read_truncate(struct carpool_text *rest, struct pgoutput_message *message)
{
    uint32_t count = 0;
    return take_u32(rest, &count) && skip(rest, 1) &&
           wire_take_bytes(rest, count * sizeof(uint32_t), &message->relations);
}

/* The commit's position and time come first. */
static bool read_begin(struct carpool_text *rest, struct pgoutput_message *message)
{
    return skip(rest, 2 * sizeof(uint64_t)) && take_u32(rest, &message->xid);
}

/* Flags, where the commit starts, where it ends, and its time. */
static bool read_commit(struct carpool_text *rest, struct pgoutput_message *message)
{
    return skip(rest, 1 + sizeof(uint64_t)) &&
           take_number(rest, sizeof(uint64_t), &message->position) && skip(rest, sizeof(uint64_t));
}

static bool read_nothing(struct carpool_text *rest,
                         [[maybe_unused]] struct pgoutput_message *message)
{
    return skip(rest, rest->size);
}

static const struct {
    const char *letters;
    enum pgoutput_kind kind;
    bool (*read)(struct carpool_text *rest, struct pgoutput_message *message);
} readers[] = {
    {"U", PGOUTPUT_UPDATE, read_change},     {"I", PGOUTPUT_INSERT, read_change},
    {"D", PGOUTPUT_DELETE, read_change},     {"B", PGOUTPUT_BEGIN, read_begin},
    {"C", PGOUTPUT_COMMIT, read_commit},     {"R", PGOUTPUT_RELATION, read_relation},
    {"T", PGOUTPUT_TRUNCATE, read_truncate}, {"OYM", PGOUTPUT_IGNORED, read_nothing},
};

/* Two positions and a time come before pgoutput's own message. */
static bool read_data(struct carpool_text *rest, struct pgoutput_message *message)
{
    if (!skip(rest, 3 * sizeof(uint64_t))) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        if (take_letter(rest, readers[i].letters)) {
            message->kind = readers[i].kind;
            return readers[i].read(rest, message);
        }
    }
    return false;
}

static bool read_keepalive(struct carpool_text *rest, struct pgoutput_message *message)
{
    message->kind = PGOUTPUT_KEEPALIVE;
    uint64_t wants_reply = 0;
    const bool is_read = take_number(rest, sizeof(uint64_t), &message->position) &&
                         skip(rest, sizeof(uint64_t)) && take_number(rest, 1, &wants_reply);
    message->wants_reply = wants_reply != 0;
    return is_read;
}

bool pgoutput_read(struct carpool_text frame, struct pgoutput_message *message)
{
    *message = (struct pgoutput_message){0};
    const bool is_read = take_letter(&frame, "k")
                             ? read_keepalive(&frame, message)
                             : take_letter(&frame, "w") && read_data(&frame, message);
    return is_read && frame.size == 0;
}

bool pgoutput_next_relation(struct carpool_text *relations, uint32_t *relation)
{
    return take_u32(relations, relation);
}

bool pgoutput_find(struct carpool_text columns, struct carpool_text row, const char *column,
                   struct carpool_text *value)
{
    struct carpool_text name;
    while (take_column(&columns, &name) && take_value(&row, value)) {
        if (text_is(name, column)) {
            return value->data != NULL;
        }
    }
    return false;
}
