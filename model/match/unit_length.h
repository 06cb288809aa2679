/* Descriptors of length 1, as torch.nn.functional.normalize makes them. */
#ifndef SACCADE_MODEL_MATCH_UNIT_LENGTH_H
#define SACCADE_MODEL_MATCH_UNIT_LENGTH_H

#include <math.h>

/* Never 0. It is not finite if any value is not. Separate sums let the loop vectorise. */
static inline float vector_length(const float *vector, int depth) {
    enum { SUMS = 16 };
    float sums[SUMS] = {0};
    float total = 0;
    int i = 0;
    for (; i + SUMS <= depth; i += SUMS)
        for (int lane = 0; lane < SUMS; lane++) sums[lane] += vector[i + lane] * vector[i + lane];
    for (; i < depth; i++) total += vector[i] * vector[i];
    for (int lane = 0; lane < SUMS; lane++) total += sums[lane];
    float length = sqrtf(total);
    return length < 1e-12F ? 1e-12F : length;
}

/* `unit` may be the vector itself. Returns the length that it had. */
static inline float vector_normalize(const float *vector, int depth, float *unit) {
    float length = vector_length(vector, depth);
    for (int i = 0; i < depth; i++) unit[i] = vector[i] / length;
    return length;
}

#endif
