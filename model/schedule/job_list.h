/* One model's jobs at one stage, by priority and then in the order of their coming. It has no lock,
 * and allocates nothing. */
#ifndef SACCADE_MODEL_SCHEDULE_JOB_LIST_H
#define SACCADE_MODEL_SCHEDULE_JOB_LIST_H

struct job;

/* So that no priority starves, the oldest job gets one turn in this many. */
enum { TURNS_PER_OLDEST = 8 };

/* Zeroed is empty. Jobs are linked by next and previous. */
struct job_list {
    struct job *first, *last;
    int count;
    int turns; /* that others have had while the oldest job waited */
};

void job_list_add(struct job_list *list, struct job *job);
/* Swaps it with the job before it, which has its priority. */
void job_list_advance(struct job *job);
/* From whichever job list holds it. */
void job_list_remove(struct job *job);
/* The new job takes the old one's age and, at the same priority, its place. */
void job_list_replace(struct job *old, struct job *job);

/* The job whose turn it is, or NULL. */
struct job *job_list_next(const struct job_list *list);
/* Before removing a job that has its turn. */
void job_list_count_turn(struct job_list *list, const struct job *job);

/* The job with this `latest` key, or NULL. An empty key matches none. */
struct job *job_list_find(const struct job_list *list, const char *latest);

#endif
