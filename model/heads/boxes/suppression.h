/* Which of a detector's candidates survive. Any thread. */
#ifndef SACCADE_MODEL_HEADS_BOXES_SUPPRESSION_H
#define SACCADE_MODEL_HEADS_BOXES_SUPPRESSION_H

#include "model/heads/boxes/detections.h"

/* Cuts the sorted ranking down to the first top_k survivors. */
enum status detections_suppress(const struct detections *detections,
                                const struct boxes_options *options, struct ranking *ranking,
                                struct error *error);

#endif
