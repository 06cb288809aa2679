/* Scales a large image down as its rows are decoded, so that it is never in memory whole. The
 * pixels are those that picture_prepare would give. Codec threads. */
#ifndef SACCADE_MODEL_PREPROCESS_STRIPS_H
#define SACCADE_MODEL_PREPROCESS_STRIPS_H

#include "model/preprocess/picture.h"

/* Whether an image of that layout is better scaled so, if it is to be scaled down. */
bool strips_suit(const struct tensor *stored, const struct fit *fit);

/* Reads nothing unless the request scales decoded->image down. Otherwise that becomes the upright,
 * scaled image, for picture_prepare to finish. */
enum status strips_scale(const struct picture_request *request, struct row_source rows,
                         struct decoded_image *decoded, struct error *error);

#endif
