/* Times one item of a model on the CPU's teams of threads, for its thread tuner to start from. */
#ifndef SACCADE_MODEL_LOAD_THREAD_TIMING_H
#define SACCADE_MODEL_LOAD_THREAD_TIMING_H

#include "model/execute/workers.h"

/* Once the model is verified and warm, on the CPU's loader. It begins no round of timings after a
 * tenth of a second, and logs the outcome. After a failure the model has one worker on every
 * thread. */
void thread_timing_run(const struct executor *executor, struct workers *workers,
                       struct model *model, const struct model_input *example);

#endif
