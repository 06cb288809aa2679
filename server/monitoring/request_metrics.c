#include "server/monitoring/request_metrics.h"

#include "proto/http/prometheus.h"
#include "runtime/os/clock.h"
#include "server/monitoring/code_count.h"

#include <stdio.h>
#include <stdlib.h>

enum { LABELS_BYTES = 128 };

static const struct buckets duration_buckets = {
    16, {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120}};

/* A code has its own status, unless it ended a reply that had begun as a success. */
enum { WITH_OWN_STATUS, WITH_200, WITH_204, STATUS_KINDS };

struct request_metrics {
    struct route_index index;
    struct route_record {
        char label[LABELS_BYTES / 2];
        uint64_t requests[CODE_COUNT][STATUS_KINDS];
        struct histogram durations;
        uint64_t received_bytes, sent_bytes;
    } routes[];
};

struct request_metrics *request_metrics_create(struct route_index index) {
    struct request_metrics *all = calloc(1, sizeof *all + index.count * sizeof *all->routes);
    if (!all) return NULL;
    all->index = index;
    for (int i = 0; i < all->index.count; i++)
        snprintf(all->routes[i].label, sizeof all->routes->label, "route=\"%s\"", index.name(i));
    return all;
}

static int http_status_of(enum status code, int kind) {
    return kind == WITH_200 ? 200 : kind == WITH_204 ? 204 : status_http(code);
}

void request_metrics_count(struct request_metrics *all, const struct exchange *exchange,
                           const char *path) {
    struct route_record *record = &all->routes[all->index.number(path)];
    int kind = STATUS_KINDS - 1;
    while (kind > WITH_OWN_STATUS &&
           (http_status_of(exchange->outcome, kind) != exchange->http_status ||
            status_http(exchange->outcome) == exchange->http_status))
        kind--;
    record->requests[exchange->outcome][kind]++;
    histogram_observe(&record->durations, &duration_buckets,
                      (double)exchange->duration_ns / NS_PER_S);
    record->received_bytes += exchange->received_bytes;
    record->sent_bytes += exchange->sent_bytes;
}

/* A series that appears with its first count hides that count from rate(). */
static bool starts_at_zero(const struct route_index *index, int route, enum status code, int kind) {
    bool infers = route == index->number("/infer");
    if (kind == WITH_200) return infers && code == ST_SPILL_FULL;
    if (kind != WITH_OWN_STATUS) return false;
    if (route == index->number(NULL))
        return code == ST_TOO_MANY_CONNECTIONS || code == ST_NOT_FOUND;
    return infers || code == ST_OK || (index->runs_models(route) && status_http(code) >= 500);
}

static void write_requests(const struct request_metrics *all, struct buffer *out) {
    static const char name[] = "saccade_requests_total";
    char labels[LABELS_BYTES];
    prometheus_heading(out, name, "counter", "Requests that have ended.");
    for (int route = 0; route < all->index.count; route++)
        for (int code = 0; code < CODE_COUNT; code++)
            for (int kind = 0; kind < STATUS_KINDS; kind++) {
                uint64_t count = all->routes[route].requests[code][kind];
                if (!count && !starts_at_zero(&all->index, route, code, kind)) continue;
                snprintf(labels, sizeof labels, "%s,status=\"%d\",code=\"%s\"",
                         all->routes[route].label, http_status_of(code, kind), status_code(code));
                prometheus_sample(out, name, labels, (double)count);
            }
}

void request_metrics_write(const struct request_metrics *all, struct buffer *out) {
    static const char duration[] = "saccade_request_duration_seconds",
                      received[] = "saccade_received_bytes_total",
                      sent[] = "saccade_sent_bytes_total";
    write_requests(all, out);
    prometheus_heading(out, duration, "histogram", "From a request's head to its reply's end.");
    for (int i = 0; i < all->index.count; i++)
        prometheus_histogram(out, duration, all->routes[i].label, &all->routes[i].durations,
                             &duration_buckets);
    prometheus_heading(out, received, "counter", "Bytes of the bodies of requests.");
    for (int i = 0; i < all->index.count; i++)
        prometheus_sample(out, received, all->routes[i].label,
                          (double)all->routes[i].received_bytes);
    prometheus_heading(out, sent, "counter", "Bytes of replies, with their headers.");
    for (int i = 0; i < all->index.count; i++)
        prometheus_sample(out, sent, all->routes[i].label, (double)all->routes[i].sent_bytes);
}
