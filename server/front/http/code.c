#include "server/front/http/code.h"

#include <assert.h>
#include <stddef.h>

#define SPELLING(name, number, reason) [number] = {reason, "HTTP/1.1 " #number " " reason "\r\n"},

static const struct {
    const char *reason;
    const char *line;
} spellings[] = {HTTP_CODES(SPELLING)};

const char *code_reason(enum code code)
{
    assert(spellings[code].reason != NULL);
    return spellings[code].reason;
}

const char *code_line(enum code code)
{
    assert(spellings[code].line != NULL);
    return spellings[code].line;
}
