/* A request's bytes to a model's input. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_H
#define SACCADE_MODEL_PREPROCESS_H

#include "model/job.h"

/* Decodes job->body and frees it. Sets the job's input, scales and result.image, or its error. */
enum status preprocess(struct job *job, uint64_t max_pixels, struct allocator *allocator);

#endif
