/* Keeps a flood of failed requests from filling the log. Each code has a quota of its own, so that
 * a scanner's 404s hide no other failure. Loop thread only. */
#ifndef SACCADE_SERVER_MONITORING_LOG_QUOTA_H
#define SACCADE_SERVER_MONITORING_LOG_QUOTA_H

#include "server/monitoring/code_count.h"

#include <stdbool.h>
#include <stdint.h>

enum { LOG_QUOTA_LINES = 20, LOG_QUOTA_PERIOD_S = 60 };

/* Zeroed is new. */
struct log_quota {
    uint64_t ends_ns; /* of the period, which the first failure begins; 0 outside one */
    uint64_t failures[CODE_COUNT];
};

/* Once the period is over, logs how many were left out of it. Due before log_quota_admit. */
void log_quota_roll_over(struct log_quota *quota, uint64_t now_ns);

/* Whether this failure gets a line. */
bool log_quota_admit(struct log_quota *quota, enum status code, uint64_t now_ns);

#endif
