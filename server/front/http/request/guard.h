/* Keeps a web page on another site from using the Carpool that its visitor's browser can reach. */
#pragma once

#include "server/front/http/net/listener.h"
#include "server/front/http/request/head.h"

/* NULL, or why the request is refused. */
const char *guard_check(const struct http_listener *listener, const struct head *head);
