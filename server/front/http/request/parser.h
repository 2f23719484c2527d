/* Cuts a connection's bytes into requests, with llhttp. However the bytes are split, the requests
 * are the same. It refuses whatever a proxy in front of Carpool might frame differently. */
#pragma once

#include <llhttp.h>

#include "server/front/http/reply/reply.h"
#include "server/front/http/request/head.h"

enum parsed {
    PARSED_PART,    /* all the input is taken, and the request needs more */
    PARSED_HEAD,    /* `head` is whole; go on, even with no input left */
    PARSED_REQUEST, /* `body` is whole too; parser_reset comes next */
    PARSED_FAULT,   /* nothing further can be read from this connection */
};

struct request_parser {
    bool has_target; /* the request has come at least as far as its path */
    struct head head;
    struct buffer body; /* as much as has come, without the chunks' framing */

    /* The parser's own. */
    llhttp_t llhttp;
    enum parsed pause;     /* why llhttp was last paused */
    struct buffer strings; /* the target, then each header's name and value, each ended by a NUL */
    const char *unchecked; /* within the input, during parser_take */
    size_t framing_bytes;  /* since the request's start, its head's end or its body's last byte */
    char last_byte;        /* of the framing */
    enum code fault_code;
    const char *fault;
};

/* Readies a zeroed parser for its first request, or a used one for its next. It must not move. */
void parser_reset(struct request_parser *parser);

/* Advances `input` past what it takes. On PARSED_FAULT `refusal` says what is wrong. */
enum parsed parser_take(struct request_parser *parser, struct carpool_text *input,
                        struct reply *refusal);

/* How many of the bytes to come are known to be body. */
uint64_t parser_awaited_bytes(const struct request_parser *parser);

void parser_free(struct request_parser *parser);
