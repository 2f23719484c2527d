#include "server/backend/plugin/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/core/schema/convert.h"

enum {
    MOST_FIELDS = 256,
    LONGEST_NAME_BYTES = 63,
};

static const enum field_type field_types[CARPOOL_TYPE_COUNT] = {
    [CARPOOL_INTEGER] = FIELD_INTEGER, [CARPOOL_BOOLEAN] = FIELD_BOOLEAN,
    [CARPOOL_DECIMAL] = FIELD_DECIMAL, [CARPOOL_TEXT] = FIELD_TEXT,
    [CARPOOL_BYTES] = FIELD_BYTES,     [CARPOOL_JSON] = FIELD_JSON,
};

/* `name` under `folder`, which is relative to where `file` is. */
static char *beside(const char *file, const char *folder, const char *name)
{
    char *copy = memory_string(file);
    char *path = memory_printf("%s/%s%s", dirname(copy), folder, name);
    free(copy);
    return path;
}

/* Always has a slash, so that dlopen searches nowhere else. */
static char *locate(const char *name, const char *config_path)
{
    if (name[0] == '/') {
        return memory_string(name);
    }
    char *program = realpath("/proc/self/exe", NULL);
    char *own = config_path != NULL ? beside(config_path, "", name) : NULL;
    if (program != NULL && (own == NULL || access(own, F_OK) != 0)) {
        char *installed = beside(program, "../lib/carpool/", name);
        if (own == NULL || access(installed, F_OK) == 0) {
            free(own);
            own = installed;
        } else {
            free(installed);
        }
    }
    free(program);
    return own != NULL ? own : memory_printf("./%s", name);
}

static char *check_fields(const char *what, const struct carpool_plugin_field *fields, size_t count)
{
    if (fields == NULL || count == 0 || count > MOST_FIELDS) {
        return memory_printf("the plug-in must declare from 1 to %d %ss", MOST_FIELDS, what);
    }
    for (size_t i = 0; i < count; i++) {
        const struct carpool_text name = text_of(fields[i].name != NULL ? fields[i].name : "");
        if (name.size == 0 || name.size > LONGEST_NAME_BYTES || !convert_is_text(name) ||
            fields[i].type == CARPOOL_NULL || fields[i].type >= CARPOOL_TYPE_COUNT) {
            return memory_printf(
                "the plug-in's %s %zu needs a type, and a name of at most %d bytes", what, i + 1,
                LONGEST_NAME_BYTES);
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (text_is(name, fields[earlier].name)) {
                return memory_printf("the plug-in declares the %s `%s` twice", what, name.data);
            }
        }
    }
    return NULL;
}

static char *check(const struct carpool_plugin *plugin, const char *path)
{
    if (plugin == NULL) {
        return memory_printf("%s does not export `carpool_plugin`; define it as carpool_plugin.h "
                             "declares it",
                             path);
    }
    if (plugin->version != CARPOOL_PLUGIN_VERSION) {
        return memory_printf("%s was built for version %u of carpool_plugin.h, and this carpoold "
                             "has version %d; build it again",
                             path, plugin->version, CARPOOL_PLUGIN_VERSION);
    }
    if (plugin->run == NULL) {
        return memory_printf("%s has no `run` function", path);
    }
    char *mistake = check_fields("input", plugin->inputs, plugin->input_count);
    return mistake != NULL ? mistake
                           : check_fields("output", plugin->outputs, plugin->output_count);
}

static void make_schema(struct library *library)
{
    const struct carpool_plugin *plugin = library->plugin;
    const size_t count = plugin->input_count + plugin->output_count;
    library->fields = memory_new(count, sizeof *library->fields);
    for (size_t i = 0; i < count; i++) {
        const bool is_input = i < plugin->input_count;
        const struct carpool_plugin_field *declared =
            is_input ? &plugin->inputs[i] : &plugin->outputs[i - plugin->input_count];
        library->fields[i] = (struct field){
            .name = text_of(declared->name),
            .type = field_types[declared->type],
            .column = declared->name,
            .sql_type = field_type_name(field_types[declared->type]),
            .lowest = INT64_MIN,
            .highest = INT64_MAX,
            .input = is_input,
            .output = !is_input,
            .nullable = !is_input,
        };
    }
    library->schema = (struct schema){
        .kind = SCHEMA_PLUGIN,
        .source = "",
        .fields = library->fields,
        .field_count = (uint16_t)count,
        .key_count = (uint16_t)plugin->input_count,
        .version = NO_FIELD,
        .exact_key = true,
        .readable = true,
    };
}

char *library_open(struct library *library, const char *name, const char *config_path)
{
    char *path = locate(name, config_path);
    /* Its libraries may have started threads of their own, so it is never unloaded. */
    *library = (struct library){.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
    char *mistake = NULL;
    if (library->handle == NULL) {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread
        mistake = memory_printf("cannot load the plug-in: %s", dlerror());
    } else {
        library->plugin = dlsym(library->handle, "carpool_plugin");
        mistake = check(library->plugin, path);
    }
    if (mistake == NULL) {
        make_schema(library);
    }
    free(path);
    return mistake;
}

void library_close(struct library *library)
{
    if (library->handle != NULL) {
        dlclose(library->handle);
    }
    free(library->fields);
}
