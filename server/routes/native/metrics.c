/* GET /metrics. A thousand models make over ten megabytes, so each part is written only when the
 * last has left: the loop turns in between, and a slow reader holds one part. */
#include "server/monitoring/metrics.h"
#include "proto/http/prometheus.h"
#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "runtime/os/process.h"
#include "server/routes/routes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PART_BYTES = 32 << 10 };

struct scrape {
    struct service *service;
    struct request *request;
    uint64_t began_ns;
    struct model_cursor cursor;
    struct buffer part;
};

static void write_single(struct buffer *out, const char *name, const char *help, double value) {
    if (isnan(value)) return;
    prometheus_heading(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    prometheus_sample(out, name, "", value);
}

static void write_build(struct buffer *out, const struct engine *engine) {
    static const char name[] = "saccade_build_info";
    struct buffer labels = {0};
    prometheus_label(&labels, "version", SACCADE_VERSION);
    prometheus_label(&labels, "libtorch", engine ? engine->version : "");
    prometheus_heading(out, name, "gauge", "1, labelled with the versions that are running.");
    prometheus_sample(out, name, buffer_text(&labels), 1);
    buffer_free(&labels);
}

static void write_state(struct buffer *out, const struct service *service, int loaded) {
    const struct model_counts *counts = &service->registry.table.counts;
    struct error ignored;
    write_build(out, service->config.engine);
    write_single(out, "saccade_ready", "1 while /health/ready succeeds.",
                 service_check_accepting(service, &ignored) == ST_OK);
    write_single(out, "saccade_models_loaded", "Models that are loaded.", loaded);
    write_single(out, "saccade_models_failing", "Models whose last load failed.", counts->failing);
    write_single(out, "saccade_model_loads_total", "Loads that succeeded.", (double)counts->loads);
    write_single(out, "saccade_model_load_failures_total", "Loads that failed.",
                 (double)counts->failed_loads);
    write_single(out, "saccade_model_unloads_total", "Unloads, also of copies that were replaced.",
                 (double)counts->unloads);
    write_single(out, "saccade_log_dropped_lines_total", "Lines that the log could not take.",
                 (double)log_dropped_lines());
}

static void write_limits(struct buffer *out, const struct service *service) {
    const struct scheduler_config *config = &service->config;
    const struct spill_space *spill = &service->dispatcher.spill;
    struct pool_usage memory = pool_usage(config->pool);
    write_single(out, "saccade_threads_limit", "Threads that the models share.", config->threads);
    write_single(out, "saccade_items_limit", "Items that may be in flight.", config->max_jobs);
    write_single(out, "saccade_connections", "Connections that are open.",
                 service->metrics->connections);
    write_single(out, "saccade_connections_limit", "Connections that may be served.",
                 service->metrics->max_connections);
    write_single(out, "saccade_memory_live_bytes", "Memory in use that counts against the limit.",
                 (double)memory.live_bytes);
    write_single(out, "saccade_memory_cached_bytes", "Free memory that is kept for reuse.",
                 (double)memory.cached_bytes);
    write_single(out, "saccade_memory_limit_bytes", "The limit on live and cached memory.",
                 (double)memory.limit_bytes);
    write_single(out, "saccade_unpinned_bytes_total",
                 "Blocks for a GPU that found no room in pinned memory.",
                 (double)pinned_overflow_bytes(config->pinned));
    write_single(out, "saccade_spill_bytes", "Results that wait on disk for slow readers.",
                 (double)spill->used_bytes);
    write_single(out, "saccade_spill_limit_bytes", "The limit on results on disk.",
                 (double)spill->max_bytes);
}

/* Under the names that every client library gives them. */
static void write_process(struct buffer *out) {
    struct process_usage usage = process_usage();
    write_single(out, "process_cpu_seconds_total", "User and system CPU time.", usage.cpu_s);
    write_single(out, "process_start_time_seconds", "When it started, since 1970.",
                 usage.start_time_s);
    write_single(out, "process_resident_memory_bytes", "Resident memory.", usage.resident_bytes);
    write_single(out, "process_virtual_memory_bytes", "Virtual memory.", usage.virtual_bytes);
    write_single(out, "process_threads", "Threads of every kind.", usage.threads);
    write_single(out, "process_open_fds", "Open file descriptors.", usage.descriptors);
    write_single(out, "process_max_fds", "The limit on file descriptors.", usage.max_descriptors);
}

static void destroy(void *context) {
    struct scrape *scrape = context;
    buffer_free(&scrape->cursor.last);
    buffer_free(&scrape->part);
    free(scrape);
}

static void send_part(struct scrape *scrape) {
    struct buffer *part = &scrape->part;
    model_metrics_write(&scrape->service->metrics->models, &scrape->cursor, PART_BYTES, part);
    if (part->failed) {
        request_abort(scrape->request);
    } else if (part->size) {
        request_write(scrape->request, (struct slice){part->data, part->size});
    } else {
        request_end_parts(scrape->request);
        destroy(scrape);
    }
}

static void on_sent(void *context) {
    struct scrape *scrape = context;
    scrape->part.size = 0;
    send_part(scrape);
}

static void begin(struct scrape *scrape) {
    struct service *service = scrape->service;
    struct metrics *metrics = service->metrics;
    int threads = service->config.threads;
    scrape->began_ns = clock_now_ns();
    model_metrics_begin_survey(&metrics->models);
    for (EACH_ENTRY(entry, &service->registry.table))
        if (entry->model)
            model_metrics_note(&metrics->models, entry->model, true, threads, scrape->began_ns);
    for (EACH_RETIRED(model, &service->registry.table))
        model_metrics_note(&metrics->models, model, false, threads, scrape->began_ns);
    int loaded = model_metrics_end_survey(&metrics->models, scrape->began_ns);

    write_state(&scrape->part, service, loaded);
    write_limits(&scrape->part, service);
    write_process(&scrape->part);
    request_metrics_write(metrics->requests, &scrape->part);
    request_begin_parts(scrape->request, PROMETHEUS_MEDIA_TYPE);
    send_part(scrape);
}

static void on_end(void *context, const struct error *outcome) {
    struct scrape *scrape = context;
    if (outcome->status == ST_OK) {
        begin(scrape);
        return;
    }
    request_fail(scrape->request, outcome);
    destroy(scrape);
}

void route_metrics(struct service *service, struct request *request) {
    struct error error;
    struct scrape *scrape = NULL;
    if (strcmp(request->head->method, "HEAD") == 0) {
        request_reply(request, (struct http_response){.status = 200,
                                                      .media_type = PROMETHEUS_MEDIA_TYPE,
                                                      .framing = HTTP_BY_CLOSING});
        return;
    }
    if (request->head->chunked || request->head->content_length)
        error_set(&error, ST_BAD_REQUEST, "GET /metrics takes no body; send none");
    else if (!(scrape = calloc(1, sizeof *scrape)))
        (void)FAIL_MEMORY(&error);
    if (!scrape) {
        request_fail(request, &error);
        return;
    }
    scrape->service = service;
    scrape->request = request;
    request->responder = (struct responder){destroy, on_sent, scrape};
    request_read(request, (struct body_reader){.on_end = on_end, .context = scrape});
}
