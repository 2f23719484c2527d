#include "server/backend/feed/problems.h"

#include <stdlib.h>

#include "server/base/memory.h"

void problems_add(struct inspection *inspection, enum problem_kind kind, const char *format, ...)
{
    struct feed_problems *problems = inspection->problems;
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vprintf(format, arguments);
    va_end(arguments);
    inspection->has_found = true;
    if (kind == OBSTACLE && problems->obstacle == NULL) {
        problems->first = inspection->watch;
        problems->obstacle = text;
        return;
    }
    if (kind == FIX && strstr(buffer_string(&problems->sql), text) == NULL) {
        buffer_printf(&problems->sql, " %s", text);
    }
    problems->first = problems->first != NULL ? problems->first : inspection->watch;
    free(text);
}

char *problems_explain(struct feed_problems *problems)
{
    if (problems->first == NULL) {
        return NULL;
    }
    const char *name = problems->first->subject.config->settings.name;
    if (problems->obstacle != NULL) {
        return memory_printf("pipeline %s: its cache cannot follow the change feed: %s; or set "
                             "`invalidate: ttl`, and reads may be as old as the `ttl`",
                             name, problems->obstacle);
    }
    return memory_printf("pipeline %s: its cache cannot follow the change feed yet; run%s %sor set "
                         "`invalidate: ttl`, and reads may be as old as the `ttl`",
                         name, buffer_string(&problems->sql),
                         problems->needs_restart ? "and restart PostgreSQL, " : "");
}

void problems_free(struct feed_problems *problems)
{
    buffer_free(&problems->sql);
    buffer_free(&problems->old_key_sql);
    free(problems->obstacle);
}
