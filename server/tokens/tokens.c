#include "server/tokens/tokens.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "server/base/memory.h"
#include "server/core/core.h"
#include "server/engine/engine.h"
#include "server/engine/offload.h"
#include "server/log/log.h"
#include "server/tokens/token_file.h"

enum {
    POLL_US = 500000,
    /* A file that is rewritten in place is empty for a moment, which must not lock anyone out. */
    BAD_READS_TO_REVOKE = 2,
};

struct holder {
    const struct identity_config *config;
    struct identity *identities;    /* one for each token of its file, and alike in all else */
    struct token_file latest;       /* the reading thread's, while there is one */
    const struct holder *duplicate; /* the other holder of a token in `latest`, or NULL */
    int bad_read_count;
};

struct tokens {
    struct event_base *events;
    struct identity *identities;
    struct holder *holders;
    size_t count;
    struct event *poll;
    struct offload *reading;
};

static void read_files(void *argument)
{
    struct tokens *tokens = argument;
    for (size_t i = 0; i < tokens->count; i++) {
        tokens->holders[i].latest = token_file_read(tokens->holders[i].config->token_file);
    }
}

static bool are_equal(const struct credential *a, const struct credential *b)
{
    return memcmp(a->digest, b->digest, sizeof a->digest) == 0;
}

static bool holds(const struct holder *holder, const struct credential *token)
{
    return access_identify((struct access){holder->identities, TOKENS_PER_FILE}, token) != NULL;
}

static bool claims(const struct holder *holder, const struct credential *token)
{
    for (size_t i = 0; i < TOKENS_PER_FILE; i++) {
        if (are_equal(&holder->latest.tokens[i], token)) {
            return true;
        }
    }
    return false;
}

/* A token that two files hold stays with whoever had it first. */
static const struct holder *find_duplicate(const struct tokens *tokens, const struct holder *holder)
{
    for (size_t slot = 0; slot < TOKENS_PER_FILE; slot++) {
        const struct credential *token = &holder->latest.tokens[slot];
        const bool is_new = token->is_given && !holds(holder, token);
        for (const struct holder *other = tokens->holders;
             is_new && other < tokens->holders + tokens->count; other++) {
            if (other != holder && claims(other, token)) {
                return other;
            }
        }
    }
    return NULL;
}

static void find_duplicates(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++) {
        tokens->holders[i].duplicate = find_duplicate(tokens, &tokens->holders[i]);
    }
}

/* NULL, or what is wrong with the latest reading. It leaves the path out, in case the token itself
 * was written there. */
static char *complaint_about(const struct holder *holder)
{
    const struct token_file *file = &holder->latest;
    const char *name = holder->config->name;
    if (holder->duplicate != NULL) {
        return memory_printf("`%s` has the same token as `%s`; give each its own", name,
                             holder->duplicate->config->name);
    }
    if (file->problem == NULL) {
        return NULL;
    }
    return memory_printf("the token_file of `%s` %s%s%s", name, file->problem,
                         file->error != 0 ? ": " : "",
                         file->error != 0 ? strerror(file->error) : "");
}

/* Whether anything changed. */
static bool grant(struct holder *holder, const struct token_file *file)
{
    bool changed = false;
    for (size_t i = 0; i < TOKENS_PER_FILE; i++) {
        changed |= !are_equal(&holder->identities[i].credential, &file->tokens[i]);
        holder->identities[i].credential = file->tokens[i];
    }
    return changed;
}

static void follow(struct holder *holder)
{
    const int error = holder->latest.error;
    if (error == EMFILE || error == ENFILE || error == ENOMEM) {
        return; /* our own shortage, which says nothing of the file */
    }
    char *complaint = complaint_about(holder);
    if (complaint == NULL) {
        holder->bad_read_count = 0;
        if (grant(holder, &holder->latest)) {
            log_info("read new tokens for `%s`", holder->config->name);
        }
    } else if (holder->bad_read_count < BAD_READS_TO_REVOKE &&
               ++holder->bad_read_count == BAD_READS_TO_REVOKE) {
        grant(holder, &(struct token_file){0});
        log_warn("refusing `%s` for now: %s", holder->config->name, complaint);
    }
    free(complaint);
}

static void on_files_read(void *argument)
{
    struct tokens *tokens = argument;
    tokens->reading = NULL;
    find_duplicates(tokens);
    for (size_t i = 0; i < tokens->count; i++) {
        follow(&tokens->holders[i]);
    }
}

static void on_poll(evutil_socket_t descriptor, short what, void *argument)
{
    (void)descriptor;
    (void)what;
    struct tokens *tokens = argument;
    if (tokens->reading == NULL) {
        tokens->reading = offload_start(tokens->events, read_files, on_files_read, tokens);
    }
}

static struct tokens *tokens_new(struct event_base *events, const struct config *config)
{
    struct tokens *tokens = memory_new(1, sizeof *tokens);
    *tokens = (struct tokens){
        .events = events,
        .identities = memory_new(config->identity_count * TOKENS_PER_FILE, sizeof(struct identity)),
        .holders = memory_new(config->identity_count, sizeof(struct holder)),
        .count = config->identity_count,
        .poll = event_new(events, -1, EV_PERSIST, on_poll, tokens),
    };
    memory_require(tokens->poll != NULL);
    for (size_t i = 0; i < tokens->count; i++) {
        const struct identity_config *entry = &config->identities[i];
        struct identity *identities = &tokens->identities[i * TOKENS_PER_FILE];
        tokens->holders[i] = (struct holder){.config = entry, .identities = identities};
        for (size_t slot = 0; slot < TOKENS_PER_FILE; slot++) {
            identities[slot] =
                (struct identity){.name = entry->name, .read = entry->read, .write = entry->write};
        }
    }
    return tokens;
}

/* NULL, or the first file's mistake. */
static char *load(struct tokens *tokens, const struct config *config)
{
    read_files(tokens);
    find_duplicates(tokens);
    for (struct holder *holder = tokens->holders; holder < tokens->holders + tokens->count;
         holder++) {
        char *complaint = complaint_about(holder);
        if (complaint != NULL) {
            char *mistake = config_message(config, holder->config->line, "%s", complaint);
            free(complaint);
            return mistake;
        }
        grant(holder, &holder->latest);
    }
    return NULL;
}

struct tokens *tokens_open(struct engine *engine, const struct config *config, char **error)
{
    struct tokens *tokens = tokens_new(engine_events(engine), config);
    *error = load(tokens, config);
    if (*error != NULL) {
        tokens_close(tokens);
        return NULL;
    }
    core_set_access(engine_core(engine),
                    (struct access){tokens->identities, tokens->count * TOKENS_PER_FILE});
    if (tokens->count > 0) {
        memory_require(event_add(tokens->poll, &(struct timeval){.tv_usec = POLL_US}) == 0);
    }
    return tokens;
}

void tokens_close(struct tokens *tokens)
{
    if (tokens == NULL) {
        return;
    }
    if (tokens->reading != NULL) {
        offload_wait(tokens->reading);
    }
    event_free(tokens->poll);
    free(tokens->holders);
    free(tokens->identities);
    free(tokens);
}
