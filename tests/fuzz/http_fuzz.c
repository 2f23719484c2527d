/* The input is what a client sends on one connection. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/front/http/request/guard.h"
#include "server/front/http/request/parser.h"
#include "server/front/http/request/route.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gateway.h"

struct reader {
    struct request_parser parser;
    struct reply reply;
    struct buffer transcript; /* all that the door would have learnt */
    bool asks_core;
    bool has_failed;
};

static void note_head(struct buffer *out, const struct head *head)
{
    buffer_printf(out, "%d %s %d%d%d%d\n", head->method, head->path, head->wants_no_body,
                  head->is_http_1_0, head->is_last, head->wants_continue);
    for (enum header header = 0; header < HEADER_COUNT; header++) {
        if (head_has(head, header)) {
            buffer_printf(out, "%d: %.*s\n", header, TEXT_ARGS(head->headers[header]));
        }
    }
}

static void note_request(struct reader *reader)
{
    static const struct config config;
    const struct request_parser *parser = &reader->parser;
    struct buffer record = {0};
    const enum destination destination = route_request(&(struct request_draft){
        .config = &config,
        .head = &parser->head,
        .body = buffer_text(&parser->body),
        .record = &record,
        .reply = &reader->reply,
    });
    assert(destination != DESTINATION_REPLY || reader->reply.code != CODE_NONE);
    if (destination == DESTINATION_ENGINE && reader->asks_core) {
        gateway_ask(buffer_text(&record));
    }
    buffer_append(&reader->transcript, parser->body.data, parser->body.size);
    buffer_append(&reader->transcript, record.data, record.size);
    buffer_free(&record);
    buffer_free(&reader->reply.body);
    reader->reply = (struct reply){0};
}

static void take(struct reader *reader, struct carpool_text input)
{
    static const struct http_listener listener = {.host = "localhost", .is_loopback = true};
    for (enum parsed parsed = PARSED_HEAD; parsed != PARSED_PART && !reader->has_failed;) {
        parsed = parser_take(&reader->parser, &input, &reader->reply);
        if (parsed == PARSED_HEAD) {
            note_head(&reader->transcript, &reader->parser.head);
            (void)guard_check(&listener, &reader->parser.head);
        } else if (parsed == PARSED_REQUEST) {
            note_request(reader);
            parser_reset(&reader->parser);
        }
        reader->has_failed = parsed == PARSED_FAULT;
    }
    assert(reader->has_failed ? reader->reply.code >= CODE_BAD_REQUEST : input.size == 0);
}

/* Each piece is freed once taken, so that the sanitizer sees a pointer kept into it. */
static struct buffer read_in_pieces(struct carpool_text input, size_t piece_bytes)
{
    struct reader reader = {.asks_core = piece_bytes == SIZE_MAX};
    parser_reset(&reader.parser);
    while (input.size > 0) {
        const size_t size = input.size < piece_bytes ? input.size : piece_bytes;
        char *piece = malloc(size);
        assert(piece != NULL);
        take(&reader, (struct carpool_text){memcpy(piece, input.data, size), size});
        free(piece);
        input = text_after(input, size);
    }
    buffer_append_string(&reader.transcript, reader.has_failed ? "fault" : "open");
    parser_free(&reader.parser);
    buffer_free(&reader.reply.body);
    return reader.transcript;
}

void fuzz_one(struct carpool_text input)
{
    const size_t piece_sizes[] = {1, 2 + input.size % 61};
    struct buffer whole = read_in_pieces(input, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(piece_sizes); i++) {
        struct buffer split = read_in_pieces(input, piece_sizes[i]);
        assert(text_equal(buffer_text(&whole), buffer_text(&split)));
        buffer_free(&split);
    }
    buffer_free(&whole);
}
