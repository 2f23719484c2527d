#include "server/config/config.h"

#include <stdlib.h>
#include <string.h>

struct carpool_text config_host_of(const char *address)
{
    return (struct carpool_text){address, (size_t)(strrchr(address, ':') - address)};
}

uint16_t config_port_of(const char *address)
{
    return (uint16_t)strtoul(strrchr(address, ':') + 1, NULL, 10);
}

char *config_message(const struct config *config, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = memory_vprintf(format, arguments);
    va_end(arguments);
    if (config->path == NULL || line == 0) {
        return message;
    }
    char *placed = memory_printf("%s:%d: %s", config->path, line, message);
    free(message);
    return placed;
}
