/* Made-up jobs, for verifying, timing and warming a model. For one worker's thread at a time. */
#ifndef SACCADE_MODEL_LOAD_TRIAL_H
#define SACCADE_MODEL_LOAD_TRIAL_H

#include "model/execute/executor.h"

/* Zeroed is empty. */
struct trial {
    struct job *jobs;
    int count;
    uint64_t timed_ns; /* leaves out the turns of requests, which must not cut a timing short */
};

/* Item 0 borrows the example, and each of the others differs from its neighbours. With
 * `skip`, that many are left out from the start. trial_dispose is due whatever the outcome. */
enum status trial_init(struct trial *trial, struct model *model, const struct model_input *example,
                       int skip, int count, struct allocator *allocator, struct error *error);
void trial_dispose(struct trial *trial);

/* Makes a batch of `count` items, and clears their results. */
void trial_fill_batch(const struct trial *trial, int first, int count, struct method method,
                      struct inflight_batch *inflight);

/* Replaces every item's result, in batches of batch_size, which must divide their number. */
enum status trial_run(const struct trial *trial, const struct executor *executor,
                      struct method method, int batch_size, struct error *error);

/* trial_init and trial_run, for the input alone. */
enum status trial_run_one(struct trial *trial, const struct executor *executor, struct model *model,
                          const struct model_input *input, struct method method,
                          struct error *error);

/* As trial_run, lowering *best_ms if this run was faster, and adding it to timed_ns. */
enum status trial_time(struct trial *trial, const struct executor *executor, struct method method,
                       int batch_size, double *best_ms, struct error *error);

/* The worst difference between two trials' results, as a share of that output's largest value, with
 * a phrase for it in `what`. Another shape or integer counts as 1, and a new NaN as infinity. */
double trial_difference(const struct trial *expected, const struct trial *actual,
                        struct error *what);
/* The same for two tensors of one layout. */
double trial_tensor_difference(const struct tensor *expected, const struct tensor *actual);
/* The phrase, for one output. */
void trial_describe_change(const struct named_tensor *expected, const struct tensor *actual,
                           struct error *what);

#endif
