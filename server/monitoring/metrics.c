#include "server/monitoring/metrics.h"

#include "runtime/os/clock.h"
#include "server/monitoring/request_log.h"

#include <stdlib.h>

enum status metrics_create(const struct settings *settings, struct route_index routes,
                           struct metrics **metrics, struct error *error) {
    *metrics = calloc(1, sizeof **metrics);
    if (!*metrics) return FAIL_MEMORY(error);
    (*metrics)->settings = settings;
    (*metrics)->requests = request_metrics_create(routes);
    return (*metrics)->requests ? ST_OK : FAIL_MEMORY(error);
}

void metrics_destroy(struct metrics *metrics) {
    if (!metrics) return;
    log_quota_roll_over(&metrics->log_quota, UINT64_MAX);
    free(metrics->requests);
    model_metrics_dispose(&metrics->models);
    free(metrics);
}

void metrics_count_item(struct metrics *metrics, const struct job *job, struct tally *tally) {
    struct tally own = {job->submitted_ns};
    model_metrics_count(&metrics->models, job, clock_now_ns());
    tally_add(tally ? tally : &own, job);
    if (!tally) metrics_count_request(metrics, job->model, &own, job->error.status);
}

void metrics_count_request(struct metrics *metrics, const struct model *model,
                           const struct tally *tally, enum status outcome) {
    model_metrics_count_request(&metrics->models, model, tally, outcome, clock_now_ns());
}

/* That the server is starting or stopping is in the log already. */
static bool is_notable_failure(enum status outcome, const struct http_request *request) {
    bool is_probe = request && (strcmp(request->path, "/health/ready") == 0 ||
                                strcmp(request->path, "/v2/health/ready") == 0);
    return outcome != ST_OK && !(is_probe && (outcome == ST_NOT_READY || outcome == ST_DRAINING));
}

static bool is_logged(struct metrics *metrics, enum status outcome,
                      const struct http_request *request, uint64_t now_ns) {
    if (metrics->settings->log_requests != LOG_FAILED_REQUESTS)
        return metrics->settings->log_requests == LOG_ALL_REQUESTS;
    log_quota_roll_over(&metrics->log_quota, now_ns);
    return is_notable_failure(outcome, request) &&
           log_quota_admit(&metrics->log_quota, outcome, now_ns);
}

void metrics_end_exchange(struct metrics *metrics, struct exchange *exchange,
                          const struct http_request *request) {
    if (exchange->is_counted_in_parts) {
        exchange_reset(exchange);
        return;
    }
    uint64_t now_ns = clock_now_ns();
    bool is_open = exchange->outcome == ST_OK;
    exchange_end(exchange, now_ns);
    request_metrics_count(metrics->requests, exchange, request ? request->path : NULL);
    if (is_logged(metrics, exchange->outcome, request, now_ns)) {
        if (is_open) exchange_find_peer(exchange);
        request_log(exchange, request);
    }
    exchange_reset(exchange);
}
