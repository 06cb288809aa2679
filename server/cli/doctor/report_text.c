/* Doctor's report, for a person. */
#include "proto/core/text.h"
#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/cli/describe.h"
#include "server/cli/doctor/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ROWS_SHOWN = 12, TEXT_WIDTH = 86 };

/* Breaks the text at spaces, and empties the buffer. */
static void print_entry(const char *label, struct buffer *line) {
    for (const char *text = buffer_text(line); *text; label = "") {
        size_t length = strlen(text);
        const char *space = length > TEXT_WIDTH ? memrchr(text, ' ', TEXT_WIDTH + 1) : NULL;
        if (length > TEXT_WIDTH) length = space ? (size_t)(space - text) : strcspn(text, " ");
        print_line("  %-10s %.*s", label, (int)length, text);
        text += length + strspn(text + length, " ");
    }
    line->size = 0;
}

static const char *plural(int count) {
    return count == 1 ? "" : "s";
}

static void print_cpus(const struct doctor_report *report, struct buffer *line) {
    const struct host *host = &report->host;
    const struct budget *budget = &report->budget;
    buffer_printf(line, "%s, vector tier %s", *host->processor ? host->processor : "unknown",
                  tier_name(report->tier));
    if (*host->governor) buffer_printf(line, ", %s governor", host->governor);
    print_entry("processor", line);
    buffer_printf(line, "%d allowed (%s); saccade uses %d thread%s", budget->cpus,
                  budget->cpu_limit, report->threads, plural(report->threads));
    print_entry("cpus", line);
    buffer_printf(line, "%d online; affinity mask %d, on %d core%s; ", host->online_cpus,
                  host->affinity_cpus, host->cores, plural(host->cores));
    if (budget->quota_cpus > 0)
        buffer_printf(line, "cgroup quota %g", budget->quota_cpus);
    else
        buffer_append_text(line, "no cgroup quota");
    if (budget->slurm_cpus) buffer_printf(line, "; Slurm %d", budget->slurm_cpus);
    print_entry("", line);
}

static void describe_throttling(const struct pressure *pressure, struct buffer *line) {
    buffer_printf(line, "%" PRIu64 " of %" PRIu64 " periods (%.2f s)", pressure->throttled_periods,
                  pressure->periods, (double)pressure->throttled_ns / NS_PER_S);
}

static void print_pressure(const struct doctor_report *report, struct buffer *line) {
    if (report->before.periods || report->during.periods) {
        describe_throttling(&report->during, line);
        buffer_append_text(line, " while timing, and ");
        describe_throttling(&report->before, line);
        buffer_append_text(line, " before");
    } else {
        buffer_append_text(line, "none");
    }
    print_entry("throttling", line);
    if (report->during.running_ns)
        buffer_printf(line, "threads waited for a CPU %.0f%% of their time; ",
                      100 * pressure_waiting(&report->during));
    buffer_printf(line, "a hypervisor took %.0f%%", 100 * pressure_stolen(&report->during));
    print_entry("neighbours", line);
}

static void print_list(const char *label, const struct buffer *list, const char *if_empty) {
    if (!list->size) print_line("  %-10s %s", label, if_empty);
    for (const char *at = NULL; (at = host_list_next(list, at)); label = "")
        print_line("  %-10s %s", label, at);
}

static void print_gpus(const struct doctor_report *report, struct buffer *line) {
    if (!report->gpu_count) buffer_printf(line, "none: %s", report->why_no_gpu);
    print_entry("gpu", line);
    for (const struct gpu_report *gpu = report->gpus; gpu < report->gpus + report->gpu_count; gpu++)
        print_line("  %-10s cuda:%d: %s", "gpu", gpu->ordinal,
                   gpu->description ? gpu->description : "no model was placed on it");
    if (*report->host.gpu_driver)
        print_line("  %-10s NVIDIA %s", "driver", report->host.gpu_driver);
}

static void print_findings(const struct findings *findings, struct buffer *line) {
    if (findings->count) putchar('\n');
    for (const struct finding *finding = findings->list; finding < findings->list + findings->count;
         finding++) {
        buffer_append_text(line, finding->message);
        print_entry(finding->is_problem ? "PROBLEM" : "note", line);
        buffer_append_text(line, finding->advice);
        print_entry("  try", line);
    }
}

static void print_operators(const struct profile *profile) {
    static const char *const kernels[] = {[KERNEL_LIBTORCH] = "",
                                          [KERNEL_SACCADE] = " (saccade)",
                                          [KERNEL_MATRIX_PRODUCT] = " (as a matrix product)",
                                          [KERNEL_DENSE_INPUT] = " (made dense)"};
    if (!profile->row_count) return;
    putchar('\n');
    print_line("  %9s %5s %8s %5s  %s", "ms", "share", "GFLOP/s", "calls", "operator");
    double rest_ms = profile->operators_ms;
    for (int i = 0; i < profile->row_count && i < MAX_ROWS_SHOWN; i++) {
        const struct profile_row *row = &profile->rows[i];
        char rate[32] = "";
        if (row->call.flops > 0) snprintf(rate, sizeof rate, "%.1f", profile_gflops(row));
        print_line("  %9.3f %4.0f%% %8s %5d  %s%s%s%s", row->ms,
                   100 * share_of(row->ms, profile->operators_ms), rate, row->calls, row->call.name,
                   kernels[row->call.kernel], *row->call.inputs ? " " : "", row->call.inputs);
        rest_ms -= row->ms;
    }
    if (profile->row_count > MAX_ROWS_SHOWN)
        print_line("  %9.3f %4.0f%% %14s  %d more, which --json lists", rest_ms,
                   100 * share_of(rest_ms, profile->operators_ms), "",
                   profile->row_count - MAX_ROWS_SHOWN);
}

static void print_model(struct model_report *report, struct buffer *line) {
    const struct profile *profile = &report->profile;
    putchar('\n');
    describe_name(report->model->name, report->model->version, line);
    print_line("model %s", buffer_text(line));
    line->size = 0;
    if (report->failure.status != ST_OK) {
        buffer_append_text(line, report->failure.message);
        print_entry("not timed", line);
        return;
    }
    print_line("  %-10s %s, %s", "device", report->device, buffer_text(&report->kernels));
    if (!profile->on_gpu)
        print_line("  %-10s %d for a single request; %d worker%s when items wait", "threads",
                   report->threads, report->workers, plural(report->workers));
    print_line("  %-10s %s", "input", buffer_text(&report->input));
    print_line("  %-10s %.3f ms for one item; its operators add up to %.3f", "time",
               profile->served_ms, profile->operators_ms);
    print_line("  %-10s %.0f GFLOP/s in a matrix product, %.0f GB/s in a copy", "peak",
               profile->peak_gflops, profile->copy_gb_per_s);
    print_operators(profile);
    print_findings(&report->findings, line);
}

static int count_problems(const struct findings *findings) {
    int count = 0;
    for (int i = 0; i < findings->count; i++) count += findings->list[i].is_problem;
    return count;
}

void report_print(struct doctor_report *report) {
    struct buffer line = {0};
    char allowed[24];
    char available[24];
    print_line("saccade " SACCADE_VERSION ", libtorch %s",
               report->libtorch ? report->libtorch : "not loaded");
    print_cpus(report, &line);
    print_pressure(report, &line);
    print_line("  %-10s %s allowed (%s); %s available", "memory",
               text_from_bytes(report->budget.memory_bytes, allowed), report->budget.memory_limit,
               text_from_bytes(report->host.available_bytes, available));
    print_list("openmp", &report->openmp, "none is loaded");
    print_list("variables", &report->variables, "none for OpenMP, MKL or oneDNN");
    print_gpus(report, &line);
    print_findings(&report->findings, &line);

    int problems = count_problems(&report->findings);
    for (struct model_report *model = report->models; model; model = model->next) {
        print_model(model, &line);
        problems += count_problems(&model->findings);
    }
    if (problems)
        printf("\n%d problem%s found.\n", problems, plural(problems));
    else if (report->is_complete)
        puts("\nNothing abnormal was found.");
    buffer_free(&line);
}
