#include "runtime/os/host.h"

#include "runtime/os/budget.h"
#include "runtime/os/cgroup.h"
#include "runtime/os/file.h"

#include <dirent.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 16 << 20 };
#define CPU_FOLDER "%s/sys/devices/system/cpu/cpu%d"

/* Replaces the buffer's contents with the file's, and returns them; "" if it cannot be read. */
static const char *read_text(struct buffer *text, const char *format, ...) PRINTF_LIKE(2);
static const char *read_text(struct buffer *text, const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    buffer_free(text);
    return file_read(path, MAX_FILE_BYTES, text) == 0 ? text->data : "";
}

/* What follows the key on its line, as in "key 5" or "key\t: 5"; "" if there is none. */
static const char *value_of(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        size_t gap = strncmp(line, key, length) == 0 ? strspn(line + length, " \t:") : 0;
        if (gap) return line + length + gap;
        line += strcspn(line, "\n");
    }
    return "";
}

static uint64_t number_of(const char *text, const char *key) {
    return strtoull(value_of(text, key), NULL, 10);
}

static void copy_line(char *to, size_t size, const char *text) {
    snprintf(to, size, "%.*s", (int)strcspn(text, "\n"), text);
}

static void inspect_cpus(const char *root, struct host *host, struct buffer *text) {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    cpu_set_t cores[MAX_CPUS / CPU_SETSIZE] = {0}; /* each by its first CPU */
    if (sched_getaffinity(0, sizeof mask, mask) != 0) return;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof mask, mask)) continue;
        read_text(text, CPU_FOLDER "/topology/thread_siblings_list", root, cpu);
        CPU_SET_S(text->size ? strtoul(text->data, NULL, 10) : (size_t)cpu, sizeof cores, cores);
        if (host->affinity_cpus++) continue;
        copy_line(host->governor, sizeof host->governor,
                  read_text(text, CPU_FOLDER "/cpufreq/scaling_governor", root, cpu));
        copy_line(host->cpufreq_driver, sizeof host->cpufreq_driver,
                  read_text(text, CPU_FOLDER "/cpufreq/scaling_driver", root, cpu));
    }
    host->cores = CPU_COUNT_S(sizeof cores, cores);
}

void host_inspect(const char *root, struct host *host) {
    struct buffer text = {0};
    *host = (struct host){.online_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN)};
    inspect_cpus(root, host, &text);
    copy_line(host->processor, sizeof host->processor,
              value_of(read_text(&text, "%s/proc/cpuinfo", root), "model name"));
    const char *memory = read_text(&text, "%s/proc/meminfo", root);
    host->memory_bytes = number_of(memory, "MemTotal") << 10;
    host->available_bytes = number_of(memory, "MemAvailable") << 10;
    copy_line(host->gpu_driver, sizeof host->gpu_driver,
              read_text(&text, "%s/sys/module/nvidia/version", root));
    buffer_free(&text);
}

bool host_has_bfloat16(void) {
#if defined(__x86_64__)
    /* Every processor with AMX has this too. */
    return __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__) && defined(HWCAP2_BF16)
    return getauxval(AT_HWCAP2) & HWCAP2_BF16;
#else
    return false;
#endif
}

static void read_throttling(void *context, const char *folder) {
    struct pressure *pressure = context;
    struct buffer text = {0};
    const char *counts = read_text(&text, "%s/cpu.stat", folder);
    uint64_t periods = number_of(counts, "nr_periods");
    uint64_t throttled = number_of(counts, "nr_throttled");
    if (throttled > pressure->throttled_periods || (!pressure->periods && periods)) {
        pressure->periods = periods;
        pressure->throttled_periods = throttled;
        /* Version 2's name, and version 1's. */
        pressure->throttled_ns =
            number_of(counts, "throttled_usec") * 1000 + number_of(counts, "throttled_time");
    }
    buffer_free(&text);
}

static void read_steal(const char *root, struct pressure *pressure, struct buffer *text) {
    enum { STEAL_COLUMN = 7 }; /* those after it are counted twice */
    const char *columns = value_of(read_text(text, "%s/proc/stat", root), "cpu");
    for (int i = 0; i <= STEAL_COLUMN; i++) {
        char *rest;
        pressure->stolen_ticks = strtoull(columns, &rest, 10);
        pressure->ticks += pressure->stolen_ticks;
        columns = rest;
    }
}

static void read_waiting(const char *root, struct pressure *pressure, struct buffer *text) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/proc/self/task", root);
    DIR *threads = opendir(folder);
    if (!threads) return;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        if (thread->d_name[0] == '.') continue;
        char *rest;
        pressure->running_ns +=
            strtoull(read_text(text, "%s/%s/schedstat", folder, thread->d_name), &rest, 10);
        pressure->waiting_ns += strtoull(rest, NULL, 10);
    }
    closedir(threads);
}

struct pressure host_pressure(const char *root) {
    struct pressure pressure = {0};
    struct buffer text = {0};
    cgroups_visit(root, read_throttling, &pressure);
    read_steal(root, &pressure, &text);
    read_waiting(root, &pressure, &text);
    buffer_free(&text);
    return pressure;
}

/* A thread that ends takes its counts with it. */
static uint64_t rise(uint64_t earlier, uint64_t later) {
    return later > earlier ? later - earlier : 0;
}

struct pressure pressure_since(struct pressure earlier, struct pressure later) {
    return (struct pressure){.periods = rise(earlier.periods, later.periods),
                             .throttled_periods =
                                 rise(earlier.throttled_periods, later.throttled_periods),
                             .throttled_ns = rise(earlier.throttled_ns, later.throttled_ns),
                             .ticks = rise(earlier.ticks, later.ticks),
                             .stolen_ticks = rise(earlier.stolen_ticks, later.stolen_ticks),
                             .running_ns = rise(earlier.running_ns, later.running_ns),
                             .waiting_ns = rise(earlier.waiting_ns, later.waiting_ns)};
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0) prefixes++;
    return *prefixes != NULL;
}

static int list_if_openmp(struct dl_phdr_info *library, size_t size, void *paths) {
    (void)size;
    static const char *const names[] = {"libgomp.", "libgomp-", "libomp.",
                                        "libomp-",  "libiomp5", NULL};
    char path[PATH_MAX];
    if (realpath(library->dlpi_name, path) && starts_with_any(strrchr(path, '/') + 1, names))
        buffer_append(paths, path, strlen(path) + 1);
    return 0;
}

void host_list_openmp(struct buffer *paths) {
    dl_iterate_phdr(list_if_openmp, paths);
}

void host_list_variables(struct buffer *variables) {
    static const char *const prefixes[] = {"OMP_",
                                           "GOMP_",
                                           "KMP_",
                                           "MKL_",
                                           "ONEDNN_",
                                           "DNNL_",
                                           "OPENBLAS_",
                                           "ATEN_CPU_CAPABILITY=",
                                           "LRU_CACHE_CAPACITY=",
                                           NULL};
    for (char **variable = environ; variable && *variable; variable++)
        if (starts_with_any(*variable, prefixes) && strchr(*variable, '='))
            buffer_append(variables, *variable, strlen(*variable) + 1);
}

const char *host_list_next(const struct buffer *list, const char *previous) {
    size_t offset = previous ? (size_t)(previous - list->data) + strlen(previous) + 1 : 0;
    return offset < list->size ? list->data + offset : NULL;
}
