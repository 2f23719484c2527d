#include "server/front/http/output.h"

#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/front/http/reply/recycle.h"

enum {
    /* To copy this much costs less than a second system call. */
    COPIED_BYTES = 16 << 10,
};

static void put_header(struct buffer *out, const char *name, const char *value)
{
    buffer_append_string(out, name);
    buffer_append_string(out, ": ");
    buffer_append_string(out, value);
    buffer_append_string(out, "\r\n");
}

static void put_headers(struct buffer *out, const struct reply *reply)
{
    if (reply->content_type != NULL) {
        put_header(out, "Content-Type", reply->content_type);
    }
    if (reply->shows_status) {
        put_header(out, "Carpool-Status", carpool_status_name(reply->status));
    }
    if (reply->code == CODE_WRONG_METHOD) {
        put_header(out, "Allow", reply->allow);
    }
    if (reply->code == CODE_UNAUTHORIZED) {
        put_header(out, "WWW-Authenticate", "Bearer realm=\"Carpool\"");
    }
    if (reply->status == CARPOOL_OVERLOADED || reply->status == CARPOOL_UNAVAILABLE) {
        put_header(out, "Retry-After", "1");
    }
    if (reply->file != NULL) {
        put_header(out, "Content-Security-Policy", PAGE_SECURITY_POLICY);
        put_header(out, "X-Content-Type-Options", "nosniff");
        put_header(out, "Cache-Control", "no-cache");
    }
}

void output_put_reply(struct reply_output *output, const struct reply *reply,
                      const struct head *head, bool is_last)
{
    struct buffer *out = &output->buffer;
    const struct carpool_text body =
        reply->file != NULL ? reply->file->contents : buffer_text(&reply->body);
    buffer_append_string(out, code_line(reply->code));
    put_headers(out, reply);
    if (is_last || head->is_http_1_0) {
        put_header(out, "Connection", is_last ? "close" : "keep-alive");
    }
    if (reply->code != CODE_NO_CONTENT) {
        buffer_printf(out, "Content-Length: %zu\r\n", body.size);
    }
    buffer_append_string(out, "\r\n");

    const size_t size = head->wants_no_body || reply->code == CODE_NO_CONTENT ? 0 : body.size;
    if (size <= COPIED_BYTES) {
        buffer_append(out, body.data, size);
    } else {
        output->later = body;
    }
    memory_require(!out->failed && !reply->body.failed);
    output->unsent = buffer_text(out);
}

void output_put_continue(struct reply_output *output)
{
    output->unsent = text_of("HTTP/1.1 100 Continue\r\n\r\n");
}

void output_advance(struct reply_output *output, size_t size)
{
    output->unsent = text_after(output->unsent, size);
    if (output->unsent.size == 0) {
        output->unsent = output->later;
        output->later = (struct carpool_text){0};
        recycle(&output->buffer);
    }
}
