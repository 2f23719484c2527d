/* grpc.health.v1.Health. */
#include "health.pb-c.h"
#include "server/front/grpc/duplex.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus serving_status;

enum {
    WATCH_INTERVAL_US = 250 * 1000,
};

struct health {
    bool asked;
    bool is_ours;
    serving_status told; /* UNKNOWN until the first message */
};

static serving_status current_status(const struct duplex *duplex)
{
    const struct health *health = duplex->state;
    if (!health->is_ours) {
        return STATUS(SERVICE_UNKNOWN);
    }
    return engine_is_ready(duplex->loop->engine) ? STATUS(SERVING) : STATUS(NOT_SERVING);
}

static void tell_if_changed(struct duplex *duplex)
{
    struct health *health = duplex->state;
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = current_status(duplex);
    if (response.status != health->told) {
        health->told = response.status;
        duplex_send(duplex, &response.base);
    }
}

static struct carpool_outcome take(struct duplex *duplex, struct carpool_text message)
{
    const Grpc__Health__V1__HealthCheckRequest *request =
        duplex_unpack(duplex, &grpc__health__v1__health_check_request__descriptor, message);
    if (request == NULL) {
        return outcome_of(CARPOOL_INVALID, "the message is not a HealthCheckRequest");
    }
    struct health *health = duplex->state;
    const struct carpool_text service = protobuf_text(request->service);
    health->asked = true;
    health->is_ours = service.size == 0 || text_is(service, "carpool.v1.Carpool");
    duplex_end(duplex, outcome_of(CARPOOL_OK, ""));
    return outcome_of(CARPOOL_OK, "");
}

static void advance_check(struct duplex *duplex)
{
    const struct health *health = duplex->state;
    if (health->asked && !health->is_ours) {
        duplex_end(duplex, outcome_of(CARPOOL_NOT_FOUND, "no such service"));
    } else if (health->asked && health->told == STATUS(UNKNOWN)) {
        tell_if_changed(duplex);
    } else if (!health->asked && duplex->loop->stopping) {
        duplex_end_unavailable(duplex);
    }
}

static void advance_watch(struct duplex *duplex)
{
    const struct health *health = duplex->state;
    if (health->asked) {
        tell_if_changed(duplex);
        duplex_touch_at(duplex, duplex->loop->now_us + WATCH_INTERVAL_US);
    }
    if (duplex->loop->stopping) {
        duplex_end_unavailable(duplex);
    }
    duplex->busy = health->asked && !duplex->gone && !duplex->loop->stopping;
}

const struct duplex_method HEALTH_CHECK_METHOD = {
    .path = "/grpc.health.v1.Health/Check",
    .state_bytes = sizeof(struct health),
    .take = take,
    .advance = advance_check,
};

const struct duplex_method HEALTH_WATCH_METHOD = {
    .path = "/grpc.health.v1.Health/Watch",
    .state_bytes = sizeof(struct health),
    .take = take,
    .advance = advance_watch,
};
