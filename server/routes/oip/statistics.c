/* GET /v2/models/stats, and the same of one model. perf_analyzer reads these members without
 * checking that they are there, so those for what saccade lacks are zero and not left out. */
#include "server/monitoring/metrics.h"
#include "server/routes/admin_request.h"
#include "server/routes/oip/readiness.h"
#include "server/routes/routes.h"

#include <inttypes.h>

static void write_total(struct buffer *out, const char *before, const char *name,
                        struct total total) {
    buffer_printf(out, "%s\"%s\":{\"count\":%" PRIu64 ",\"ns\":%" PRIu64 "}", before, name,
                  total.count, total.ns);
}

static void write_phases(struct buffer *out, enum phase first, uint64_t count,
                         const uint64_t phase_ns[PHASE_COUNT]) {
    static const char *const names[PHASE_COUNT] = {"queue", "compute_input", "compute_infer",
                                                   "compute_output"};
    for (enum phase phase = first; phase < PHASE_COUNT; phase++)
        write_total(out, ",", names[phase], (struct total){count, phase_ns[phase]});
}

static void write_batches(struct buffer *out, const struct statistics *statistics) {
    uint64_t executions = 0;
    buffer_append_text(out, ",\"batch_stats\":[");
    for (int size = 1; size <= BATCH_MAX_ITEMS; size++) {
        uint64_t count = statistics_batches(statistics, size);
        if (!count) continue;
        buffer_printf(out, "%s{\"batch_size\":%d", executions ? "," : "", size);
        write_phases(out, PHASE_INPUT, count, statistics->batches[size].phase_ns);
        buffer_append_text(out, "}");
        executions += count;
    }
    buffer_printf(out, "],\"execution_count\":%" PRIu64, executions);
}

static void write_counts(struct buffer *out, const struct statistics *statistics) {
    buffer_printf(out, ",\"last_inference\":%" PRIu64 ",\"inference_count\":%" PRIu64,
                  statistics->last_request_ms, statistics->items);
    write_total(out, ",\"inference_stats\":{", "success", statistics->successes);
    write_total(out, ",", "fail", statistics->failures);
    write_phases(out, PHASE_QUEUE, statistics->successes.count, statistics->phase_ns);
    write_total(out, ",", "cache_hit", (struct total){0});
    write_total(out, ",", "cache_miss", (struct total){0});
    buffer_append_text(out, "}");
    write_batches(out, statistics);
    buffer_append_text(out, ",\"response_stats\":{},\"memory_usage\":[]");
}

static enum status write_statistics(struct admin_request *admin, struct http_response *response,
                                    struct error *error) {
    const struct service *service = admin->service;
    struct buffer *out = &response->body;
    struct route_target target;
    struct entry *named;
    TRY(service_check_started(service, error));
    TRY(route_read_target(admin->request->head, &target, error));
    if (target.model)
        TRY(model_ref_find(&service->registry, target.model, target.version, &named, error));
    const char *separator = "";
    response->media_type = "application/json";
    buffer_append_text(out, "{\"model_stats\":[");
    for (EACH_ENTRY(entry, &service->registry.table)) {
        const struct source *source = &entry->source;
        if (target.model && !source_is(source, target.model, target.version)) continue;
        readiness_open_entry(out, separator, entry);
        write_counts(out, model_metrics_statistics(&service->metrics->models, source->name,
                                                   source->version));
        buffer_append_text(out, "}");
        separator = ",";
    }
    buffer_append_text(out, "]}\n");
    return ST_OK;
}

void route_oip_stats(struct service *service, struct request *request) {
    static const struct admin_request_steps steps = {.respond = write_statistics};
    admin_request_start(service, request, &steps);
}
