/* What is wrong with the machine, or with what the process has inherited. */
#include "runtime/os/clock.h"
#include "server/cli/doctor/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PROBLEM(name) ((struct finding){name, true})
#define NOTE(name) ((struct finding){name, false})

void findings_add(struct findings *findings, struct finding kind, const char *advice,
                  const char *message_format, ...) {
    if (findings->count == MAX_FINDINGS) return;
    va_list arguments;
    va_start(arguments, message_format);
    vsnprintf(kind.message, sizeof kind.message, message_format, arguments);
    va_end(arguments);
    snprintf(kind.advice, sizeof kind.advice, "%s", advice);
    findings->list[findings->count++] = kind;
}

static bool is_throttled(const struct pressure *pressure) {
    return pressure->throttled_periods > 1 && pressure_throttled(pressure) >= 0.1;
}

/* Throttling and too many threads also show as waiting, so only the first cause is named. */
static bool judge_waiting(struct doctor_report *report) {
    const char *quota_advice = "Raise the CPU limit, lower --threads, or move what else runs under "
                               "that limit.";
    struct findings *findings = &report->findings;
    const struct pressure *during = &report->during;
    if (report->threads > report->budget.cpus) {
        findings_add(findings, PROBLEM("too_many_threads"), "Leave out --threads.",
                     "--threads is %d, but %s gives %d, so threads wait for one another.",
                     report->threads, report->budget.cpu_limit, report->budget.cpus);
        return true;
    }
    if (is_throttled(during)) {
        findings_add(findings, PROBLEM("throttled"), quota_advice,
                     "The cgroup's quota stopped the process in %.0f%% of its periods while it was "
                     "timed.",
                     100 * pressure_throttled(during));
        return true;
    }
    if (is_throttled(&report->before))
        findings_add(findings, NOTE("throttled_earlier"), quota_advice,
                     "Since it was made, this cgroup has used up its quota in %.0f%% of its "
                     "periods.",
                     100 * pressure_throttled(&report->before));
    if (pressure_waiting(during) < 0.2 || during->waiting_ns < 20 * NS_PER_MS) return false;
    findings_add(
        findings, PROBLEM("busy_neighbours"),
        "Give it CPUs of its own (taskset, a cpuset, or Slurm's --cpus-per-task), or lower "
        "--threads. If the neighbour is your daemon, run doctor while that is idle.",
        "Other programs are using these CPUs: threads that were ready to run waited for "
        "%.0f%% of their time.",
        100 * pressure_waiting(during));
    return true;
}

static bool judge_steal(struct doctor_report *report) {
    const struct pressure *during = &report->during;
    if (pressure_stolen(during) < 0.1 || during->stolen_ticks < 5) return false;
    findings_add(&report->findings, PROBLEM("stolen_time"),
                 "Use an instance with dedicated CPUs; a burstable one may be out of credit.",
                 "The hypervisor gave %.0f%% of this machine's time to others.",
                 100 * pressure_stolen(during));
    return true;
}

static void judge_hardware(struct doctor_report *report) {
    struct findings *findings = &report->findings;
    const struct host *host = &report->host;
    /* These two drivers' powersave still rises to the full clock under load. */
    bool scales =
        strcmp(host->cpufreq_driver, "intel_pstate") == 0 || strstr(host->cpufreq_driver, "-epp");
    if (strcmp(host->governor, "powersave") == 0 && !scales)
        findings_add(findings, PROBLEM("slow_governor"),
                     "Ask the administrator for the performance or schedutil governor.",
                     "The powersave governor holds the CPUs at their lowest clock.");
    if (host->cores && report->budget.cpus > host->cores)
        findings_add(
            findings, NOTE("shared_cores"),
            "Under Slurm, --hint=nomultithread asks for whole cores.",
            "The %d CPUs are hardware threads of %d core%s. Two on one core do little more "
            "arithmetic than one.",
            host->affinity_cpus, host->cores, host->cores == 1 ? "" : "s");
    if (host->memory_bytes && host->available_bytes < host->memory_bytes / 20 &&
        host->available_bytes < UINT64_C(1) << 30)
        findings_add(findings, PROBLEM("low_memory"),
                     "Stop other programs, or set --max-memory to what is really free.",
                     "Under 5%% of the machine's memory is available, so the kernel may swap or "
                     "end the process.");
    if (*host->gpu_driver && !report->gpu_count)
        findings_add(findings, NOTE("unused_gpu"), "",
                     "There is an NVIDIA driver, but no GPU is used: %s.", report->why_no_gpu);
}

/* The value, if the variable has one of the names, which are separated by spaces. */
static const char *value_if(const char *variable, const char *names) {
    size_t length = strcspn(variable, "=");
    for (const char *name = names; *name; name += strspn(name, " ")) {
        size_t own = strcspn(name, " ");
        if (own == length && strncmp(name, variable, length) == 0)
            return variable[length + 1] ? variable + length + 1 : NULL;
        name += own;
    }
    return NULL;
}

static bool binds_threads(const char *variable) {
    const char *value =
        value_if(variable, "OMP_PROC_BIND OMP_PLACES GOMP_CPU_AFFINITY KMP_AFFINITY");
    return value && !strcasestr(value, "false") && !strcasestr(value, "none") &&
           !strcasestr(value, "disabled");
}

static bool spins_for_long(const char *variable) {
    const char *policy = value_if(variable, "OMP_WAIT_POLICY");
    const char *time = value_if(variable, "KMP_BLOCKTIME GOMP_SPINCOUNT");
    return (policy && strcasecmp(policy, "active") == 0) || (time && strcasestr(time, "infinit"));
}

static void judge_variable(struct doctor_report *report, const char *variable) {
    struct findings *findings = &report->findings;
    const char *count = value_if(variable, "OMP_NUM_THREADS MKL_NUM_THREADS");
    const char *limit = value_if(variable, "OMP_THREAD_LIMIT");
    if (count && strtol(count, NULL, 10) > report->budget.cpus)
        findings_add(findings, NOTE("inherited_threads"),
                     "In Python, unset it or call torch.set_num_threads.",
                     "%.200s asks for more threads than there are CPUs allowed (%d). saccade "
                     "ignores it; PyTorch in Python would slow down badly.",
                     variable, report->budget.cpus);
    if (limit && strtol(limit, NULL, 10) < report->threads)
        findings_add(findings, PROBLEM("thread_limit"), "Unset it, and use --threads.",
                     "%.200s keeps OpenMP from starting all of the %d threads.", variable,
                     report->threads);
    if (binds_threads(variable))
        findings_add(findings, PROBLEM("bound_threads"), "Unset it, and use taskset or a cpuset.",
                     "%.200s pins OpenMP's threads, so several workers may share one CPU.",
                     variable);
    if (spins_for_long(variable))
        findings_add(findings, PROBLEM("spinning_threads"), "Unset it.",
                     "%.200s keeps idle threads spinning, which takes CPUs and quota from decoding "
                     "and from other workers.",
                     variable);
    if (value_if(variable, "ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA MKL_ENABLE_INSTRUCTIONS "
                           "ATEN_CPU_CAPABILITY"))
        findings_add(findings, NOTE("limited_instructions"), "Unset it, unless that is intended.",
                     "%.200s may keep libtorch from this processor's widest vectors.", variable);
}

bool report_diagnose_machine(struct doctor_report *report) {
    bool waited = judge_waiting(report);
    bool robbed = judge_steal(report);
    judge_hardware(report);
    const char *runtime = host_list_next(&report->openmp, NULL);
    if (runtime && host_list_next(&report->openmp, runtime))
        findings_add(&report->findings, PROBLEM("several_openmp_runtimes"),
                     "Take the extra one out of LD_PRELOAD, or build the --op-library against "
                     "libtorch's.",
                     "More than one OpenMP runtime is loaded, and their threads compete.");
    for (const char *at = NULL; (at = host_list_next(&report->variables, at));)
        judge_variable(report, at);
    return waited || robbed;
}
