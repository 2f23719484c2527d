#include "tests/unit/config_rig.h"

#include <stdlib.h>

#include "proto/base/text.h"

struct config config;

void rig_set_up(void)
{
    setenv("XDG_RUNTIME_DIR", "/run/user/7", 1);
    setenv("SIZE", "12", 1);
    setenv("TRICKY", "a: [${SIZE}\n#", 1);
    unsetenv("UNSET");
    config_init(&config);
    config.path = "c.yaml";
}

void rig_tear_down(void)
{
    config_free(&config);
}

void expect_no_mistake(const char *mistake)
{
    ck_assert_pstr_eq(mistake, NULL);
}

void expect_mistake(char *mistake, const char *expected)
{
    ck_assert_msg(mistake != NULL, "accepted; expected: %s", expected);
    ck_assert_msg(strstr(mistake, expected) == mistake, "got: %s\nexpected: %s", mistake, expected);
    ck_assert_msg(strstr(mistake, SECRET) == NULL, "shows the password: %s", mistake);
    free(mistake);
}

const struct pipeline_config *load(const char *yaml)
{
    expect_no_mistake(config_add_yaml(&config, text_of(yaml)));
    return config.pipelines;
}
