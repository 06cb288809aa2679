/* Dummy jobs, for verifying, timing and warming a model. For one worker's thread at a time. */
#ifndef SACCADE_MODEL_LOAD_DUMMY_H
#define SACCADE_MODEL_LOAD_DUMMY_H

#include "model/execute/executor.h"

/* Zeroed is empty. */
struct dummy_jobs {
    struct job *jobs;
    int count;
    uint64_t timed_ns; /* leaves out the turns of requests, which must not cut a timing short */
};

/* Item 0 borrows the example, and each of the others differs from its neighbours. With
 * `skip`, that many are left out from the start. dummy_dispose is due whatever the outcome. */
enum status dummy_init(struct dummy_jobs *dummy, struct model *model,
                       const struct model_input *example, int skip, int count,
                       struct allocator *allocator, struct error *error);
void dummy_dispose(struct dummy_jobs *dummy);

/* Makes a batch of `count` items, and clears their results. */
void dummy_fill_batch(const struct dummy_jobs *dummy, int first, int count, struct method method,
                      struct inflight_batch *inflight);

/* Replaces every item's result, in batches of batch_size, which must divide their number. */
enum status dummy_run(const struct dummy_jobs *dummy, const struct executor *executor,
                      struct method method, int batch_size, struct error *error);

/* dummy_init and dummy_run, for the input alone. */
enum status dummy_run_one(struct dummy_jobs *dummy, const struct executor *executor,
                          struct model *model, const struct model_input *input,
                          struct method method, struct error *error);

/* As dummy_run, lowering *best_ms if this run was faster, and adding it to timed_ns. */
enum status dummy_time(struct dummy_jobs *dummy, const struct executor *executor,
                       struct method method, int batch_size, double *best_ms, struct error *error);

/* The worst difference between two sets of results, as a share of that output's largest value, with
 * a phrase for it in `what`. Another shape or integer counts as 1, and a new NaN as infinity. */
double dummy_difference(const struct dummy_jobs *expected, const struct dummy_jobs *actual,
                        struct error *what);
/* The same for two tensors of one layout. */
double tensor_difference(const struct tensor *expected, const struct tensor *actual);
/* The phrase, for one output. */
void describe_output_change(const struct named_tensor *expected, const struct tensor *actual,
                            struct error *what);

#endif
