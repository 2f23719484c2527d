/* Admission, batching and failure handling for every pipeline. No I/O and no clock: calls, the
 * time and the ends of batches go in; batches and answers come out. One thread only. */
#pragma once

#include "server/core/call/call.h"
#include "server/core/call/counters.h"
#include "server/core/schema/settings.h"

struct cache;
struct cache_settings;
struct core;
struct handler;
struct observer;
struct schema;
struct call_service;

#define CORE_STOPPING_MESSAGE "carpoold is shutting down; not applied, safe to resend"

[[nodiscard]] struct core *core_new(void);

/* Only when core_is_idle. */
void core_free(struct core *core);

/* Borrows all three. NULL, or what is wrong with the partition settings; the caller frees it. */
[[nodiscard]] char *core_add_pipeline(struct core *core, const struct pipeline_settings *settings,
                                      const struct schema *schema, struct handler *handler);

/* Once every pipeline is added, and before any call. Borrows `settings`; core owns the result. */
struct cache *core_add_cache(struct core *core, const char *pipeline,
                             const struct cache_settings *settings);

/* Borrows the service that takes RESERVE_SEQUENCES and TRACK_IMPORT. */
void core_set_ledger(struct core *core, struct call_service *service);

/* From now on the pipeline takes only job calls, and hands them to `service`, which is borrowed.
 * Returns the counters for the service to keep of its runs. */
struct lane_counters *core_set_jobs(struct core *core, const char *pipeline,
                                    struct call_service *service, uint32_t capacity);

void core_set_observer(struct core *core, struct observer *observer);

/* Borrows the identities. */
void core_set_access(struct core *core, struct access access);

/* NULL if the credential is nobody's. */
const struct identity *core_identify(const struct core *core, const struct credential *credential);

/* The time that the functions below, and batch_finish, act at. Never goes back. */
void core_set_time(struct core *core, int64_t now_us);

/* Borrows `call` until `origin->answered`. */
void core_submit(struct core *core, struct call *call, struct origin *origin);

/* Only marks the call. Its items that have not been sent end at a later dispatch. */
void core_cancel(struct call *call);

/* Ends what has expired, admits what now fits, and starts every batch that has a slot. */
void core_dispatch(struct core *core);

/* When core_dispatch next has work even if nothing else happens, or CORE_NEVER. */
int64_t core_next_due_us(const struct core *core);

/* From now on new calls are UNAVAILABLE, and delayed writes leave at once. */
void core_stop(struct core *core);

/* No call is unanswered and no batch is in flight. After core_stop, every service is done too. */
bool core_is_idle(const struct core *core);

size_t core_pipeline_count(const struct core *core);

/* Whether `identity` may know of that pipeline. */
bool core_shows(const struct core *core, const struct identity *identity, size_t pipeline);

const struct pipeline_counters *core_counters(const struct core *core, size_t pipeline);
