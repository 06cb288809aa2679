#include "server/registry/waiter.h"

#include "runtime/os/clock.h"
#include "server/service.h"

/* The watchdog keeps this clock going while anyone waits. */
static uint64_t unpaused_ms(void) {
    return clock_unpaused_ns() / NS_PER_MS;
}

void waiter_begin(struct service *service, struct waiter *waiter, const char *name,
                  const char *version) {
    snprintf(waiter->name, sizeof waiter->name, "%s", name);
    snprintf(waiter->version, sizeof waiter->version, "%s", version ? version : "");
    waiter->has_version = version != NULL;
    waiter->is_waiting = true;
    waiter->deadline_ms = unpaused_ms() + (uint64_t)(service->settings->hang_timeout_s * 1000);
    waiter->round = service->waiters.round;
    TAILQ_INSERT_TAIL(&service->waiters.list, waiter, link);
    watchdog_arm(service);
    registry_advance_within(service, 0);
}

void waiter_cancel(struct service *service, struct waiter *waiter) {
    if (waiter->is_waiting) TAILQ_REMOVE(&service->waiters.list, waiter, link);
    waiter->is_waiting = false;
}

static bool is_over(struct service *service, struct waiter *waiter, struct error *outcome) {
    uint64_t now_ms = unpaused_ms();
    *outcome = (struct error){ST_OK};
    if (service_check_ready(service, outcome) != ST_OK || waiter->is_over(service, waiter, outcome))
        return true;
    if (now_ms < waiter->deadline_ms) {
        registry_advance_within(service, waiter->deadline_ms - now_ms);
        return false;
    }
    error_set(outcome, ST_NOT_READY,
              "the model is still %s after %g s, the most that --hang-timeout-s lets a request "
              "wait; retry later",
              waiter->activity, service->settings->hang_timeout_s);
    return true;
}

/* A callback may add and remove any waiter, so they are taken from the front, and not walked. */
void waiters_review(struct service *service) {
    struct waiters *waiters = &service->waiters;
    uint64_t round = ++waiters->round;
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&waiters->list)) && waiter->round != round;) {
        struct error outcome;
        TAILQ_REMOVE(&waiters->list, waiter, link);
        waiter->round = round;
        waiter->is_waiting = !is_over(service, waiter, &outcome);
        if (waiter->is_waiting)
            TAILQ_INSERT_TAIL(&waiters->list, waiter, link);
        else
            waiter->on_over(waiter->context, &outcome);
    }
}
