/* Feeds a target each file of its corpus, whole and cut short at every length. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/suite.h"

enum {
    MAX_FILE_BYTES = 4096,
};

static glob_t corpus;

/* From memory of just that size, so that the sanitizer sees a read past the end. */
static void feed(const char *bytes, size_t size)
{
    char *copy = malloc(size);
    ck_assert_ptr_nonnull(copy);
    memcpy(copy, bytes, size);
    fuzz_one((struct carpool_text){copy, size});
    free(copy);
}

START_TEST(a_file_of_the_corpus_is_survived)
{
    FILE *file = fopen(corpus.gl_pathv[_i], "re");
    ck_assert_ptr_nonnull(file);
    char bytes[MAX_FILE_BYTES + 1];
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    (void)fclose(file);
    ck_assert_msg(size <= MAX_FILE_BYTES, "%s is too large", corpus.gl_pathv[_i]);
    for (size_t kept = size; kept > 0; kept--) {
        feed(bytes, kept);
    }
}

Suite *test_suite(void)
{
    if (glob(CORPUS "/*", 0, NULL, &corpus) != 0) {
        (void)fputs(CORPUS " has no files\n", stderr);
        exit(EXIT_FAILURE);
    }
    TCase *cases = tcase_create("corpus");
    tcase_set_timeout(cases, 120);
    tcase_add_loop_test(cases, a_file_of_the_corpus_is_survived, 0, (int)corpus.gl_pathc);
    Suite *suite = suite_create(basename(CORPUS));
    suite_add_tcase(suite, cases);
    return suite;
}
