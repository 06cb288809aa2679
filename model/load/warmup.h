/* Runs a model that has an example at the sizes that it will serve: the manifest's, or else the
 * example's. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_WARMUP_H
#define SACCADE_MODEL_LOAD_WARMUP_H

#include "model/config.h"
#include "model/execute/executor.h"

/* The size that the model sees, for each of those. There is at least one. */
struct image_size warm_size(const struct model *model, int index);

/* On a GPU it also captures CUDA graphs, and counts them. */
enum status warm_up(const struct executor *executor, const struct scheduler_config *config,
                    struct model *model, int *graphs, struct error *error);

/* Has libtorch's cache take the GPU memory that batches in flight need. For the worker that
 * serves, once every model is loaded. It stops as soon as there is a request. */
enum status warm_cache(const struct executor *executor, const struct scheduler_config *config,
                       struct model *model, struct error *error);

/* A single request's best time at the first size, copies and head included. */
enum status warm_time(const struct executor *executor, struct model *model, double *best_ms,
                      struct error *error);

#endif
