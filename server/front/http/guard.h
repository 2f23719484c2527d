/* Keeps a web page on another site from using the Carpool that its visitor's browser can reach. */
#pragma once

#include "server/front/http/head.h"
#include "server/front/http/listener.h"

/* NULL, or why the request is refused. */
const char *guard_check(const struct listener *listener, const struct head *head);
