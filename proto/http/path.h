/* A URL's path against a pattern such as "/models/{model}", where a name in braces stands for one
 * segment, or the start of one, that is not empty. Any thread. */
#ifndef SACCADE_PROTO_HTTP_PATH_H
#define SACCADE_PROTO_HTTP_PATH_H

#include "proto/core/slice.h"

#include <stdbool.h>

bool path_matches(const char *pattern, const char *path);

/* The segment of a matching path that stands for `name`, braces and all. Empty if none does. */
struct slice path_part(const char *pattern, const char *path, const char *name);

#endif
