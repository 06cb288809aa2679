#include "server/monitoring/metrics.h"

#include "runtime/os/clock.h"

#include <stdlib.h>

enum status metrics_create(struct metrics **metrics, struct error *error) {
    *metrics = calloc(1, sizeof **metrics);
    if (*metrics) (*metrics)->requests = request_metrics_create();
    return *metrics && (*metrics)->requests ? ST_OK : FAIL_MEMORY(error);
}

void metrics_destroy(struct metrics *metrics) {
    if (!metrics) return;
    log_quota_settle(&metrics->log_quota, UINT64_MAX);
    request_metrics_destroy(metrics->requests);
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
