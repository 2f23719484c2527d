/* The input is a config file, and is also taken for a token file. No path in it is opened. */
#include <stdlib.h>

#include "server/config/load.h"
#include "server/tokens/token_file.h"
#include "tests/fuzz/fuzz.h"

static void check_pipeline(const struct pipeline_config *pipeline)
{
    const struct pipeline_settings *settings = &pipeline->settings;
    const int source_count = (pipeline->table.text != NULL) + (pipeline->query.text != NULL) +
                             (pipeline->command.text != NULL) + (pipeline->plugin.text != NULL);
    assert(source_count == 1);
    assert(settings->batch_size > 0 && settings->max_concurrency > 0 && settings->capacity > 0);
    assert(settings->max_delay_us < settings->timeout_us);
    assert(!pipeline->cache.is_on || (!pipeline->jobs.is_on && pipeline->command.text == NULL));
}

void fuzz_one(struct carpool_text input)
{
    struct config config;
    config_init(&config);
    config.path = "folder/carpool.yaml";
    char *mistake = config_add_yaml(&config, input);
    if (mistake == NULL) {
        mistake = config_check(&config);
    }
    for (size_t i = 0; i < config.pipeline_count && mistake == NULL; i++) {
        check_pipeline(&config.pipelines[i]);
    }
    free(mistake);
    config_free(&config);

    const struct token_file file = token_file_parse(input);
    assert((file.problem == NULL) == file.tokens[0].is_given);
}
