/* The body of an error, for the Open Inference Protocol's clients. Any thread. */
#ifndef SACCADE_PROTO_OIP_ERROR_H
#define SACCADE_PROTO_OIP_ERROR_H

#include "proto/core/buffer.h"
#include "proto/core/status.h"

/* Triton's clients know an unknown model by how its sentence begins, so ours begins
 * likewise. */
void oip_word_error(struct error *error);
/* The usual JSON, so worded. */
void oip_write_error(struct buffer *out, const struct error *error);

#endif
