/* A mask as COCO's compressed run lengths: the text that pycocotools keeps under "counts". Runs go
 * down each column in turn, and the first is of zeros. Any thread; no I/O. */
#ifndef SACCADE_PROTO_IMAGE_RUN_LENGTHS_H
#define SACCADE_PROTO_IMAGE_RUN_LENGTHS_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

/* Pixels of the mask, each at x * height + y. The end is not part of it. */
struct pixel_run {
    int64_t start, end;
};

/* Zeroed, but for the text, is the start of a mask. */
struct run_writer {
    struct buffer *text;
    struct pixel_run open; /* which the next may continue */
    int64_t written_pixels, written_runs, lengths[2];
};

/* In order. They may be empty, and may touch. */
void run_writer_add(struct run_writer *writer, struct pixel_run run);
void run_writer_finish(struct run_writer *writer, int64_t pixels);

/* Likewise. The text is a writer's. */
struct run_reader {
    struct slice text;
    int64_t read_pixels, read_runs, lengths[2];
};

bool run_reader_next(struct run_reader *reader, struct pixel_run *run);

#endif
