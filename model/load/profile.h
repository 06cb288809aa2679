/* Where a model's time goes, operator by operator, beside the best that its device can do. For a
 * worker's thread, with nothing in flight. */
#ifndef SACCADE_MODEL_LOAD_PROFILE_H
#define SACCADE_MODEL_LOAD_PROFILE_H

#include "model/execute/executor.h"

#include <pthread.h>

enum { PROFILE_MAX_ROWS = 1024 }; /* calls that would need more are left out */

/* The calls, in one run, of one operator on inputs of the same shapes. */
struct profile_row {
    struct operator_call call; /* its flops and bytes are their sum */
    int calls;
    double ms; /* in the run where they were fastest */
};

struct profile {
    bool on_gpu;
    double peak_gflops;   /* of a matrix product */
    double copy_gb_per_s; /* bytes read and written */
    double served_ms;     /* the best for one item, with its copies and its head, and not watched */
    double operators_ms;
    struct profile_row rows[PROFILE_MAX_ROWS]; /* slowest first */
    int row_count;
};

/* Lets another thread see which operator is taking so long. */
struct progress {
    pthread_mutex_t lock;
    struct operator_call running; /* with no name between operators */
};

/* Runs the input once, untimed. Fails in the words that a client would get. */
enum status profile_first_run(const struct executor *executor, struct model *model,
                              const struct model_input *input, struct progress *progress,
                              struct error *error);

/* Then runs it as it would be served, for about a second or at least twice. A GPU is waited for
 * after each operator. */
enum status profile_model(const struct executor *executor, struct model *model,
                          const struct model_input *input, struct progress *progress,
                          struct profile *profile, struct error *error);

/* The least that the row could take, given its arithmetic, its memory traffic and its calls. */
double profile_least_ms(const struct profile *profile, const struct profile_row *row);

/* 0 if they are not counted. */
double profile_gflops(const struct profile_row *row);

#endif
