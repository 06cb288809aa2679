/* The series of each route. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_REQUEST_METRICS_H
#define SACCADE_SERVER_MONITORING_REQUEST_METRICS_H

#include "server/monitoring/exchange.h"

/* The routes, numbered from 0. Every path has a number, and so has NULL. */
struct route_index {
    int count;
    int (*number)(const char *path);
    const char *(*name)(int number);
    bool (*runs_models)(int number);
};

struct request_metrics;

/* The caller frees it. NULL if there is no memory. */
struct request_metrics *request_metrics_create(struct route_index index);

/* Of an exchange that has ended. path is NULL if no whole head came. */
void request_metrics_count(struct request_metrics *all, const struct exchange *exchange,
                           const char *path);

void request_metrics_write(const struct request_metrics *all, struct buffer *out);

#endif
