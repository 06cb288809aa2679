/* Runs a model at the sizes that it will serve, so that their first requests are as fast as the
 * rest. Worker thread, while no other thread uses a GPU. */
#ifndef SACCADE_MODEL_WARMUP_H
#define SACCADE_MODEL_WARMUP_H

#include "model/config.h"
#include "model/executor.h"

/* Warms the manifest's sizes, or else the example's. On a GPU it also captures CUDA graphs, counts
 * them, and takes the memory that three batches in flight need. */
enum status warm_up(const struct executor *executor, const struct fleet_config *config,
                    struct model *model, struct image_size example, int *graphs,
                    struct error *error);

/* A lone request's best time at the first of those sizes, copies and head included. */
enum status warm_time(const struct executor *executor, struct model *model,
                      struct image_size example, double *best_ms, struct error *error);

#endif
