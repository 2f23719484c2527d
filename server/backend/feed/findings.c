#include "server/backend/feed/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/base/memory.h"

void findings_add(struct surveyor *surveyor, enum finding finding, const char *format, ...)
{
    struct findings *findings = surveyor->findings;
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    memory_require(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    surveyor->has_found = true;
    if (finding == OBSTACLE && findings->obstacle == NULL) {
        findings->first = surveyor->watch;
        findings->obstacle = text;
        return;
    }
    if (finding == FIX && strstr(buffer_string(&findings->sql), text) == NULL) {
        buffer_printf(&findings->sql, " %s", text);
    }
    findings->first = findings->first != NULL ? findings->first : surveyor->watch;
    free(text);
}

char *findings_explain(struct findings *findings)
{
    if (findings->first == NULL) {
        return NULL;
    }
    const char *name = findings->first->subject.config->settings.name;
    if (findings->obstacle != NULL) {
        return memory_printf("pipeline %s: its cache cannot follow the change feed: %s; or set "
                             "`invalidate: ttl`, and reads may be as old as the `ttl`",
                             name, findings->obstacle);
    }
    return memory_printf("pipeline %s: its cache cannot follow the change feed yet; run%s %sor set "
                         "`invalidate: ttl`, and reads may be as old as the `ttl`",
                         name, buffer_string(&findings->sql),
                         findings->needs_restart ? "and restart PostgreSQL, " : "");
}

void findings_free(struct findings *findings)
{
    buffer_free(&findings->sql);
    buffer_free(&findings->old_key_sql);
    free(findings->obstacle);
}
