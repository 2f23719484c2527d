#include "client/cli/import/matcher.h"

static void note_use(struct matcher *matcher, uint64_t slot, uint64_t digest)
{
    const uint64_t claimed = manifest_slot(matcher->manifest, slot).digest;
    matcher->drops_claims |= claimed != 0 && claimed != digest;
}

static void skip_to(struct matcher *matcher, uint64_t end)
{
    for (; matcher->next_slot < end; matcher->next_slot++) {
        note_use(matcher, matcher->next_slot, 0);
    }
}

static void skip_removed_rows(struct matcher *matcher, uint64_t digest)
{
    const struct manifest *manifest = matcher->manifest;
    if (matcher->next_written < matcher->next_slot) {
        matcher->next_written = matcher->next_slot;
    }
    while (matcher->next_written < manifest->written_end &&
           !manifest_slot(manifest, matcher->next_written).is_written) {
        matcher->next_written++;
    }
    if (matcher->next_written < manifest->written_end &&
        manifest_slot(manifest, matcher->next_written).digest == digest) {
        skip_to(matcher, matcher->next_written);
    }
}

bool matcher_take(struct matcher *matcher, uint64_t digest, uint64_t *slot)
{
    if (matcher->guess == MATCHER_REMOVED &&
        manifest_slot(matcher->manifest, matcher->next_slot).digest != digest) {
        skip_removed_rows(matcher, digest);
    }
    *slot = matcher->next_slot++;
    const struct import_slot found = manifest_slot(matcher->manifest, *slot);
    if (!found.is_written) {
        note_use(matcher, *slot, digest);
        return true;
    }
    return found.digest == digest ||
           (found.digest == 0 && matcher->trusts_places && digest != DIGEST_OF_BAD_LINE);
}

bool matcher_is_complete(const struct matcher *matcher)
{
    return matcher->next_slot >= matcher->manifest->written_end;
}

void matcher_end(struct matcher *matcher)
{
    skip_to(matcher, matcher->manifest->slot_count);
}
