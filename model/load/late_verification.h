/* A model with no example is verified on its first usable input. The device's loader does that, as
 * it would have at load, so that the workers go on serving. */
#ifndef SACCADE_MODEL_LOAD_LATE_VERIFICATION_H
#define SACCADE_MODEL_LOAD_LATE_VERIFICATION_H

#include "model/execute/workers.h"

/* The call of an unverified_hook, whose context is the struct workers. */
void late_verification_offer(void *workers, struct job *job, int device_index);

#endif
