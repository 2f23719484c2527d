#include "server/config/words.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "server/base/memory.h"

bool word_starts_with(const char *word, const char *prefix)
{
    return strncmp(word, prefix, strlen(prefix)) == 0;
}

bool word_is_made_of(const char *word, const char *characters)
{
    return word[0] != '\0' && word[strspn(word, characters)] == '\0';
}

bool word_is_among(const char *word, const char *const *choices)
{
    while (*choices != NULL && strcasecmp(word, *choices) != 0) {
        choices++;
    }
    return *choices != NULL;
}

const char *word_shown(const char *key)
{
    return strpbrk(key, ":=@") == NULL ? key : "...";
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t word_distance(const char *first, const char *second)
{
    const size_t height = strlen(first) + 1;
    const size_t width = strlen(second) + 1;
    size_t *rows = memory_new(3 * width, sizeof *rows);
    size_t distance = 0;
    for (size_t i = 0; i < height; i++) {
        size_t *row = &rows[i % 3 * width];
        const size_t *above = &rows[(i + 2) % 3 * width];
        const size_t *two_above = &rows[(i + 1) % 3 * width];
        for (size_t j = 0; j < width; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = MIN(MIN(row[j - 1], above[j]) + 1,
                         above[j - 1] + !same_letter(first[i - 1], second[j - 1]));
            if (i > 1 && j > 1 && first[i - 1] == second[j - 2] && first[i - 2] == second[j - 1]) {
                row[j] = MIN(row[j], two_above[j - 2] + 1);
            }
        }
        distance = row[width - 1];
    }
    free(rows);
    return distance;
}
