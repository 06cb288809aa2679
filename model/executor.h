/* Runs a model on a device: gather into staging, copy, compute, head. Worker thread; blocks. */
#ifndef SACCADE_MODEL_EXECUTOR_H
#define SACCADE_MODEL_EXECUTOR_H

#include "model/batcher.h"

struct executor {
    const struct engine *engine;
    struct device *device;
    struct staging *staging;
    struct allocator *allocator; /* for results */
};

/* A batch's outputs, and the input that they may be views of. */
struct pass {
    int count;
    void *input;
    struct engine_outputs outputs;
};

/* The inputs must share a layout. With more than one, it fails unless every output has a row for
 * each. executor_release is due whatever the outcome. */
enum status executor_forward(const struct executor *executor, const struct model *model,
                             const struct model_input *const *inputs, int count, bool tuned,
                             struct pass *pass, struct error *error);
void executor_release(const struct executor *executor, struct pass *pass);

/* Gives one item's outputs to a head; the job supplies its options and takes the result. */
enum status executor_apply_head(const struct executor *executor, const struct pass *pass, int item,
                                const struct head *head, struct job *job);

/* Gives each job a result or an error. A batch that fails is retried item by item. */
void executor_run(const struct executor *executor, struct job *const *jobs, int count);

#endif
