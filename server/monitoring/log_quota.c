#include "server/monitoring/log_quota.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"

#include <inttypes.h>
#include <stdio.h>

static void report(enum status code, uint64_t left_out) {
    char count[24];
    snprintf(count, sizeof count, "%" PRIu64, left_out);
    const struct log_field fields[] = {{"code", status_code(code)}, {"count", count, true}};
    log_routine(&(struct log_entry){LEVEL_WARNING, "failed requests were left out", fields,
                                    LENGTH(fields)});
}

void log_quota_roll_over(struct log_quota *quota, uint64_t now_ns) {
    if (!quota->ends_ns || now_ns < quota->ends_ns) return;
    for (int code = 0; code < CODE_COUNT; code++)
        if (quota->failures[code] > LOG_QUOTA_LINES)
            report(code, quota->failures[code] - LOG_QUOTA_LINES);
    *quota = (struct log_quota){0};
}

bool log_quota_admit(struct log_quota *quota, enum status code, uint64_t now_ns) {
    if (!quota->ends_ns) quota->ends_ns = now_ns + LOG_QUOTA_PERIOD_S * NS_PER_S;
    /* The count may be long in coming, since no timer runs for it. */
    if (++quota->failures[code] == LOG_QUOTA_LINES + 1)
        log_routine(&(struct log_entry){LEVEL_WARNING,
                                        "further failures are only counted, for up to a minute",
                                        &(struct log_field){"code", status_code(code)}, 1});
    return quota->failures[code] <= LOG_QUOTA_LINES;
}
