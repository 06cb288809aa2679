#include "runtime/os/process.h"

#include "runtime/os/file.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Of /proc/self/stat, numbered as in its manual. */
enum { FIELD_NAME = 2, FIELD_THREADS = 20, FIELD_VIRTUAL_BYTES = 23, FIELD_RESIDENT_PAGES = 24 };
enum { MAX_STAT_BYTES = 4096 };

static double start_time_s;

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Worked out later, it would move whenever the clock is set, and look like a restart. */
__attribute__((constructor)) static void note_start(void) {
    start_time_s = seconds_on(CLOCK_REALTIME);
}

static double stat_field(const char *stat, int number) {
    const char *at = strrchr(stat, ')'); /* the name may hold anything */
    for (int field = FIELD_NAME; at && field < number; field++) at = strchr(at + 1, ' ');
    return at ? strtod(at, NULL) : NAN;
}

static double count_descriptors(void) {
    /* Since Linux 6.2 the folder's size is the count, which saves listing thousands. */
    struct stat facts;
    if (stat("/proc/self/fd", &facts) == 0 && facts.st_size > 0) return (double)facts.st_size;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) return NAN;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1; /* the folder's own */
}

struct process_usage process_usage(void) {
    struct buffer contents = {0};
    const char *stat =
        file_read("/proc/self/stat", MAX_STAT_BYTES, &contents) == 0 ? contents.data : "";
    struct rlimit limit;
    struct process_usage usage = {
        .cpu_s = seconds_on(CLOCK_PROCESS_CPUTIME_ID),
        .start_time_s = start_time_s,
        .resident_bytes = stat_field(stat, FIELD_RESIDENT_PAGES) * (double)sysconf(_SC_PAGESIZE),
        .virtual_bytes = stat_field(stat, FIELD_VIRTUAL_BYTES),
        .threads = stat_field(stat, FIELD_THREADS),
        .descriptors = count_descriptors(),
        .max_descriptors = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (double)limit.rlim_cur : NAN};
    buffer_free(&contents);
    return usage;
}
