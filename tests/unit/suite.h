/* What a test program gives to the main function that all of them share. */
#pragma once

#include <check.h>

Suite *test_suite(void);
