/* An input's raw or typed contents, in the protocol's binary form. Any thread. */
#ifndef SACCADE_PROTO_GRPC_CONTENTS_H
#define SACCADE_PROTO_GRPC_CONTENTS_H

#include "inference.pb-c.h"
#include "proto/oip/input.h"

/* Sets the values of an input that has its datatype. Either kind may be NULL. Typed ones are copied
 * to input->decoded, and raw ones are borrowed. The message names no input. */
enum status contents_read(const Inference__InferTensorContents *typed, const struct slice *raw,
                          struct oip_input *input, struct error *error);

#endif
