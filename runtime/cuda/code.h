/* The compiled kernels. The build lists them in a copy of embedded.c.in. */
#ifndef SACCADE_RUNTIME_CUDA_CODE_H
#define SACCADE_RUNTIME_CUDA_CODE_H

#include <stdbool.h>

/* One file of runtime/cuda/kernels, for one architecture. */
struct cuda_code {
    const char *file; /* without ".cu" */
    int capability;   /* as in 90 */
    bool is_ptx;      /* which the driver compiles for that capability or any later one */
    const void *bytes;
};

/* It ends with an entry that has no file. */
extern const struct cuda_code cuda_codes[];

/* If the list is empty: why, and what to do. */
extern const char cuda_why_no_code[];

/* NULL if the card can run none. Machine code runs on later cards of its own major version. It is
 * preferred to PTX, which the driver takes seconds to compile. */
const struct cuda_code *cuda_code_find(const struct cuda_code *list, const char *file,
                                       int capability);

#endif
