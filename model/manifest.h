/* What a model's file cannot say about itself: its input and its head. See docs/models.md. */
#ifndef SACCADE_MODEL_MANIFEST_H
#define SACCADE_MODEL_MANIFEST_H

#include "model/head.h"

enum {
    MANIFEST_FORMAT = 1,
    MANIFEST_MAX_WARMUP = 16,
    MANIFEST_MAX_BATCH_SIZES = 16,
    BATCH_MAX_ITEMS = 256,
    MAX_IMAGE_SIDE = 1000000
};

enum color { COLOR_AUTO, COLOR_GRAY, COLOR_RGB };
enum device_wish { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA };

struct image_size {
    int64_t width, height;
};

struct manifest {
    char description[512];
    int64_t color;        /* enum color */
    int64_t max_side;     /* 0 for none */
    int64_t max_batch;    /* 0 to leave it to the daemon */
    int64_t device;       /* enum device_wish */
    bool has_batch_sizes; /* to capture CUDA graphs for; the list may be empty */
    int batch_sizes[MANIFEST_MAX_BATCH_SIZES], batch_size_count;
    struct image_size warmup[MANIFEST_MAX_WARMUP];
    int warmup_count;
    const struct head *head;
    union head_options head_options;
    struct labels labels;
};

/* Empty text gives the defaults. text[size] must be NUL. Fails with ST_BAD_MODEL. One thread at a
 * time. */
enum status manifest_parse(const char *text, size_t size, struct manifest *manifest,
                           struct error *error);

#endif
