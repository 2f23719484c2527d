#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/text.h"
#include "server/log/log.h"
#include "tests/unit/suite.h"

enum {
    TIME_BYTES = sizeof "2000-01-01T00:00:00.000Z" - 1,
    FLOOD_LINES = 1000,
};

/* Check gives each test a process, so each has a fresh log and its own standard error. */
static void capture(void)
{
    ck_assert_int_eq(dup2(memfd_create("log", 0), STDERR_FILENO), STDERR_FILENO);
}

static const char *captured(void)
{
    static char text[1 << 20];
    const ssize_t size = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    ck_assert_int_ge(size, 0);
    text[size] = '\0';
    return text;
}

static int count_of(const char *text, const char *part)
{
    int count = 0;
    for (const char *at = strstr(text, part); at != NULL; at = strstr(at + 1, part)) {
        count++;
    }
    return count;
}

static void flood(void)
{
    for (int i = 0; i < FLOOD_LINES; i++) {
        log_warn("event %d", i);
    }
}

static const struct {
    const char *message;
    const char *as_text;
    const char *as_json;
} messages[] = {
    {"plain é 🚗", "plain é 🚗", "plain é 🚗"},
    {"", "", ""},
    {"from a library\n", "from a library", "from a library"},
    {"one\r\nforged", "one\\u000d\\nforged", "one\\u000d\\nforged"},
    {"\"a\\b\"", "\"a\\b\"", "\\\"a\\\\b\\\""},
    {"\x1b[2J\x7f\xc2\x9b", "\\u001b[2J\\u007f\\u009b", "\\u001b[2J\\u007f\\u009b"},
    {"a\xe2\x80\xa8z", "a\\u2028z", "a\\u2028z"},
    {"a\xffz\xe2\x82", "a\uFFFDz\uFFFD", "a\uFFFDz\uFFFD"},
};

START_TEST(a_message_is_one_harmless_line_of_text)
{
    log_info("%s", messages[_i].message);
    char expected[128];
    (void)snprintf(expected, sizeof expected, " info  %s\n", messages[_i].as_text);
    ck_assert_str_eq(captured() + TIME_BYTES, expected);
}

START_TEST(a_message_is_one_json_object)
{
    ck_assert(log_set_format("json"));
    log_error("%s", messages[_i].message);
    char expected[128];
    (void)snprintf(expected, sizeof expected, "\",\"level\":\"error\",\"message\":\"%s\"}\n",
                   messages[_i].as_json);
    ck_assert_str_eq(captured() + strlen("{\"time\":\"") + TIME_BYTES, expected);
}

START_TEST(a_long_message_is_cut)
{
    log_info("%*s", 10 * LOG_MESSAGE_BYTES, "end");
    ck_assert_uint_lt(strlen(captured()), LOG_MESSAGE_BYTES + 64);
    ck_assert_int_eq(count_of(captured(), "...\n"), 1);
}

START_TEST(lines_below_the_level_are_left_out)
{
    log_write(LOG_LEVEL_DEBUG, "hidden");
    ck_assert(log_set_level("warn"));
    ck_assert(!log_set_level("loud"));
    ck_assert(!log_set_format("xml"));
    log_info("hidden");
    log_warn("shown");
    ck_assert_str_eq(captured() + TIME_BYTES, " warn  shown\n");
}

START_TEST(start_up_loses_no_line)
{
    flood();
    ck_assert_int_eq(count_of(captured(), "\n"), FLOOD_LINES);
}

START_TEST(a_flood_is_counted_and_silences_no_other_site)
{
    log_start();
    flood();
    log_warn("event %d", -1);
    log_stop();
    ck_assert_int_eq(count_of(captured(), "\n"), LOG_SITE_LINES + 2);
    ck_assert_int_eq(count_of(captured(), "event -1\n"), 1);
    ck_assert_int_eq(count_of(captured(), "dropped 990 lines like this one: event 10\n"), 1);
    ck_assert_uint_eq(log_dropped_count(), FLOOD_LINES - LOG_SITE_LINES);
}

START_TEST(the_count_comes_by_itself_and_the_site_speaks_again)
{
    log_start();
    flood();
    while (count_of(captured(), "dropped 990 lines") == 0) {
        usleep(50000);
    }
    flood();
    log_stop();
    ck_assert_int_eq(count_of(captured(), "event 0\n"), 2);
}

START_TEST(exit_writes_what_is_queued)
{
    const pid_t child = fork();
    if (child == 0) {
        log_start();
        flood();
        exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    ck_assert_int_eq(count_of(captured(), "\n"), LOG_SITE_LINES + 1);
}

/* Logs far more than a pipe and the queue hold, and returns the end of the pipe to read. */
static int overflow_a_pipe(int flags)
{
    static struct log_site sites[FLOOD_LINES];
    int ends[2];
    ck_assert_int_eq(pipe2(ends, flags), 0);
    dup2(ends[1], STDERR_FILENO);
    log_start();
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        log_write_at(&sites[i], LOG_LEVEL_INFO, "%02000zu", i);
    }
    ck_assert_uint_gt(log_dropped_count(), FLOOD_LINES / 2);
    return ends[0];
}

START_TEST(an_unread_pipe_holds_up_neither_callers_nor_the_exit)
{
    overflow_a_pipe(0);
    log_stop();
    log_error("still no waiting");
}

START_TEST(a_pipe_that_is_read_again_is_told_what_it_missed)
{
    const int reader = overflow_a_pipe(_i == 0 ? 0 : O_NONBLOCK);
    fcntl(reader, F_SETFL, 0);
    FILE *lines = fdopen(reader, "r");
    char line[2 * LOG_MESSAGE_BYTES];
    uint64_t accounted = 0;
    while (accounted < FLOOD_LINES) {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, lines));
        const char *report = strstr(line, "dropped ");
        accounted += report != NULL ? strtoull(report + strlen("dropped "), NULL, 10) : 1;
    }
    ck_assert_uint_eq(accounted, FLOOD_LINES);
    (void)fclose(lines);
}

Suite *test_suite(void)
{
    TCase *cases = tcase_create("log");
    tcase_set_timeout(cases, 60);
    tcase_add_checked_fixture(cases, capture, NULL);
    tcase_add_loop_test(cases, a_message_is_one_harmless_line_of_text, 0, COUNT_OF(messages));
    tcase_add_loop_test(cases, a_message_is_one_json_object, 0, COUNT_OF(messages));
    tcase_add_test(cases, a_long_message_is_cut);
    tcase_add_test(cases, lines_below_the_level_are_left_out);
    tcase_add_test(cases, start_up_loses_no_line);
    tcase_add_test(cases, a_flood_is_counted_and_silences_no_other_site);
    tcase_add_test(cases, the_count_comes_by_itself_and_the_site_speaks_again);
    tcase_add_test(cases, exit_writes_what_is_queued);
    tcase_add_test(cases, an_unread_pipe_holds_up_neither_callers_nor_the_exit);
    tcase_add_loop_test(cases, a_pipe_that_is_read_again_is_told_what_it_missed, 0, 2);
    Suite *suite = suite_create("log");
    suite_add_tcase(suite, cases);
    return suite;
}
