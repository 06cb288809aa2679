/* A request's bytes to a model's input. For whichever thread has the job. */
#ifndef SACCADE_MODEL_PREPROCESS_PREPROCESS_H
#define SACCADE_MODEL_PREPROCESS_PREPROCESS_H

#include "model/config.h"
#include "model/job.h"

/* Whether it is at most a short copy, which is sooner done than handed to another thread. */
bool preprocess_is_quick(const struct job *job);

/* Decodes job->body, and frees it unless the input is a view of it or the job is deferred. Sets the
 * job's input, map and result.image, or its error. A JPEG that a GPU is to decode becomes the job's
 * gpu_picture. */
enum status preprocess(struct job *job, struct input_limits limits);

#endif
