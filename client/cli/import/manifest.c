#include "client/cli/import/manifest.h"

#include <endian.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/common/output.h"
#include "client/cli/put/scratch.h"
#include "proto/base/text.h"
#include "proto/record/status_class.h"

enum {
    SLOT_BITS = 36, /* of a sequence number; the generation is above them */
    MAX_CLAIMS = 16384,
    /* Longer than the server takes. One that is too old for these calls ignores them over gRPC. */
    DEFAULT_TIMEOUT_MS = 35000,
    /* Long enough for the database to restart. */
    MAX_TRIES = 25,
    RETRY_PAUSE_US = 200 * 1000,
};

static bool is_worth_retrying(const struct carpool_reply *reply)
{
    const enum carpool_status status = reply->outcome.status;
    return reply->answer.outcome.status == CARPOOL_OK && status != CARPOOL_TIMEOUT &&
           (status_class_of(status) == STATUS_TRANSIENT || status == CARPOOL_UNKNOWN);
}

static bool complain_of_step(const struct carpool_reply *reply)
{
    const enum carpool_status of_call = reply->answer.outcome.status;
    output_complain_of("--producer", &reply->outcome);
    if (of_call == CARPOOL_INVALID || of_call == CARPOOL_TIMEOUT) {
        complain("if carpoold is older than this command, upgrade it first");
    }
    return false;
}

/* The steps are `open`; `read`, from the slot `first` on; `claim`, likewise; and `void`. */
static bool take_step(struct manifest *manifest, const char *step, uint64_t first,
                      const char *digests, struct carpool_reply *reply)
{
    const struct carpool_field fields[] = {
        carpool_named("step", carpool_string(step)),
        carpool_named("producer", carpool_string(manifest->producer)),
        carpool_named("generation", carpool_integer(manifest->generation)),
        carpool_named("first", carpool_integer((int64_t)first)),
        carpool_named("digests", carpool_string(digests)),
    };
    const struct carpool_request request = {
        .kind = CARPOOL_TRACK_IMPORT,
        .producer = manifest->name,
        .timeout_ms = manifest->timeout_ms,
        .items = &(struct carpool_item){.fields = fields, .field_count = COUNT_OF(fields)},
        .item_count = 1,
    };
    carpool_call(manifest->client, &request, reply);
    for (int tries = 1; tries < MAX_TRIES && is_worth_retrying(reply); tries++) {
        usleep(RETRY_PAUSE_US);
        carpool_call(manifest->client, &request, reply);
    }
    if (reply->outcome.status != CARPOOL_OK) {
        return complain_of_step(reply);
    }
    return reply->row.size > 0 || complain("carpoold had no room for its answer; try again");
}

static struct carpool_value output_of(const struct carpool_reply *reply, const char *name)
{
    struct carpool_value value;
    return carpool_row_find(reply->row, name, &value) ? value : carpool_null();
}

/* ---- Reading ---- */

static void forget_marks(struct manifest *manifest)
{
    if (manifest->marks != NULL) {
        munmap((void *)manifest->marks, manifest->slot_count * sizeof *manifest->marks);
    }
    manifest->marks = NULL;
}

static bool complain_of_disk(void)
{
    return complain("cannot keep the import's manifest in TMPDIR: %s", strerror(errno));
}

static bool download_marks(struct manifest *manifest, FILE *file, struct carpool_reply *reply)
{
    for (uint64_t count = 0; count < manifest->slot_count;) {
        if (!take_step(manifest, "read", count, "{}", reply)) {
            return false;
        }
        const struct carpool_text marks = output_of(reply, "marks").text;
        if (marks.size < sizeof *manifest->marks) {
            return complain("carpoold sent only part of the import's manifest");
        }
        if (fwrite(marks.data, marks.size, 1, file) != 1 || fflush(file) != 0) {
            return complain_of_disk();
        }
        count += marks.size / sizeof *manifest->marks;
    }
    return true;
}

static bool map_marks(struct manifest *manifest, FILE *file)
{
    const void *marks = mmap(NULL, manifest->slot_count * sizeof *manifest->marks, PROT_READ,
                             MAP_PRIVATE, fileno(file), 0);
    if (marks == MAP_FAILED) {
        return complain_of_disk();
    }
    manifest->marks = marks;
    /* A run that is under way may have written more since the manifest was opened. */
    for (uint64_t slot = manifest->written_end; slot < manifest->slot_count; slot++) {
        if (manifest_slot(manifest, slot).is_written) {
            manifest->written_end = slot + 1;
        }
    }
    return true;
}

static bool read_marks(struct manifest *manifest, struct carpool_reply *reply)
{
    FILE *file = scratch_open("a copy of the import's manifest");
    if (file == NULL) {
        return false;
    }
    const bool is_read = download_marks(manifest, file, reply) && map_marks(manifest, file);
    (void)fclose(file);
    return is_read;
}

static bool read_after(struct manifest *manifest, const char *step)
{
    struct carpool_reply reply = {0};
    bool is_read = take_step(manifest, step, 0, "{}", &reply);
    if (is_read) {
        forget_marks(manifest);
        const struct carpool_text producer = output_of(&reply, "producer").text;
        (void)snprintf(manifest->producer, sizeof manifest->producer, "%.*s", TEXT_ARGS(producer));
        manifest->is_adopted = output_of(&reply, "is_adopted").integer != 0;
        manifest->generation = output_of(&reply, "generation").integer;
        manifest->slot_count = (uint64_t)output_of(&reply, "slot_count").integer;
        manifest->written_end = (uint64_t)output_of(&reply, "written_end").integer;
        is_read = manifest->slot_count == 0 || read_marks(manifest, &reply);
    }
    carpool_reply_free(&reply);
    return is_read;
}

bool manifest_open(struct manifest *manifest, struct carpool_client *client,
                   const struct arguments *arguments, const char *producer)
{
    manifest->client = client;
    manifest->timeout_ms = arguments->client.timeout_ms ?: DEFAULT_TIMEOUT_MS;
    digest_name_import(arguments, manifest->name);
    (void)snprintf(manifest->producer, sizeof manifest->producer, "%s", producer);
    return read_after(manifest, "open");
}

void manifest_close(struct manifest *manifest)
{
    forget_marks(manifest);
    buffer_free(&manifest->claims);
}

struct import_slot manifest_slot(const struct manifest *manifest, uint64_t slot)
{
    const uint64_t mark = slot < manifest->slot_count ? be64toh(manifest->marks[slot]) : 0;
    return (struct import_slot){.digest = mark & ~UINT64_C(1), .is_written = (mark & 1) != 0};
}

int64_t manifest_sequence(const struct manifest *manifest, uint64_t slot)
{
    return (int64_t)(((uint64_t)manifest->generation << SLOT_BITS) + slot);
}

/* ---- Claiming ---- */

bool manifest_void_claims(struct manifest *manifest)
{
    return read_after(manifest, "void");
}

/* The claims are spelled as an SQL array. */
static void add_claim(struct manifest *manifest, uint64_t digest)
{
    char digits[INTEGER_DIGITS];
    const struct carpool_text text = text_of_integer((int64_t)digest, digits);
    buffer_append_string(&manifest->claims, manifest->claims.size == 0 ? "{" : ",");
    buffer_append(&manifest->claims, text.data, text.size);
    manifest->claims_end++;
}

bool manifest_claim(struct manifest *manifest, uint64_t slot, uint64_t digest)
{
    if (slot - manifest->first_claim >= MAX_CLAIMS && !manifest_send_claims(manifest)) {
        return false;
    }
    if (manifest->claims.size == 0) {
        manifest->first_claim = manifest->claims_end = slot;
    }
    while (manifest->claims_end < slot) {
        add_claim(manifest, 0);
    }
    add_claim(manifest, digest);
    return !manifest->claims.failed || complain("out of memory");
}

bool manifest_send_claims(struct manifest *manifest)
{
    if (manifest->claims.size == 0) {
        return true;
    }
    buffer_append_string(&manifest->claims, "}");
    struct carpool_reply reply = {0};
    const bool is_claimed = take_step(manifest, "claim", manifest->first_claim,
                                      buffer_string(&manifest->claims), &reply);
    carpool_reply_free(&reply);
    buffer_clear(&manifest->claims);
    return is_claimed;
}
