/* Carries a config.pbtxt over to the model that is being loaded. Each needs model->triton. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_APPLY_H
#define SACCADE_MODEL_REPOSITORY_TRITON_APPLY_H

#include "model/model.h"

/* Between the reading of its manifest and the making of its signature. */
enum status triton_apply(struct model *model, struct error *error);

/* Mixes in what can change an answer, and nothing else. Users store digests, so this must never
 * change. */
uint64_t triton_hash(const struct model *model, uint64_t seed);

/* Puts the config's word in place of what interface_make has worked out. */
enum status triton_describe(struct model *model, struct error *error);

#endif
