#include "server/config/document.h"

#include <stdlib.h>
#include <yaml.h>

#include "proto/base/buffer.h"
#include "proto/base/text.h"
#include "server/base/memory.h"
#include "server/config/words.h"

/* Aliases can nest, or lead back to themselves, so a short file can describe an endless tree. */
enum {
    MAX_DEPTH = 16,
    MAX_TREE_BYTES = 64 << 20,
};

struct document {
    struct config *config;
    yaml_document_t yaml;
    size_t tree_bytes;
};

static int line_of(const yaml_node_t *source)
{
    return (int)source->start_mark.line + 1;
}

static struct carpool_text scalar_of(const yaml_node_t *source)
{
    return (struct carpool_text){(const char *)source->data.scalar.value,
                                 source->data.scalar.length};
}

/* `*next` is at "${", and moves past the "}". */
static char *expand_variable(const struct config *config, int line, const char **next,
                             struct buffer *expanded)
{
    const char *start = *next + 2;
    const size_t size = strspn(start, WORD_CHARACTERS);
    if (size == 0 || start[size] != '}') {
        return config_message(config, line, "write a variable as ${NAME}, and a plain ${ as \\${");
    }
    char *name = memory_printf("%.*s", (int)size, start);
    const char *value = getenv(name);
    char *mistake = NULL;
    if (value == NULL) {
        mistake = config_message(config, line, "the variable %s is not set; export it", name);
    } else {
        buffer_append_string(expanded, value);
    }
    free(name);
    *next = start + size + 1;
    return mistake;
}

static char *expand(struct config *config, const char *next, struct node *node)
{
    struct buffer expanded = {0};
    char *mistake = NULL;
    while (*next != '\0' && mistake == NULL) {
        if (word_starts_with(next, "${")) {
            mistake = expand_variable(config, node->line, &next, &expanded);
        } else if (word_starts_with(next, "\\${")) {
            buffer_append_string(&expanded, "${");
            next += 3;
        } else {
            /* "$$" goes as a pair, or SQL's $${1,2}$$ would look like a variable. */
            const size_t size = word_starts_with(next, "$$") ? 2 : 1;
            buffer_append(&expanded, next, size);
            next += size;
        }
    }
    node->text = arena_string(&config->arena, text_of(buffer_string(&expanded)));
    memory_require(!expanded.failed);
    buffer_free(&expanded);
    return mistake;
}

static char *check_scalar(struct document *document, const yaml_node_t *source)
{
    if (source->type != YAML_SCALAR_NODE) {
        return config_message(document->config, line_of(source), "a key must be plain text");
    }
    const struct carpool_text text = scalar_of(source);
    document->tree_bytes += text.size;
    if (strlen(text.data) != text.size) {
        return config_message(document->config, line_of(source), "remove the NUL character");
    }
    return NULL;
}

static char *convert_scalar(struct document *document, const yaml_node_t *source, struct node *node)
{
    static const char *const nulls[] = {"", "~", "null", NULL};
    const char *text = scalar_of(source).data;
    if (source->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && word_is_among(text, nulls)) {
        node->kind = NODE_EMPTY;
        return NULL;
    }
    node->kind = NODE_TEXT;
    char *mistake = check_scalar(document, source);
    return mistake != NULL ? mistake : expand(document->config, text, node);
}

static void add_children(struct document *document, struct node *node, ptrdiff_t count)
{
    node->child_count = (size_t)count;
    node->children = arena_take(&document->config->arena, (size_t)count * sizeof(struct node));
    document->tree_bytes += (size_t)count * sizeof(struct node);
}

static int compare_keys(const void *first, const void *second)
{
    const struct node *a = first;
    const struct node *b = second;
    const int order = strcmp(a->name, b->name);
    return order != 0 ? order : a->line - b->line;
}

/* libyaml lets a repeated key pass. */
static char *check_keys_differ(const struct config *config, const struct node *map)
{
    struct node *sorted = memory_new(map->child_count, sizeof *sorted);
    for (size_t i = 0; i < map->child_count; i++) {
        sorted[i] = map->children[i];
    }
    qsort(sorted, map->child_count, sizeof *sorted, compare_keys);
    char *mistake = NULL;
    for (size_t i = 1; i < map->child_count && mistake == NULL; i++) {
        if (strcmp(sorted[i - 1].name, sorted[i].name) == 0) {
            mistake = config_message(config, sorted[i].line,
                                     "duplicate key `%s`, first given on line %d; remove one",
                                     word_shown(sorted[i].name), sorted[i - 1].line);
        }
    }
    free(sorted);
    return mistake;
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it.

static char *convert(struct document *document, const yaml_node_t *source, struct node *node,
                     int depth);

static char *convert_list(struct document *document, const yaml_node_t *source, struct node *list,
                          int depth)
{
    const yaml_node_item_t *items = source->data.sequence.items.start;
    list->kind = NODE_LIST;
    add_children(document, list, source->data.sequence.items.top - items);
    char *mistake = NULL;
    for (size_t i = 0; i < list->child_count && mistake == NULL; i++) {
        const yaml_node_t *item = yaml_document_get_node(&document->yaml, items[i]);
        list->children[i] = (struct node){.name = list->name, .line = line_of(item)};
        mistake = convert(document, item, &list->children[i], depth + 1);
    }
    return mistake;
}

static char *convert_pair(struct document *document, const yaml_node_pair_t *pair,
                          struct node *node, int depth)
{
    const yaml_node_t *key = yaml_document_get_node(&document->yaml, pair->key);
    char *mistake = check_scalar(document, key);
    if (mistake != NULL) {
        return mistake;
    }
    *node = (struct node){.name = arena_string(&document->config->arena, scalar_of(key)),
                          .line = line_of(key)};
    return convert(document, yaml_document_get_node(&document->yaml, pair->value), node, depth);
}

static char *convert_map(struct document *document, const yaml_node_t *source, struct node *map,
                         int depth)
{
    const yaml_node_pair_t *pairs = source->data.mapping.pairs.start;
    map->kind = NODE_MAP;
    add_children(document, map, source->data.mapping.pairs.top - pairs);
    char *mistake = NULL;
    for (size_t i = 0; i < map->child_count && mistake == NULL; i++) {
        mistake = convert_pair(document, &pairs[i], &map->children[i], depth + 1);
    }
    return mistake != NULL ? mistake : check_keys_differ(document->config, map);
}

static char *convert(struct document *document, const yaml_node_t *source, struct node *node,
                     int depth)
{
    if (depth > MAX_DEPTH || document->tree_bytes > MAX_TREE_BYTES) {
        return config_message(document->config, node->line,
                              "this is nested too deeply, or its aliases repeat too much");
    }
    switch (source->type) {
    case YAML_SEQUENCE_NODE:
        return convert_list(document, source, node, depth);
    case YAML_MAPPING_NODE:
        return convert_map(document, source, node, depth);
    default:
        return convert_scalar(document, source, node);
    }
}

// NOLINTEND(misc-no-recursion)

/* For bytes that are not text, libyaml gives only an offset. */
static int line_at(struct carpool_text yaml, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset && i < yaml.size; i++) {
        line += yaml.data[i] == '\n';
    }
    return line;
}

/* The two commonest causes cannot be seen in an editor. */
static const char *syntax_fix(struct carpool_text yaml)
{
    if (memmem(yaml.data, yaml.size, "\n\t", 2) != NULL) {
        return "the file is indented with tabs, so replace them by spaces";
    }
    if (memmem(yaml.data, yaml.size, "\xc2\xa0", 2) != NULL) {
        return "the file has non-breaking spaces, so replace them by plain ones";
    }
    return "check the indentation, brackets and quotes, and quote a value with \": \" or braces";
}

static char *syntax_mistake(const struct config *config, const yaml_parser_t *parser,
                            struct carpool_text yaml)
{
    memory_require(parser->error != YAML_MEMORY_ERROR);
    if (parser->error == YAML_READER_ERROR) {
        return config_message(config, line_at(yaml, parser->problem_offset),
                              "%s; save the file as UTF-8 text", parser->problem);
    }
    const int line = (int)parser->problem_mark.line + 1;
    const int start = parser->context != NULL ? (int)parser->context_mark.line + 1 : line;
    char *begun = memory_printf(" (in what begins on line %d)", start);
    char *mistake = config_message(config, line, "not valid YAML: %s%s; %s", parser->problem,
                                   start != line ? begun : "", syntax_fix(yaml));
    free(begun);
    return mistake;
}

/* Editors leave a "---" at the end, which starts an empty document; one with settings is refused.
 */
static char *check_end(const struct config *config, yaml_parser_t *parser, struct carpool_text yaml)
{
    char *mistake = NULL;
    for (bool ended = false; !ended && mistake == NULL;) {
        yaml_document_t next;
        if (!yaml_parser_load(parser, &next)) {
            return syntax_mistake(config, parser, yaml);
        }
        const yaml_node_t *root = yaml_document_get_root_node(&next);
        ended = root == NULL;
        if (!ended && (root->type != YAML_SCALAR_NODE || scalar_of(root).size > 0)) {
            mistake = config_message(config, (int)next.start_mark.line + 1,
                                     "a second YAML document starts here; remove the `---`");
        }
        yaml_document_delete(&next);
    }
    return mistake;
}

static char *load(struct config *config, yaml_parser_t *parser, struct carpool_text yaml,
                  struct node *root)
{
    struct document document = {.config = config};
    if (!yaml_parser_load(parser, &document.yaml)) {
        return syntax_mistake(config, parser, yaml);
    }
    const yaml_node_t *source = yaml_document_get_root_node(&document.yaml);
    *root = (struct node){.name = "the file", .line = source != NULL ? line_of(source) : 1};
    char *mistake = source != NULL ? convert(&document, source, root, 0) : NULL;
    yaml_document_delete(&document.yaml);
    return mistake != NULL ? mistake : check_end(config, parser, yaml);
}

char *document_parse(struct config *config, struct carpool_text yaml, struct node *root)
{
    yaml_parser_t parser;
    memory_require(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)yaml.data, yaml.size);
    char *mistake = load(config, &parser, yaml, root);
    yaml_parser_delete(&parser);
    return mistake;
}

const struct node *node_find(const struct node *map, const char *name)
{
    for (size_t i = 0; map->kind == NODE_MAP && i < map->child_count; i++) {
        if (strcmp(map->children[i].name, name) == 0) {
            return &map->children[i];
        }
    }
    return NULL;
}
