/* The keys and versions that the benchmark's programs share with the tables in tables/. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Row number n, from 1, has these keys. Both sort as n does. */
#define VALUES_TEXT_KEY "key-00000000"
#define VALUES_UUID_KEY "00000000-0000-4000-8000-000000000000"
enum {
    VALUES_TEXT_KEY_NUMBER_OFFSET = 4,
    VALUES_TENANTS = 10000, /* row n belongs to tenant n modulo this */
};

#define VALUES_TEXT "sixteen letters!"

/* Writes a row's number over eight zeros of its key. */
static inline void values_spell_number(char *digits, uint32_t number)
{
    for (int place = 7; place >= 0; place--) {
        digits[place] = "0123456789abcdef"[number % 16];
        number /= 16;
    }
}

/* Every contender takes its versions from this clock, so each outbids the one that ran before. */
static inline int64_t values_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}
