/* Gives a model on a GPU the fastest form that has the plain graph's answer: our kernels, or
 * failing that a frozen graph in libtorch. For that GPU's worker, with nothing in flight. */
#ifndef SACCADE_MODEL_LOAD_GPU_KERNELS_H
#define SACCADE_MODEL_LOAD_GPU_KERNELS_H

#include "model/config.h"
#include "model/execute/executor.h"

/* Logs what it switches off, and why. Fails only with ST_DEVICE_LOST. */
enum status gpu_kernels_choose(const struct executor *executor, const struct tuning *tuning,
                               struct model *model, const struct model_input *example, int *swapped,
                               struct error *error);

#endif
