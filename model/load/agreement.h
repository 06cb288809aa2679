/* A GPU serves a model only if it gives the CPU's answer, as far as the model has one answer. */
#ifndef SACCADE_MODEL_LOAD_AGREEMENT_H
#define SACCADE_MODEL_LOAD_AGREEMENT_H

#include "model/load/loading.h"

/* On the GPU's loader, while the CPU's has the model and the loading has a reference.
 * Where only the tuned graph disagrees, it drops that and clears *swapped. Fails with ST_BAD_MODEL
 * if the plain one does, or with what a run fails with. */
enum status agreement_check(const struct executor *executor, const struct loading *loading,
                            int *swapped, struct error *error);

#endif
