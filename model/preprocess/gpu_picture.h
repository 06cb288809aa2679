/* A JPEG that a GPU is to decode, turn and fit, in place of picture_prepare. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_GPU_PICTURE_H
#define SACCADE_MODEL_PREPROCESS_GPU_PICTURE_H

#include "model/preprocess/picture.h"
#include "proto/core/buffer.h"
#include "proto/image/jpeg_baseline.h"
#include "runtime/device/kernels.h"

#include <stdatomic.h>

struct gpu_picture {
    struct baseline_jpeg jpeg;
    struct buffer body; /* which holds the file, unless the job's submitter does */

    /* The passes lack their pointers. The first reads from this byte of the decoded RGB on, and the
     * last writes the model's input. */
    size_t source_offset;
    struct gpu_image_pass passes[2];
    struct buffer footprints[2]; /* empty for a pass that only copies */
    int pass_count;

    /* For model/schedule/codec_threads.c. */
    bool is_unchecked; /* when it is queued, so that two checks of its scan run beside the GPU */
    atomic_int unfinished; /* of the GPU's work and those checks */
    atomic_bool is_damaged;
    bool is_refused;           /* by the GPU */
    struct job *next_to_check; /* the queue's */
};

/* Makes the passes, and gives the layout that they end in. */
enum status gpu_picture_plan(struct gpu_picture *picture, const struct picture_request *request,
                             struct tensor *layout, struct image_map *map, struct error *error);

/* Frees what it holds, but not the struct. */
void gpu_picture_dispose(struct gpu_picture *picture);

#endif
