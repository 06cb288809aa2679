/* One pass of a separable resize, over pixels of uint8 or float32 samples. Any thread. */
#ifndef SACCADE_RUNTIME_CPU_RESAMPLE_H
#define SACCADE_RUNTIME_CPU_RESAMPLE_H

#include "runtime/cpu/tier.h"

#include <stddef.h>
#include <stdint.h>

/* Bytes are weighted in fixed point, rounded and clamped. Every tier gives the same ones. */
enum { RESAMPLE_FRACTION_BITS = 22 };

union resample_weight {
    int32_t fixed; /* for bytes */
    float real;
};

/* The source positions that make one target position. */
struct footprint {
    int first, count;
    union resample_weight weights[];
};

struct resample_pass {
    bool floats;
    size_t source_length, target_length; /* in pixels, along the axis that changes */
    size_t breadth;                      /* in pixels, along the other */
    size_t channels;
    char *footprints; /* one for each target position */
    size_t footprint_bytes;
};

static inline struct footprint *footprint_at(const struct resample_pass *pass, size_t index) {
    return (struct footprint *)(pass->footprints + index * pass->footprint_bytes);
}

/* The tier must be available, and the images dense and apart. */
void resample_height(enum tier tier, const struct resample_pass *pass, const void *source,
                     void *target);

size_t resample_width_scratch_bytes(const struct resample_pass *pass);
void resample_width(enum tier tier, const struct resample_pass *pass, const void *source,
                    void *target, void *scratch);

/* What a tier supplies. */
struct resample_kernels {
    /* Each of the target's lines, of `samples` samples, is a weighted sum of the source's. */
    void (*blend_lines)(const struct resample_pass *pass, size_t samples, const void *source,
                        void *target);
    /* Of a dense matrix. */
    void (*transpose)(bool floats, size_t rows, size_t columns, const void *source, void *target);
};

#endif
