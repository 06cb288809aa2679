/* What a model's file cannot say about itself: its input and its head. See docs/models.md. */
#ifndef SACCADE_MODEL_REPOSITORY_MANIFEST_H
#define SACCADE_MODEL_REPOSITORY_MANIFEST_H

#include "model/heads/head.h"
#include "model/preprocess/fit.h"

enum {
    MANIFEST_FORMAT = 1,
    MANIFEST_MAX_WARMUP = 16,
    MANIFEST_MAX_BATCH_SIZES = 16,
    BATCH_MAX_ITEMS = 256
};

enum color { COLOR_AUTO, COLOR_GRAY, COLOR_RGB, COLOR_BGR };
enum layout { LAYOUT_AUTO, LAYOUT_NCHW, LAYOUT_NHWC };

/* The values below these are those of enum dtype. */
enum { DECLARED_FLOAT16 = DT_FLOAT16, DECLARED_BFLOAT16, DECLARED_AUTO };

struct declared_input {
    char name[TENSOR_NAME_BYTES]; /* empty to keep the model's */
    int64_t type;
    int rank;                       /* may be UNKNOWN_RANK */
    int64_t shape[TENSOR_MAX_RANK]; /* -1 for any length */
};

struct manifest {
    char description[512];
    int64_t max_batch;    /* 0 to leave it to the daemon */
    int64_t device;       /* enum device_wish */
    bool has_batch_sizes; /* to capture CUDA graphs for; the list may be empty */
    int batch_sizes[MANIFEST_MAX_BATCH_SIZES], batch_size_count;

    int64_t color, layout; /* enum color, enum layout */
    struct fit fit;
    struct recipe recipe;
    bool has_mean, has_three_means; /* each counts the deviation too */
    int mean_count;                 /* of a list of several, or 0 */
    bool checks_range;              /* of floats that are pixels */
    struct image_size warmup[MANIFEST_MAX_WARMUP];
    int warmup_count;

    struct declared_input inputs[ENGINE_MAX_INPUTS];
    int input_count;
    struct labels output_names;

    const struct head *head;
    union head_options head_options;
    struct labels labels;

    /* Made from Ultralytics' metadata. The model's interface is then its raw outputs, which is what
     * Ultralytics' own client asks for. */
    bool is_from_metadata;
};

/* Empty text gives the defaults. text[size] must be NUL. Fails with ST_BAD_MODEL. One thread at a
 * time. manifest_dispose is due whatever the outcome, and is safe on a zeroed one. */
enum status manifest_parse(const char *text, size_t size, struct manifest *manifest,
                           struct error *error);
void manifest_dispose(struct manifest *manifest);

/* The head whose outputs a client that sends whole batches is told of. */
static inline const struct head *manifest_interface_head(const struct manifest *manifest) {
    return manifest->is_from_metadata ? &head_raw : manifest->head;
}

/* What an image of that many channels is given as: "gray", "rgb" or "bgr". */
const char *color_name(const struct manifest *manifest, int channels);

/* True if it has a key that only a model of images would. */
bool manifest_describes_images(const struct manifest *manifest);

#endif
