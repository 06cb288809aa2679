/* Doctor's report, for a program. */
#include "proto/json/write.h"
#include "runtime/os/clock.h"
#include "server/cli/doctor/report.h"

#include <string.h>

/* Begins a member of an object or, with no name, of an array. */
static void begin(struct buffer *out, const char *name) {
    if (out->size && !strchr("{[", out->data[out->size - 1])) buffer_append_text(out, ", ");
    if (!name) return;
    json_write_string(out, name);
    buffer_append_text(out, ": ");
}

static void put_raw(struct buffer *out, const char *name, const char *json) {
    begin(out, name);
    buffer_append_text(out, json);
}

/* No text is null. */
static void put_text(struct buffer *out, const char *name, const char *text) {
    put_raw(out, name, text && *text ? "" : "null");
    if (text && *text) json_write_string(out, text);
}

static void put_number(struct buffer *out, const char *name, double value) {
    begin(out, name);
    buffer_printf(out, value == (double)(int64_t)value ? "%.0f" : "%.6g", value);
}

/* 0 is null. */
static void put_optional(struct buffer *out, const char *name, double value) {
    if (value == 0)
        put_raw(out, name, "null");
    else
        put_number(out, name, value);
}

static void put_cpus(struct buffer *out, const struct doctor_report *report) {
    put_raw(out, "cpu", "{");
    put_text(out, "processor", report->host.processor);
    put_text(out, "tier", tier_name(report->tier));
    put_text(out, "governor", report->host.governor);
    put_number(out, "allowed", report->budget.cpus);
    put_text(out, "limited_by", report->budget.cpu_limit);
    put_number(out, "threads", report->threads);
    put_number(out, "online", report->host.online_cpus);
    put_number(out, "affinity", report->host.affinity_cpus);
    put_number(out, "cores", report->host.cores);
    put_optional(out, "quota", report->budget.quota_cpus);
    put_optional(out, "slurm", report->budget.slurm_cpus);
    buffer_append_text(out, "}");
}

static void put_throttling(struct buffer *out, const char *name, const struct pressure *pressure) {
    put_raw(out, name, "{");
    put_number(out, "periods", (double)pressure->periods);
    put_number(out, "throttled_periods", (double)pressure->throttled_periods);
    put_number(out, "throttled_s", (double)pressure->throttled_ns / NS_PER_S);
    buffer_append_text(out, "}");
}

static void put_pressure(struct buffer *out, const struct doctor_report *report) {
    put_raw(out, "throttling", "{");
    put_throttling(out, "before", &report->before);
    put_throttling(out, "during", &report->during);
    put_number(out, "waiting_share", pressure_waiting(&report->during));
    put_number(out, "stolen_share", pressure_stolen(&report->during));
    buffer_append_text(out, "}");
}

static void put_memory(struct buffer *out, const struct doctor_report *report) {
    put_raw(out, "memory", "{");
    put_number(out, "allowed_bytes", (double)report->budget.memory_bytes);
    put_text(out, "limited_by", report->budget.memory_limit);
    put_number(out, "total_bytes", (double)report->host.memory_bytes);
    put_number(out, "available_bytes", (double)report->host.available_bytes);
    buffer_append_text(out, "}");
}

static void put_openmp(struct buffer *out, const struct doctor_report *report) {
    struct buffer name = {0};
    put_raw(out, "openmp", "{");
    put_raw(out, "runtimes", "[");
    for (const char *at = NULL; (at = host_list_next(&report->openmp, at));)
        put_text(out, NULL, at);
    buffer_append_text(out, "]");
    put_raw(out, "variables", "{");
    for (const char *at = NULL; (at = host_list_next(&report->variables, at));) {
        size_t length = strcspn(at, "=");
        begin(out, buffer_hold_text(&name, at, length));
        json_write_string(out, at + length + 1);
    }
    buffer_append_text(out, "}}");
    buffer_free(&name);
}

static void put_gpus(struct buffer *out, const struct doctor_report *report) {
    put_raw(out, "gpu", "{");
    put_text(out, "driver", report->host.gpu_driver);
    put_text(out, "why_none", report->gpu_count ? NULL : report->why_no_gpu);
    put_raw(out, "devices", "[");
    for (int i = 0; i < report->gpu_count; i++) {
        put_raw(out, NULL, "{");
        buffer_printf(out, "\"name\": \"cuda:%d\"", report->gpus[i].ordinal);
        put_text(out, "description", report->gpus[i].description);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]}");
}

static void put_findings(struct buffer *out, const struct findings *findings) {
    put_raw(out, "findings", "[");
    for (const struct finding *finding = findings->list; finding < findings->list + findings->count;
         finding++) {
        put_raw(out, NULL, "{");
        put_text(out, "code", finding->code);
        put_text(out, "level", finding->is_problem ? "problem" : "note");
        put_text(out, "operator", finding->operator_name);
        put_text(out, "message", finding->message);
        put_text(out, "advice", finding->advice);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void put_profile(struct buffer *out, const struct profile *profile) {
    static const char *const kernels[] = {OPERATOR_KERNEL_NAMES};
    put_number(out, "ms", profile->served_ms);
    put_number(out, "peak_gflops", profile->peak_gflops);
    put_number(out, "copy_gb_per_s", profile->copy_gb_per_s);
    put_raw(out, "operators", "[");
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++) {
        put_raw(out, NULL, "{");
        put_text(out, "name", row->call.name);
        put_text(out, "inputs", row->call.inputs);
        put_text(out, "kernel", kernels[row->call.kernel]);
        put_number(out, "calls", row->calls);
        put_number(out, "ms", row->ms);
        put_number(out, "least_ms", profile_least_ms(profile, row));
        put_optional(out, "flop", row->call.flops);
        put_optional(out, "gflops", profile_gflops(row));
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static void put_model(struct buffer *out, struct model_report *report) {
    put_raw(out, NULL, "{");
    put_text(out, "name", report->model->name);
    put_text(out, "version", report->model->version);
    if (report->failure.status == ST_OK) {
        put_text(out, "device", report->device);
        put_text(out, "kernels", buffer_text(&report->kernels));
        put_optional(out, "lone_threads", report->threads);
        put_optional(out, "workers", report->workers);
        put_text(out, "input", buffer_text(&report->input));
        put_profile(out, &report->profile);
    } else {
        put_text(out, "error", report->failure.message);
    }
    put_findings(out, &report->findings);
    buffer_append_text(out, "}");
}

void report_write_json(struct doctor_report *report, struct buffer *out) {
    put_raw(out, NULL, "{");
    put_text(out, "version", SACCADE_VERSION);
    put_text(out, "libtorch", report->libtorch);
    put_cpus(out, report);
    put_pressure(out, report);
    put_memory(out, report);
    put_openmp(out, report);
    put_gpus(out, report);
    put_findings(out, &report->findings);
    put_raw(out, "models", "[");
    for (struct model_report *model = report->models; model; model = model->next)
        put_model(out, model);
    buffer_append_text(out, "]}\n");
}
