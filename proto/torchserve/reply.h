/* The JSON that TorchServe's clients expect. Any thread. */
#ifndef SACCADE_PROTO_TORCHSERVE_REPLY_H
#define SACCADE_PROTO_TORCHSERVE_REPLY_H

#include "proto/core/result.h"

/* {"code": 404, "type": "ModelNotFoundException", "message": "..."} */
void torchserve_write_error(struct buffer *out, const struct error *error);
/* {"status": "Unhealthy", "message": "..."} */
void torchserve_write_unhealthy(struct buffer *out, const struct error *error);

/* These take what the classes and boxes heads give. A class with no label goes by its number. */

/* {"tabby": 0.47, ...} */
void torchserve_write_classes(struct buffer *out, const struct result *result);
/* [{"person": [x0, y0, x1, y1], "score": 0.99}, ...] */
void torchserve_write_boxes(struct buffer *out, const struct result *result);

#endif
