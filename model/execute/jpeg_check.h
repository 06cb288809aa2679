/* A GPU decodes JPEGs only once it has given libjpeg's pixels for a few. For that GPU's serving
 * worker, with nothing in flight. */
#ifndef SACCADE_MODEL_EXECUTE_JPEG_CHECK_H
#define SACCADE_MODEL_EXECUTE_JPEG_CHECK_H

#include "model/execute/hardware_jpeg.h"

/* The error says what differed. */
enum status jpeg_check(const struct hardware_jpeg *hardware, struct allocator *allocator,
                       struct error *error);

#endif
