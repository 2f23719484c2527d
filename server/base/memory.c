#include "server/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

void memory_require(bool allocated)
{
    if (!allocated) {
        (void)fputs("carpoold: out of memory\n", stderr);
        abort();
    }
}

void *memory_new(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    memory_require(memory != NULL);
    return memory;
}

void *memory_resize(void *memory, size_t size)
{
    void *resized = realloc(memory, size > 0 ? size : 1);
    memory_require(resized != NULL);
    return resized;
}

void *memory_map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory_require(memory != MAP_FAILED);
    return memory;
}

void *memory_map_table(size_t size)
{
    void *memory = memory_map(size);
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void memory_unmap(void *memory, size_t size)
{
    memory_require(munmap(memory, size) == 0);
}

char *memory_string(const char *string)
{
    char *copy = strdup(string);
    memory_require(copy != NULL);
    return copy;
}

char *memory_vprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    memory_require(vasprintf(&text, format, arguments) >= 0);
    return text;
}

char *memory_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vprintf(format, arguments);
    va_end(arguments);
    return text;
}
