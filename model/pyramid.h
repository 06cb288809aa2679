/* Keypoints from several sizes of one image, each 1/sqrt(2) of the last. The job runs once for
 * each, and takes from each a number of points in proportion to its side. */
#ifndef SACCADE_MODEL_PYRAMID_H
#define SACCADE_MODEL_PYRAMID_H

#include "model/job.h"

bool pyramid_is_wanted(const struct job *job);

/* Once the job has its input. Both of these fail in job->error. */
enum status pyramid_begin(struct job *job);

/* After each run. True if the job has a new input, and must run again. Otherwise it has its whole
 * result, or an error. */
bool pyramid_advance(struct job *job);

/* pyramid may be NULL. */
void pyramid_destroy(struct pyramid *pyramid);

#endif
