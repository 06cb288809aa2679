#include "proto/image/codecs/tiff_samples.h"

#include "proto/core/float16.h"
#include "proto/image/decoder.h"

#include <string.h>
#include <tiff.h>

bool tiff_samples_supported(const struct tiff_samples *samples) {
    unsigned bits = samples->bits;
    if (samples->are_indices) return samples->format == SAMPLEFORMAT_UINT && bits >= 1 && bits <= 8;
    if (samples->format == SAMPLEFORMAT_IEEEFP) return bits == 16 || bits == 32 || bits == 64;
    return (samples->format == SAMPLEFORMAT_UINT || samples->format == SAMPLEFORMAT_INT) &&
           ((bits >= 1 && bits <= 16) || bits == 32);
}

enum dtype tiff_samples_dtype(const struct tiff_samples *samples) {
    return samples->bits <= 8 ? DT_UINT8 : DT_FLOAT32;
}

/* libtiff puts whole words in the machine's order, and leaves other depths packed. */
static inline uint32_t read_integer(const void *row, size_t index, unsigned bits) {
    switch (bits) {
    case 8: return ((const uint8_t *)row)[index];
    case 16: return ((const uint16_t *)row)[index];
    case 32: return ((const uint32_t *)row)[index];
    default: return packed_sample(row, index, bits);
    }
}

static float read_float(const void *row, size_t index, unsigned bits) {
    if (bits == 16) return float16_value(((const uint16_t *)row)[index]);
    return bits == 32 ? ((const float *)row)[index] : (float)((const double *)row)[index];
}

void tiff_samples_convert(const struct tiff_samples *samples, const uint8_t *row, struct lane from,
                          const struct tensor *image, struct lane to, size_t count) {
    unsigned bits = samples->bits;
    if (samples->format == SAMPLEFORMAT_IEEEFP) {
        for (size_t i = 0; i < count; i++) {
            float value = read_float(row, from.first + i * from.step, bits);
            ((float *)image->data)[to.first + i * to.step] = samples->inverted ? 1 - value : value;
        }
        return;
    }
    uint32_t white = UINT32_MAX >> (32 - bits);
    /* Flipping the sign bit moves a signed type's least value to 0. */
    uint32_t flip =
        (samples->format == SAMPLEFORMAT_INT ? white / 2 + 1 : 0) ^ (samples->inverted ? white : 0);
    uint8_t *bytes = image->data;
    if (bits == 8 && !flip && from.step == 1 && to.step == 1)
        memcpy(bytes + to.first, row + from.first, count);
    else if (bits == 8 || samples->are_indices)
        for (size_t i = 0; i < count; i++)
            bytes[to.first + i * to.step] =
                (uint8_t)(read_integer(row, from.first + i * from.step, bits) ^ flip);
    else
        for (size_t i = 0; i < count; i++)
            store_scaled(image, to.first + i * to.step,
                         read_integer(row, from.first + i * from.step, bits) ^ flip, white);
}
