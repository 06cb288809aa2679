/* Bounds doctor's time. An operator cannot be interrupted, so a thread says which one is running
 * and ends the process. For the main thread. */
#ifndef SACCADE_SERVER_CLI_DOCTOR_LIMIT_H
#define SACCADE_SERVER_CLI_DOCTOR_LIMIT_H

#include "model/load/profile.h"

/* Zeroed is not started. */
struct time_limit {
    struct progress progress; /* whose lock guards the rest too */
    pthread_cond_t changed;
    pthread_t thread;
    bool running;
    double seconds;
    uint64_t deadline_ns;
    const char *model_name; /* NULL while models load */
};

/* Begins the time for loading. The other calls are safe even if this fails. */
enum status time_limit_start(struct time_limit *limit, double seconds, struct error *error);
/* Begins the time for that model. */
void time_limit_renew(struct time_limit *limit, const char *model_name);
void time_limit_stop(struct time_limit *limit);

#endif
