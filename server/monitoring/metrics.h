/* What the daemon counts and logs of its requests and items. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_METRICS_H
#define SACCADE_SERVER_MONITORING_METRICS_H

#include "server/cli/settings.h"
#include "server/monitoring/log_quota.h"
#include "server/monitoring/model_metrics.h"
#include "server/monitoring/request_metrics.h"

struct metrics {
    const struct settings *settings;
    struct request_metrics *requests;
    struct model_metrics models;
    struct log_quota log_quota;
    int connections, max_connections; /* as the transport last said */
};

enum status metrics_create(const struct settings *settings, struct route_index routes,
                           struct metrics **metrics, struct error *error);
/* metrics may be NULL. */
void metrics_destroy(struct metrics *metrics);

/* A job that the scheduler has given back, with whatever outcome. It is added to its request's
 * tally, and with none it counts as a whole request. */
void metrics_count_item(struct metrics *metrics, const struct job *job, struct tally *tally);

/* Due once for a request whose tasks share a tally, even if none of them was submitted. */
void metrics_count_request(struct metrics *metrics, const struct model *model,
                           const struct tally *tally, enum status outcome);

/* Ends, counts, logs and resets it. request is NULL if no whole head came. */
void metrics_end_exchange(struct metrics *metrics, struct exchange *exchange,
                          const struct http_request *request);

#endif
