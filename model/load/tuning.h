/* What the choices of a model's kernels and batches share. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_TUNING_H
#define SACCADE_MODEL_LOAD_TUNING_H

#include "model/config.h"
#include "model/execute/executor.h"

/* How far two ways to compute an output may differ, as a share of its largest value. */
double verification_tolerance(const struct executor *executor, const struct tuning *tuning);

/* The engine's tune, for items like the example. It adds to `asked` what holds on any device. */
enum status swap_kernels(const struct executor *executor, const struct tuning *tuning,
                         struct model *model, const struct model_input *example,
                         struct engine_tuning asked, int *swapped, struct error *error);

/* No more than `wanted`, nor than its manifest and its file allow. */
int model_batch_limit(const struct model *model, int wanted);

/* A second limit of 0 is none. */
static inline int lower_limit(int limit, int64_t other) {
    return other && other < limit ? (int)other : limit;
}

#endif
