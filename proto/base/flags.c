#include "proto/base/flags.h"

#include <stdio.h>

#include "proto/base/text.h"

const struct flag *flags_take(const struct flag *flags, const char *const **words, void *target,
                              char mistake[static FLAG_MISTAKE_BYTES])
{
    const char *word = *(*words)++;
    const struct carpool_text name = {word, strspn(word, NAME_CHARACTERS)};
    const char *rest = word + name.size;
    const struct flag *flag = flags;
    while (flag->name != NULL && !text_is(name, flag->name)) {
        flag++;
    }
    if (flag->name == NULL || (*rest != '\0' && *rest != '=')) {
        (void)snprintf(mistake, FLAG_MISTAKE_BYTES, "there is no option %.*s%s", TEXT_ARGS(name),
                       *rest != '\0' ? "..." : "");
        return NULL;
    }
    void *place = (char *)target + flag->offset;
    if (flag->set == NULL) {
        *(bool *)place = true;
        (void)snprintf(mistake, FLAG_MISTAKE_BYTES, "%s takes no value", flag->name);
        return *rest == '=' ? NULL : flag;
    }
    const char *value = *rest == '=' ? rest + 1 : *(*words)++;
    (void)snprintf(mistake, FLAG_MISTAKE_BYTES, "%s needs %s", flag->name, flag->wanted);
    return value != NULL && flag->set(place, value) ? flag : NULL;
}
