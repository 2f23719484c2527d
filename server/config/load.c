#include "server/config/load.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/base/file.h"
#include "proto/base/text.h"
#include "server/config/features.h"
#include "server/config/key_table.h"
#include "server/config/pipelines.h"
#include "server/config/security.h"
#include "server/config/words.h"
#include "shm/socket_path.h"

enum {
    MAX_FILE_BYTES = 4 << 20,
};

static struct value value_at(struct config *config, const struct node *node, void *place)
{
    return (struct value){.config = config, .keys = KEY_TABLE, .node = node, .place = place};
}

void config_init(struct config *config)
{
    *config = (struct config){0};
    const struct value top = value_at(config, NULL, config);
    const struct value listen = value_at(config, NULL, &config->listen);
    keys_set_defaults(&top, SECTION_TOP);
    keys_set_defaults(&listen, SECTION_LISTEN);
    char *socket_path = socket_path_default();
    memory_require(socket_path != NULL);
    config->listen.shm = (char *)arena_printf(&config->arena, "%s", socket_path).data;
    free(socket_path);
}

void config_free(struct config *config)
{
    free(config->pipelines);
    arena_free(&config->arena);
}

char *config_add_yaml(struct config *config, struct carpool_text yaml)
{
    struct node root = {0};
    char *mistake = document_parse(config, yaml, &root);
    const struct value top = value_at(config, &root, config);
    return mistake != NULL ? mistake : keys_read(&top, SECTION_TOP);
}

char *config_add_file(struct config *config, const char *path)
{
    size_t size = 0;
    char *yaml = file_read(path, MAX_FILE_BYTES, &size);
    if (yaml == NULL && errno == EFBIG) {
        return memory_printf("%s is over %d MiB, too large for a config file", path,
                             MAX_FILE_BYTES >> 20);
    }
    if (yaml == NULL) {
        return memory_printf("cannot read %s: %s", word_shown(path), strerror(errno));
    }
    config->path = arena_string(&config->arena, text_of(path));
    char *mistake = config_add_yaml(config, (struct carpool_text){yaml, size});
    free(yaml);
    return mistake;
}

static struct node text_node(struct config *config, const char *name, const char *text)
{
    return (struct node){
        .kind = NODE_TEXT,
        .name = arena_string(&config->arena, text_of(name)),
        .text = arena_string(&config->arena, text_of(text)),
    };
}

char *config_add_flag(struct config *config, const char *flag, const char *value)
{
    const struct node node = text_node(config, flag, value);
    const char *key = flag + strlen("--");
    const struct value top = value_at(config, &node, config);
    const struct value listen = value_at(config, &node, &config->listen);
    return keys_include(&top, key, SECTION_TOP) ? keys_read_as(&top, key, SECTION_TOP)
                                                : keys_read_as(&listen, key, SECTION_LISTEN);
}

/* What follows the last dot outside quotes, with a `_` for each run that no URL would take. */
static char *name_after(struct config *config, const char *table)
{
    char *name = arena_string(&config->arena, text_of(table));
    size_t size = 0;
    bool quoted = false;
    for (const char *next = table; *next != '\0'; next++) {
        if (*next == '"') {
            quoted = !quoted;
        } else if (*next == '.' && !quoted) {
            size = 0;
        } else if (strchr(NAME_CHARACTERS, *next) != NULL) {
            name[size++] = *next;
        } else if (size == 0 || name[size - 1] != '_') {
            name[size++] = '_';
        }
    }
    name[size] = '\0';
    return name;
}

char *config_add_table(struct config *config, const char *table)
{
    struct node source = text_node(config, "table", table);
    struct node pipeline = {
        .kind = NODE_MAP, .name = name_after(config, table), .children = &source, .child_count = 1};
    const struct node pipelines = {.kind = NODE_MAP, .children = &pipeline, .child_count = 1};
    const struct value map = value_at(config, &pipelines, config);
    return pipelines_read(&map);
}

/* Whatever their hosts: the gRPC door tells its connections from the others by the port. */
static bool share_a_port(const char *first, const char *second)
{
    return first != NULL && second != NULL && config_port_of(first) != 0 &&
           config_port_of(first) == config_port_of(second);
}

char *config_check(const struct config *config)
{
    const struct listen_config *listen = &config->listen;
    if (config->pipeline_count == 0) {
        return memory_printf("%s has nothing to serve; add `pipelines`, or pass --table NAME",
                             config->path != NULL ? config->path : "the config");
    }
    if (listen->grpc == NULL && listen->http == NULL && listen->shm == NULL) {
        return memory_string("every door is off; give `grpc`, `http` or `shm` an address");
    }
    if (share_a_port(listen->grpc, listen->http)) {
        return memory_printf("`grpc` and `http` both listen on port %u; move one",
                             config_port_of(listen->grpc));
    }
    char *mistake = security_check(config);
    for (size_t i = 0; i < config->pipeline_count && mistake == NULL; i++) {
        mistake = features_check(config, &config->pipelines[i]);
    }
    return mistake;
}
