/* YAML as a small tree, with variables expanded, aliases followed and no key given twice. */
#pragma once

#include "server/config/config.h"

enum node_kind {
    NODE_EMPTY, /* nothing was written, or a null */
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    char *name; /* its key; in a list, the list's */
    int line;   /* of its key, if it has one */
    char *text;
    struct node *children;
    size_t child_count;
};

/* The tree lives in the config's arena. NULL, or the mistake, which the caller frees. */
[[nodiscard]] char *document_parse(struct config *config, struct carpool_text yaml,
                                   struct node *root);

/* The child of a map with this name, or NULL. */
const struct node *node_find(const struct node *map, const char *name);
