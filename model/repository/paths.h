/* What a path tells without its file being read. Any thread; file_stamp blocks. */
#ifndef SACCADE_MODEL_REPOSITORY_PATHS_H
#define SACCADE_MODEL_REPOSITORY_PATHS_H

#include <stdint.h>

const char *model_file_name(const char *path);
/* The length of the path without its extension. */
int model_stem_length(const char *path);

/* Changes when that one file may have, and does not read it. */
uint64_t file_stamp(const char *path, uint64_t seed);

#endif
