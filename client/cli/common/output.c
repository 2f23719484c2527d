#include "client/cli/common/output.h"

#include <stdarg.h>
#include <stdlib.h>

#include "proto/base/text.h"

bool complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputs("carpool: ", stderr);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
    va_end(arguments);
    return false;
}

void require_memory(bool allocated)
{
    if (!allocated) {
        complain("out of memory");
        exit(EXIT_FAILED);
    }
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    require_memory(memory != NULL);
    return memory;
}

/* Messages can quote the input, which must not drive the terminal or forge a line. */
static void put_printable(struct buffer *out, struct carpool_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        buffer_append(out, (unsigned char)text.data[i] < ' ' ? " " : &text.data[i], 1);
    }
}

static void put_detail(struct buffer *out, const char *label, struct carpool_text text)
{
    if (text.size > 0) {
        buffer_printf(out, " (%s", label);
        put_printable(out, text);
        buffer_append_string(out, ")");
    }
}

static bool message_names_field(const struct carpool_outcome *outcome)
{
    const struct carpool_text message = outcome->message;
    const size_t size = outcome->field.size;
    return message.size > size && message.data[size] == ' ' &&
           text_equal((struct carpool_text){message.data, size}, outcome->field);
}

void output_put_outcome(struct buffer *out, const struct carpool_outcome *outcome)
{
    buffer_printf(out, "%s: ", carpool_status_name(outcome->status));
    put_printable(out, outcome->message.size > 0
                           ? outcome->message
                           : text_of(carpool_status_meaning(outcome->status)));
    if (!message_names_field(outcome)) {
        put_detail(out, "", outcome->field);
    }
    put_detail(out, "SQLSTATE ", outcome->sqlstate);
}

bool output_complain_of(const char *subject, const struct carpool_outcome *outcome)
{
    struct buffer text = {0};
    if (subject != NULL) {
        put_printable(&text, text_of(subject));
        buffer_append_string(&text, ": ");
    }
    output_put_outcome(&text, outcome);
    complain("%s", buffer_string(&text));
    buffer_free(&text);
    return false;
}

void output_write(struct buffer *text, FILE *out)
{
    require_memory(!text->failed);
    if (text->size > 0) {
        (void)fwrite(text->data, 1, text->size, out);
    }
    buffer_clear(text);
}

bool output_call(struct carpool_client *client, const struct carpool_request *request,
                 struct carpool_reply *reply)
{
    return carpool_call(client, request, reply) == CARPOOL_OK ||
           output_complain_of(NULL, &reply->answer.outcome);
}
