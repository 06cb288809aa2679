/* Copies a strided float32 tensor. It allocates nothing, and any thread may call it. */
#ifndef SACCADE_RUNTIME_CPU_COPY_H
#define SACCADE_RUNTIME_CPU_COPY_H

#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

/* The rank is at most 8, and the tier must be available. Strides count floats; the source's may be
 * 0 or negative. No element of the target is another of its own, or one of the source's. */
void copy_floats(enum tier tier, int rank, const int64_t shape[], const float *from,
                 const int64_t from_strides[], float *to, const int64_t to_strides[],
                 struct team team);

#endif
