/* A TIFF's samples, of any depth and kind, to an image's. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_CODECS_TIFF_SAMPLES_H
#define SACCADE_PROTO_IMAGE_CODECS_TIFF_SAMPLES_H

#include "proto/image/image.h"

struct tiff_samples {
    uint16_t bits, format; /* format is a SAMPLEFORMAT_ value */
    bool are_indices;      /* into a palette, so that they are not scaled */
    bool inverted;         /* 0 is white */
};

bool tiff_samples_supported(const struct tiff_samples *samples);

/* Of the image that keeps their precision. */
enum dtype tiff_samples_dtype(const struct tiff_samples *samples);

/* The places first, first + step, first + 2 step... */
struct lane {
    size_t first, step;
};

/* Converts count samples of a row as libtiff decodes it. */
void tiff_samples_convert(const struct tiff_samples *samples, const uint8_t *row, struct lane from,
                          const struct tensor *image, struct lane to, size_t count);

#endif
