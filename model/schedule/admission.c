#include "model/schedule/admission.h"

enum {
    DECODED_PART =
        4, /* of --max-memory; the rest is for weights, activations, bodies and replies */
    /* So few of these are decoded ahead that they need not count, nor wait behind large ones. */
    SMALL_PART = 64,
};

void admission_init(struct admission *admission, size_t limit_bytes) {
    *admission = (struct admission){limit_bytes / DECODED_PART};
    TAILQ_INIT(&admission->waiting);
}

static size_t counted_bytes(const struct admission *admission, const struct job *job) {
    size_t bytes = job->reservation.wanted_bytes;
    return bytes > admission->max_bytes / SMALL_PART ? bytes : 0;
}

/* One job may be of any size. */
static bool fits(const struct admission *admission, const struct job *job) {
    size_t bytes = counted_bytes(admission, job);
    if (job->is_exclusive) return !admission->holders;
    return !admission->is_exclusive &&
           (!bytes || !admission->bytes || admission->bytes + bytes <= admission->max_bytes);
}

static void grant(struct admission *admission, struct job *job) {
    job->reservation.is_held = true;
    admission->bytes += job->reservation.bytes = counted_bytes(admission, job);
    admission->holders++;
    admission->is_exclusive = job->is_exclusive;
}

bool admission_reserve(struct admission *admission, struct job *job) {
    size_t bytes = counted_bytes(admission, job);
    if (job->reservation.is_held && (job->is_exclusive || bytes <= job->reservation.bytes))
        return true;
    admission_release(admission, job);
    bool may_pass = !bytes && !job->is_exclusive && !admission->exclusives_waiting;
    if (!(may_pass || TAILQ_EMPTY(&admission->waiting)) || !fits(admission, job)) return false;
    grant(admission, job);
    return true;
}

void admission_release(struct admission *admission, struct job *job) {
    if (!job->reservation.is_held) return;
    job->reservation.is_held = false;
    admission->bytes -= job->reservation.bytes;
    admission->holders--;
    admission->is_exclusive = false;
}

void admission_lower(struct admission *admission, struct job *job, size_t bytes) {
    if (!job->reservation.is_held || bytes >= job->reservation.wanted_bytes) return;
    job->reservation.wanted_bytes = bytes;
    admission->bytes -= job->reservation.bytes;
    admission->bytes += job->reservation.bytes = counted_bytes(admission, job);
}

/* Priorities do not compare across models, and none may starve. */
static bool may_go_before(const struct job *job, const struct job *other) {
    return job->model == other->model && job->options.priority > other->options.priority &&
           other->reservation.times_passed < TURNS_PER_OLDEST - 1;
}

void admission_wait(struct admission *admission, struct job *job) {
    job->reservation.is_waiting = true;
    admission->exclusives_waiting += job->is_exclusive;
    struct job *ahead = TAILQ_LAST(&admission->waiting, waiting_jobs);
    for (; ahead && may_go_before(job, ahead);
         ahead = TAILQ_PREV(ahead, waiting_jobs, reservation.link))
        ahead->reservation.times_passed++;
    if (ahead)
        TAILQ_INSERT_AFTER(&admission->waiting, ahead, job, reservation.link);
    else
        TAILQ_INSERT_HEAD(&admission->waiting, job, reservation.link);
}

void admission_withdraw(struct admission *admission, struct job *job) {
    job->reservation.is_waiting = false;
    admission->exclusives_waiting -= job->is_exclusive;
    TAILQ_REMOVE(&admission->waiting, job, reservation.link);
}

bool admission_has_ready(const struct admission *admission) {
    return !TAILQ_EMPTY(&admission->waiting) && fits(admission, TAILQ_FIRST(&admission->waiting));
}

struct job *admission_take(struct admission *admission) {
    if (!admission_has_ready(admission)) return NULL;
    struct job *job = TAILQ_FIRST(&admission->waiting);
    admission_withdraw(admission, job);
    grant(admission, job);
    return job;
}
