/* The listeners that the end-to-end tests, which keep to 127.0.0.1, do not open. */
#include "proto/base/text.h"
#include "server/front/http/request/guard.h"
#include "tests/unit/suite.h"

static const struct {
    struct http_listener listener;
    const char *host;
    const char *origin;
    bool is_served;
} requests[] = {
    {{.host = "0.0.0.0"}, "carpool.example", NULL, true},
    {{.host = "0.0.0.0"}, "carpool.example", "https://carpool.example", true},
    {{.host = "0.0.0.0"}, "carpool.example", "https://shop.example", false},
    {{.host = "0.0.0.0"}, NULL, "http://", false},
    {{.host = "0.0.0.0"}, "10.1.2.3:5080", NULL, true},
    {{.host = "0.0.0.0", .has_tls = true}, "carpool.example", "https://carpool.example", true},
    {{.host = "0.0.0.0", .has_tls = true}, "carpool.example", "http://carpool.example", false},
    {{.host = "devbox", .is_loopback = true}, "DevBox:5080", NULL, true},
    {{.host = "devbox", .is_loopback = true}, "devbox.example", NULL, false},
    {{.host = "::1", .is_loopback = true}, "[::ffff:127.0.0.1]", NULL, true},
    {{.host = "::1", .is_loopback = true}, "[2001:db8::1]", NULL, false},
    {{.host = "::1", .is_loopback = true}, "", NULL, false},
};

static struct carpool_text header(const char *value)
{
    return value != NULL ? text_of(value) : (struct carpool_text){0};
}

START_TEST(the_host_is_checked_only_on_loopback_and_the_origin_always)
{
    const struct head head = {
        .headers[HEADER_HOST] = header(requests[_i].host),
        .headers[HEADER_ORIGIN] = header(requests[_i].origin),
    };
    ck_assert_int_eq(guard_check(&requests[_i].listener, &head) == NULL, requests[_i].is_served);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("guard");
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, the_host_is_checked_only_on_loopback_and_the_origin_always, 0,
                        COUNT_OF(requests));
    Suite *suite = suite_create("http guard");
    suite_add_tcase(suite, cases);
    return suite;
}
