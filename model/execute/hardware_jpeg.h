/* A GPU's JPEG decoder, and the kernels that make a model's input of its pixels. For the thread of
 * that GPU's serving worker. */
#ifndef SACCADE_MODEL_EXECUTE_HARDWARE_JPEG_H
#define SACCADE_MODEL_EXECUTE_HARDWARE_JPEG_H

#include "model/preprocess/gpu_picture.h"
#include "runtime/device/jpeg_decoder.h"
#include "runtime/device/staging.h"

/* Zeroed is closed. */
struct hardware_jpeg {
    const struct jpeg_driver *driver;
    struct jpeg_decoder *decoder; /* NULL while it is closed */
    struct device *device;
    struct staging *staging;
};

/* The error says why this GPU cannot decode. */
enum status hardware_jpeg_open(struct hardware_jpeg *hardware, struct device *device,
                               struct staging *staging, struct error *error);
/* Once its work is done. */
void hardware_jpeg_close(struct hardware_jpeg *hardware);

/* Queues, on the in stream, all that makes each picture its row of the batch. A NULL one is passed
 * over. Whatever the outcome, the caller frees the scratch once the stream has come that far.
 * ST_BAD_IMAGE means that libjpeg is to decode one of them. */
enum status hardware_jpeg_decode(const struct hardware_jpeg *hardware,
                                 struct gpu_picture *const *pictures, const struct tensor *batch,
                                 struct tensor *scratch, struct error *error);

#endif
