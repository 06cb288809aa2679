/* Neighbours along a row have unlike weights, which suits vectors badly. So the width is resampled
 * as the height is, on bands of rows that are transposed, and small enough to stay in cache. */
#include "runtime/cpu/table.h"

enum { BAND_BYTES = 64 }; /* of one column of a band */

static size_t sample_bytes(const struct resample_pass *pass) {
    return pass->floats ? sizeof(float) : 1;
}

static size_t band_rows(const struct resample_pass *pass, size_t first) {
    size_t most = BAND_BYTES / sample_bytes(pass);
    return pass->breadth - first < most ? pass->breadth - first : most;
}

void resample_height(enum tier tier, const struct resample_pass *pass, const void *source,
                     void *target) {
    kernel_table(tier)->resample->blend_lines(pass, pass->breadth * pass->channels, source, target);
}

size_t resample_width_scratch_bytes(const struct resample_pass *pass) {
    return (pass->source_length + pass->target_length) * pass->channels * band_rows(pass, 0) *
           sample_bytes(pass);
}

void resample_width(enum tier tier, const struct resample_pass *pass, const void *source,
                    void *target, void *scratch) {
    const struct resample_kernels *kernels = kernel_table(tier)->resample;
    size_t bytes = sample_bytes(pass);
    size_t source_samples = pass->source_length * pass->channels;
    size_t target_samples = pass->target_length * pass->channels;
    for (size_t y = 0, rows; y < pass->breadth; y += rows) {
        rows = band_rows(pass, y);
        char *blended = (char *)scratch + source_samples * rows * bytes;
        kernels->transpose(pass->floats, rows, source_samples,
                           (const char *)source + y * source_samples * bytes, scratch);
        kernels->blend_lines(pass, rows * pass->channels, scratch, blended);
        kernels->transpose(pass->floats, target_samples, rows, blended,
                           (char *)target + y * target_samples * bytes);
    }
}
