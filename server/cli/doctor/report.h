/* What doctor has gathered, what it concludes, and the two forms of its report. Any thread. */
#ifndef SACCADE_SERVER_CLI_DOCTOR_REPORT_H
#define SACCADE_SERVER_CLI_DOCTOR_REPORT_H

#include "model/load/profile.h"
#include "runtime/os/budget.h"
#include "runtime/os/host.h"

enum { MAX_FINDINGS = 24 }; /* for the machine, and for each model */

struct finding {
    const char *code;
    bool is_problem;        /* else it only informs */
    char operator_name[64]; /* if it is about one */
    char message[768], advice[512];
};

/* Zeroed is empty. */
struct findings {
    struct finding list[MAX_FINDINGS];
    int count;
};

struct model_report {
    struct model *model;
    struct error failure; /* unless this is ST_OK, the profile is not to be read */
    char device[16];
    struct buffer kernels, input; /* in words */
    int threads, workers;         /* on the CPU: for a single request, and under load */
    struct profile profile;
    struct findings findings;
    struct model_report *next;
};

struct gpu_report {
    int ordinal;
    const char *description; /* NULL if no model is on it */
};

struct doctor_report {
    const char *libtorch; /* its version; NULL if it could not be loaded */
    struct host host;
    struct budget budget;
    int threads; /* that the daemon would use */
    enum tier tier;
    struct pressure before, during;  /* the timing */
    struct buffer openmp, variables; /* lists, as in host.h */
    struct gpu_report gpus[MAX_GPUS];
    int gpu_count;
    const char *why_no_gpu;
    struct findings findings;
    struct model_report *models;
    bool is_complete; /* every model was loaded and timed */
};

static inline double share_of(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static inline double pressure_throttled(const struct pressure *pressure) {
    return share_of((double)pressure->throttled_periods, (double)pressure->periods);
}

static inline double pressure_stolen(const struct pressure *pressure) {
    return share_of((double)pressure->stolen_ticks, (double)pressure->ticks);
}

static inline double pressure_waiting(const struct pressure *pressure) {
    return share_of((double)pressure->waiting_ns,
                    (double)(pressure->running_ns + pressure->waiting_ns));
}

/* Adds a finding, unless there is no room. */
void findings_add(struct findings *findings, struct finding kind, const char *advice,
                  const char *message_format, ...) PRINTF_LIKE(4);

/* Fills in the report's findings. Returns whether its threads were kept from running. */
bool report_diagnose_machine(struct doctor_report *report);

/* A team that is disturbed waits for its slowest thread, which makes any operator look slow. */
void report_diagnose_operators(const struct profile *profile, bool team_disturbed,
                               struct findings *findings);

void report_print(struct doctor_report *report);
void report_write_json(struct doctor_report *report, struct buffer *out);

#endif
