#include "server/front/http/reply/code.h"

#define SPELLING(name, number, reason) [number] = {reason, "HTTP/1.1 " #number " " reason "\r\n"},

static const struct {
    const char *reason;
    const char *line;
} spellings[] = {HTTP_CODES(SPELLING)};

const char *code_reason(enum code code)
{
    return spellings[code].reason;
}

const char *code_line(enum code code)
{
    return spellings[code].line;
}
