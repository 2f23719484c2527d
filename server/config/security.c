#include "server/config/security.h"

#include <stdlib.h>

#include "proto/base/text.h"
#include "server/base/loopback.h"
#include "server/base/memory.h"
#include "server/config/keys.h"
#include "server/config/words.h"

enum {
    MAX_IDENTITIES = 1024, /* each call is compared with them all */
    MAX_NAME_BYTES = 64,
};

char *security_read_tls(const struct value *value)
{
    struct tls_config *tls = value->place;
    *tls = (struct tls_config){.line = value->node->line};
    bool is_on = true;
    if (value_is_switch(value, &is_on) && !is_on) {
        return NULL;
    }
    char *mistake = keys_read(value, SECTION_TLS);
    if (mistake == NULL && (tls->cert == NULL || tls->key == NULL)) {
        return config_message(value->config, tls->line,
                              "`tls` needs both `cert` and `key`, the paths of PEM files");
    }
    return mistake;
}

char *security_read_rights(const struct value *value)
{
    const bool is_none = value->node->kind == NODE_LIST && value->node->child_count == 0;
    return is_none ? NULL : value_read_names(value);
}

static char *read_identity(const struct value *value)
{
    struct identity_config *identity = value->place;
    *identity = (struct identity_config){.line = value->node->line};
    char *mistake = keys_read(value, SECTION_IDENTITY);
    if (mistake != NULL) {
        return mistake;
    }
    if (identity->name == NULL || identity->token_file == NULL) {
        return config_message(value->config, identity->line,
                              "each entry of `access` needs `name` and `token_file`");
    }
    if (!word_is_made_of(identity->name, NAME_CHARACTERS) ||
        strlen(identity->name) > MAX_NAME_BYTES) {
        return config_message(value->config, identity->line,
                              "`name` must be up to %d letters, digits, `_`, `-` and `.`",
                              MAX_NAME_BYTES);
    }
    for (const struct identity_config *earlier = value->config->identities; earlier < identity;
         earlier++) {
        if (strcmp(earlier->name, identity->name) == 0) {
            return config_message(value->config, identity->line,
                                  "two entries of `access` are named `%s`; rename one",
                                  identity->name);
        }
    }
    return NULL;
}

/* An empty list is refused: it reads as "nobody", and would mean "everybody". */
char *security_read_access(const struct value *value)
{
    struct config *config = value->config;
    const size_t count = value->node->kind == NODE_LIST ? value->node->child_count : 0;
    if (count == 0 || count > MAX_IDENTITIES) {
        return config_message(config, value->node->line,
                              "`access` must be a list of 1 to %d entries, such as [{name: feed, "
                              "token_file: feed.token, write: [prices]}]",
                              MAX_IDENTITIES);
    }
    config->identities = arena_take(&config->arena, count * sizeof *config->identities);
    config->identity_count = count;
    char *mistake = NULL;
    for (size_t i = 0; i < count && mistake == NULL; i++) {
        const struct value entry =
            value_within(value, &value->node->children[i], &config->identities[i]);
        mistake = read_identity(&entry);
    }
    return mistake;
}

static bool has_pipeline(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->pipeline_count; i++) {
        if (strcmp(config->pipelines[i].settings.name, name) == 0) {
            return true;
        }
    }
    return false;
}

static char *check_rights(const struct config *config, int line, const struct names *rights)
{
    for (size_t i = 0; i < rights->count; i++) {
        if (strcmp(rights->names[i], "*") != 0 && !has_pipeline(config, rights->names[i])) {
            return config_message(config, line,
                                  "no pipeline is named `%s`; a right names one, or is \"*\"",
                                  word_shown(rights->names[i]));
        }
    }
    return NULL;
}

static char *check_exposure(const struct config *config, const char *door, const char *address)
{
    const bool has_tls = config->tls.cert != NULL;
    const bool has_access = config->identity_count > 0;
    if (address == NULL || loopback_is_host(config_host_of(address)) || (has_tls && has_access) ||
        config->listen.trusted_network) {
        return NULL;
    }
    const char *lacking = has_tls ? "`access`" : "`tls`";
    return config_message(config, config->listen.line,
                          "`%s` listens beyond loopback, where others could read and write your "
                          "tables; add %s, or listen on 127.0.0.1, or, if a mesh or a network "
                          "policy does that job, set `trusted_network: true` under `listen`",
                          door, has_tls || has_access ? lacking : "`access` and `tls`");
}

char *security_check(const struct config *config)
{
    char *mistake = check_exposure(config, "grpc", config->listen.grpc);
    if (mistake == NULL) {
        mistake = check_exposure(config, "http", config->listen.http);
    }
    for (size_t i = 0; i < config->identity_count && mistake == NULL; i++) {
        const struct identity_config *identity = &config->identities[i];
        mistake = check_rights(config, identity->line, &identity->read);
        if (mistake == NULL) {
            mistake = check_rights(config, identity->line, &identity->write);
        }
    }
    return mistake;
}
