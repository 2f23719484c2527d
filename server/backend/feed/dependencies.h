/* What a cached query's answer depends on, whatever its `tables` say: the tables that it reads,
 * through any views and functions, and the definitions of those. A function here that fails leaves
 * the reason in its link. */
#pragma once

#include "server/backend/feed/link.h"
#include "server/base/arena.h"
#include "server/core/schema/settings.h"

struct cached_query {
    const char *statement; /* NULL if the pipeline is not a query */
    const char *search_path;
};

/* Starts zeroed. */
struct dependencies {
    struct arena arena;   /* holds the rest */
    struct names tables;  /* their oids, in decimal */
    const char *words;    /* an SQL array of every name in the query, its views and its functions */
    const char *obstacle; /* why its answer can change with no change to those tables; or NULL */
};

/* Replaces what `dependencies` held. */
[[nodiscard]] bool dependencies_find(struct dependencies *dependencies, struct feed_link *link,
                                     const struct cached_query *query);

/* Mixes into `*digest` something that changes whenever they must be found again. */
[[nodiscard]] bool dependencies_digest(const struct dependencies *dependencies,
                                       struct feed_link *link, uint64_t *digest);

void dependencies_free(struct dependencies *dependencies);
