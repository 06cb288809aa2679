/* From a box's map of logits, at any size, to its mask in the image as sent. The map is
 * interpolated bilinearly, but no pixel is visited: a run ends where a column of the map crosses
 * the cut. Any thread. */
#ifndef SACCADE_MODEL_HEADS_BOXES_MASKS_H
#define SACCADE_MODEL_HEADS_BOXES_MASKS_H

#include "model/heads/boxes/detections.h"

/* Zeroed, but for the call, is none yet. */
struct masks {
    const struct head_call *call;
    struct buffer texts; /* run lengths, each with a NUL after it */
    size_t longest_bytes;
    struct buffer logits; /* scratch */
    int64_t work;
};

/* `box` is that row's, in the image as sent. As in Ultralytics, a mask that is made of prototypes
 * is cut to its box, and is not kept if it is empty. */
enum status masks_add(struct masks *masks, const struct detections *detections, int64_t row,
                      struct box box, bool *is_kept, struct error *error);

/* Into a matrix of longest_bytes across. */
void masks_write(const struct masks *masks, const struct tensor *rows);

void masks_free(struct masks *masks);

#endif
