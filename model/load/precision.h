/* Whether a model on the CPU runs in the bfloat16 that was asked for. Worker thread. */
#ifndef SACCADE_MODEL_LOAD_PRECISION_H
#define SACCADE_MODEL_LOAD_PRECISION_H

#include "model/config.h"
#include "model/execute/executor.h"

/* After the kernels' verification, which it may undo. Logs the outcome: the difference from
 * float32, or why the model stays in float32. */
void precision_choose(const struct executor *executor, const struct tuning *tuning,
                      struct model *model, const struct model_input *example);

#endif
