/* Reserves the memory of each job before it is decoded, and holds it until the job is handed back.
 * Jobs that do not fit wait by priority, and then in order. An exclusive job reserves everything,
 * and so runs with no other. It has no lock, never blocks, and allocates nothing. */
#ifndef SACCADE_MODEL_SCHEDULE_ADMISSION_H
#define SACCADE_MODEL_SCHEDULE_ADMISSION_H

#include "model/job.h"

struct admission {
    size_t max_bytes, bytes;
    int holders; /* jobs, and other work that an exclusive job waits for */
    int exclusives_waiting;
    bool is_exclusive;
    TAILQ_HEAD(waiting_jobs, job) waiting;
};

/* limit_bytes is --max-memory. */
void admission_init(struct admission *admission, size_t limit_bytes);

/* Raises the job's reservation to its wanted_bytes. After false it has none. */
bool admission_reserve(struct admission *admission, struct job *job);
/* For a job that has turned out to need less. */
void admission_lower(struct admission *admission, struct job *job, size_t bytes);
/* Safe on a job that has none. */
void admission_release(struct admission *admission, struct job *job);

/* For a job that was refused. It waits until admission_take or admission_withdraw. */
void admission_wait(struct admission *admission, struct job *job);
void admission_withdraw(struct admission *admission, struct job *job);

bool admission_has_ready(const struct admission *admission);
/* The first that waits, now with its reservation, or NULL if it must wait on. */
struct job *admission_take(struct admission *admission);

#endif
