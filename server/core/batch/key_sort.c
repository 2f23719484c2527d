/* Comparing two keys means two cache misses and a call, so each key is reduced once to a 64-bit
 * rank, and the ranks are sorted by radix. Only keys of equal rank are ever compared. */
#include "server/core/batch/key_sort.h"

#include <stdlib.h>

#include "server/base/memory.h"

enum {
    FEWEST_FOR_RADIX = 32,
    RADIX = 256,
};

struct ranked {
    uint64_t rank;
    struct entry *entry;
};

static int compare_cells(const struct cell *a, const struct cell *b)
{
    if (a->form != b->form) {
        return (int)a->form - (int)b->form;
    }
    if (a->form == CELL_INTEGER) {
        return (a->integer > b->integer) - (a->integer < b->integer);
    }
    return text_compare(cell_text(a), cell_text(b));
}

static int compare_keys(const void *first, const void *second)
{
    const struct entry *a = *(const struct entry *const *)first;
    const struct entry *b = *(const struct entry *const *)second;
    int order = a->item->key_count - b->item->key_count;
    for (uint16_t i = 0; order == 0 && i < a->item->key_count; i++) {
        order = compare_cells(&a->item->cells[i], &b->item->cells[i]);
    }
    return order != 0 ? order : (a > b) - (a < b);
}

static const struct cell *first_part(const struct entry *entry, enum cell_form form)
{
    const struct item *item = entry->item;
    return item->key_count > 0 && item->cells[0].form == form ? item->cells : NULL;
}

/* How many bytes all keys start with, which therefore say nothing of their order. */
static size_t shared_prefix_size(struct entry *const *entries, uint32_t count)
{
    const struct cell *model = first_part(entries[0], CELL_BYTES);
    size_t size = model != NULL ? model->size : 0;
    for (uint32_t i = 1; i < count && size > 0; i++) {
        const struct cell *cell = first_part(entries[i], CELL_BYTES);
        const size_t most = cell != NULL ? cell->size : 0;
        size_t same = 0;
        while (same < size && same < most && cell->bytes[same] == model->bytes[same]) {
            same++;
        }
        size = same;
    }
    return size;
}

static uint64_t rank_of(const struct entry *entry, size_t skipped)
{
    const struct cell *integer = first_part(entry, CELL_INTEGER);
    if (integer != NULL) {
        return (uint64_t)integer->integer ^ (uint64_t)INT64_MIN;
    }
    const struct cell *bytes = first_part(entry, CELL_BYTES);
    uint64_t rank = 0;
    for (size_t i = skipped; bytes != NULL && i < skipped + sizeof rank; i++) {
        rank = rank << 8 | (i < bytes->size ? (uint8_t)bytes->bytes[i] : 0);
    }
    return rank;
}

static void sort_by_byte(const struct ranked *from, struct ranked *to, uint32_t count, int shift)
{
    uint32_t starts[RADIX + 1] = {0};
    for (uint32_t i = 0; i < count; i++) {
        starts[(uint8_t)(from[i].rank >> shift) + 1]++;
    }
    for (int digit = 0; digit < RADIX; digit++) {
        starts[digit + 1] += starts[digit];
    }
    for (uint32_t i = 0; i < count; i++) {
        to[starts[(uint8_t)(from[i].rank >> shift)]++] = from[i];
    }
}

/* Returns whichever of the two arrays ends up sorted. */
static struct ranked *sort_ranks(struct ranked *ranked, struct ranked *spare, uint32_t count)
{
    uint64_t differing = 0;
    for (uint32_t i = 1; i < count; i++) {
        differing |= ranked[i].rank ^ ranked[0].rank;
    }
    for (int shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) != 0) {
            struct ranked *sorted = spare;
            sort_by_byte(ranked, sorted, count, shift);
            spare = ranked;
            ranked = sorted;
        }
    }
    return ranked;
}

static void sort_by_comparing(struct entry **entries, uint32_t count)
{
    if (count > 1) {
        qsort(entries, count, sizeof(struct entry *), compare_keys);
    }
}

void key_sort(struct entry **entries, uint32_t count)
{
    if (count < FEWEST_FOR_RADIX) {
        sort_by_comparing(entries, count);
        return;
    }
    struct ranked *memory = memory_new(2 * (size_t)count, sizeof *memory);
    const size_t skipped = shared_prefix_size(entries, count);
    for (uint32_t i = 0; i < count; i++) {
        memory[i] = (struct ranked){rank_of(entries[i], skipped), entries[i]};
    }
    const struct ranked *sorted = sort_ranks(memory, memory + count, count);
    uint32_t tie_start = 0;
    for (uint32_t i = 0; i < count; i++) {
        entries[i] = sorted[i].entry;
        if (i + 1 == count || sorted[i + 1].rank != sorted[i].rank) {
            sort_by_comparing(entries + tie_start, i + 1 - tie_start);
            tie_start = i + 1;
        }
    }
    free(memory);
}
