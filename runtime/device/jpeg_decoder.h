/* A GPU's hardware JPEG decoder, which the module in runtime/cuda/jpeg exports. For the thread of
 * that GPU's worker.
 *
 * IT LEAKS. Where a file's scan ends early or is damaged, it reports nothing, and gives the pixels
 * of an earlier image, which may be another client's. Nothing that is computed from its pixels may
 * leave the daemon unless that file has passed both checks of proto/image/jpeg_baseline.h. */
#ifndef SACCADE_RUNTIME_DEVICE_JPEG_DECODER_H
#define SACCADE_RUNTIME_DEVICE_JPEG_DECODER_H

#include "proto/core/status.h"

#include <stdint.h>

#define JPEG_MODULE "libsaccade_nvjpeg.so"

/* One that jpeg_read_baseline has accepted. */
struct jpeg_task {
    const uint8_t *file;
    size_t file_bytes;
    int width, height;
    uint8_t *pixels; /* dense RGB, in device memory */
};

struct jpeg_decoder;

struct jpeg_driver {
    /* The error says why the card cannot. */
    enum status (*open)(struct jpeg_decoder **decoder, struct error *error);
    /* Queues the work on the stream, but may write the pixels before the stream's earlier work has
     * run, so nothing there may still use their memory. No more than MAX_IN_FLIGHT calls' work may
     * be unfinished. It fails with ST_BAD_IMAGE, whatever the cause: libjpeg is to decode the file
     * instead. */
    enum status (*decode)(struct jpeg_decoder *decoder, void *stream, const struct jpeg_task *tasks,
                          int count, struct error *error);
    /* Once its work is done. */
    void (*close)(struct jpeg_decoder *decoder);
};

#endif
