/* The files of the page at /, which the build puts inside the program. */
#pragma once

#include "proto/carpool_types.h"

/* The page runs only its own files, calls only its own server, and cannot be framed. */
#define PAGE_SECURITY_POLICY                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

struct page_file {
    const char *name;
    const char *content_type;
    struct carpool_text contents;
};

/* NULL if there is none of that name. */
const struct page_file *page_find(const char *name);
