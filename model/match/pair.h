/* A job that matches two sets of features. */
#ifndef SACCADE_MODEL_MATCH_PAIR_H
#define SACCADE_MODEL_MATCH_PAIR_H

#include "model/job.h"

/* Whether the matcher was trained for what that model finds. Any thread. */
enum status pair_check_extractor(const struct model *matcher, const struct model *extractor,
                                 struct error *error);

/* Whether two sets can be matched, and within the limit on work. The matcher may be NULL. Any
 * thread. */
enum status pair_check(struct features *const sides[2], const struct model *extractor,
                       const struct model *matcher, struct error *error);

/* In place of decoding: gives the job its inputs or, if a side is empty, its result. */
enum status pair_prepare(struct job *job);

#endif
