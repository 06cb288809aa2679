/* A request's bytes to a model's input. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_H
#define SACCADE_MODEL_PREPROCESS_H

#include "model/job.h"

struct input_limits {
    uint64_t max_pixels, max_bytes;
};

/* Decodes job->body and frees it. Sets the job's input, map and result.image, or its error. */
enum status preprocess(struct job *job, struct input_limits limits, struct allocator *allocator);

#endif
