/* Gets a loaded model ready: finds an example, runs the proofs on it, and warms the sizes that the
 * manifest names. Worker thread. */
#ifndef SACCADE_MODEL_WARMUP_H
#define SACCADE_MODEL_WARMUP_H

#include "model/proof.h"
#include "runtime/pool.h"

/* If no example can be worked out, it logs that and succeeds with model->proved still false. It
 * fails if the model cannot run what its manifest promises. */
enum status warm_up(const struct executor *executor, const struct tuning *tuning, struct pool *pool,
                    struct model *model, struct error *error);

#endif
