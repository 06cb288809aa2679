/* From a map of logits or classes, at any size, to a class for each pixel of the image as sent.
 * It works a row at a time, so its memory does not grow with the image's area. Any thread. */
#ifndef SACCADE_MODEL_HEADS_SEGMENT_H
#define SACCADE_MODEL_HEADS_SEGMENT_H

#include "model/preprocess/image_map.h"
#include "proto/core/tensor.h"

/* Where the model saw nothing. A mask of uint8 keeps the low byte, and so has 255. */
enum { NO_CLASS = UINT16_MAX };

struct segmentation {
    /* [channels, rows, columns], over the whole of the model's input: float32 logits, or one
     * channel of integer classes below NO_CLASS, where a negative one is no class. */
    struct tensor source;
    float cut; /* one channel of logits is class 1 above this, otherwise class 0 */
    struct image_map map;
};

/* Fills in the mask, uint8 or uint16 of the map's size, and adds each class's pixels to areas. */
enum status segment(const struct segmentation *segmentation, const struct tensor *mask,
                    int64_t *areas, struct allocator *allocator, struct error *error);

#endif
