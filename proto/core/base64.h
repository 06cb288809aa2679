/* Base64, as clients put a file in JSON or a form. Any thread. */
#ifndef SACCADE_PROTO_CORE_BASE64_H
#define SACCADE_PROTO_CORE_BASE64_H

#include "proto/core/slice.h"

/* Whether it begins as base64 does, and as no image or array file does. */
bool base64_recognise(struct slice text);

/* Takes either alphabet, with or without padding, line ends and indents. `out` needs no more room
 * than the text, and may be the text. False if it is malformed. */
bool base64_decode(struct slice text, char *out, size_t *bytes);

#endif
