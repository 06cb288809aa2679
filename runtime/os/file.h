/* Whole files. Any thread; these block. */
#ifndef SACCADE_RUNTIME_OS_FILE_H
#define SACCADE_RUNTIME_OS_FILE_H

#include "proto/core/buffer.h"

/* Each returns 0 or an errno value. */

/* Fills an empty buffer and puts a NUL after the contents. EFBIG past max_bytes. */
int file_read(const char *path, size_t max_bytes, struct buffer *contents);

/* Not an errno value: whether the last 64 KiB, where a zip archive lists its members, hold the
 * text. */
bool file_tail_has(const char *path, const char *text);

/* A reader sees the old file or the new one, never a part. */
int file_replace(const char *path, const char *text);

#endif
