/* The HTTP status codes that Carpool sends. */
#pragma once

#define HTTP_CODES(X)                                         \
    X(OK, 200, "OK")                                          \
    X(ACCEPTED, 202, "Accepted")                              \
    X(NO_CONTENT, 204, "No Content")                          \
    X(BAD_REQUEST, 400, "Bad Request")                        \
    X(UNAUTHORIZED, 401, "Unauthorized")                      \
    X(FORBIDDEN, 403, "Forbidden")                            \
    X(NOT_FOUND, 404, "Not Found")                            \
    X(WRONG_METHOD, 405, "Method Not Allowed")                \
    X(CONFLICT, 409, "Conflict")                              \
    X(PRECONDITION_FAILED, 412, "Precondition Failed")        \
    X(CONTENT_TOO_LARGE, 413, "Content Too Large")            \
    X(TARGET_TOO_LARGE, 414, "URI Too Long")                  \
    X(WRONG_MEDIA_TYPE, 415, "Unsupported Media Type")        \
    X(TOO_MANY_REQUESTS, 429, "Too Many Requests")            \
    X(HEAD_TOO_LARGE, 431, "Request Header Fields Too Large") \
    X(INTERNAL_ERROR, 500, "Internal Server Error")           \
    X(BAD_GATEWAY, 502, "Bad Gateway")                        \
    X(UNAVAILABLE, 503, "Service Unavailable")                \
    X(GATEWAY_TIMEOUT, 504, "Gateway Timeout")                \
    X(WRONG_VERSION, 505, "HTTP Version Not Supported")

/* Each also goes by its number, so a status whose code is missing above does not compile. */
#define CODE_ENUMERATOR(name, number, reason) CODE_##name = (number), CODE_##number = (number),

enum code {
    CODE_NONE,
    HTTP_CODES(CODE_ENUMERATOR)
};

/* Such as "Not Found". */
const char *code_reason(enum code code);

/* An answer's first line, with its CRLF. */
const char *code_line(enum code code);
