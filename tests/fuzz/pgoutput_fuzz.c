/* A frame of the change feed. What the reader accepts lies within it, and can be walked. */
#include "server/backend/feed/pgoutput.h"
#include "tests/fuzz/fuzz.h"

/* Two columns as a RELATION lists them: flags, name, type and modifier. */
static const char columns[] = "\1id\0\0\0\0\x14\xff\xff\xff\xff"
                              "\0name\0\0\0\0\x19\xff\xff\xff\xff";
static const char row[] = "t\0\0\0\1"
                          "7"
                          "n";

static void require_within(struct carpool_text part, struct carpool_text whole)
{
    assert(part.size == 0 ||
           (part.data >= whole.data && part.data + part.size <= whole.data + whole.size));
}

static void find_columns(struct carpool_text names, struct carpool_text values)
{
    struct carpool_text value;
    if (pgoutput_find(names, values, "id", &value)) {
        require_within(value, values);
    }
    if (pgoutput_find(names, values, "name", &value)) {
        require_within(value, values);
    }
}

void fuzz_one(struct carpool_text input)
{
    struct pgoutput_message message;
    if (!pgoutput_read(input, &message)) {
        return;
    }
    require_within(message.columns, input);
    require_within(message.old_row, input);
    require_within(message.new_row, input);
    require_within(message.relations, input);
    find_columns((struct carpool_text){columns, sizeof columns - 1}, message.old_row);
    find_columns((struct carpool_text){columns, sizeof columns - 1}, message.new_row);
    find_columns(message.columns, (struct carpool_text){row, sizeof row - 1});
    uint32_t relation = 0;
    while (pgoutput_next_relation(&message.relations, &relation)) {
    }
    assert(message.relations.size == 0);

    /* Nothing but a message that is skipped whole may be cut short unnoticed. */
    const enum pgoutput_kind kind = message.kind;
    input.size--;
    assert(kind == PGOUTPUT_IGNORED || !pgoutput_read(input, &message));
}
