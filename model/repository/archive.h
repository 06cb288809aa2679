/* A model's own file, a zip archive or ONNX, and the limits on it. Any thread; these block. */
#ifndef SACCADE_MODEL_REPOSITORY_ARCHIVE_H
#define SACCADE_MODEL_REPOSITORY_ARCHIVE_H

#include "proto/core/buffer.h"

#define MAX_ARCHIVE_BYTES ((size_t)16 << 30)

/* Fills an empty buffer. Of a file that is neither it takes only the first bytes, by which
 * the engine tells what it is. Returns as file_read does, and ENOMEM past room_bytes. */
int archive_read(const char *path, size_t room_bytes, struct buffer *archive);

/* What XXH3 gives for the file's bytes, which are never in memory together. False if it cannot be
 * read, or is larger than max_bytes. */
bool archive_hash(const char *path, size_t max_bytes, uint64_t seed, uint64_t *hash);

/* Judges the sizes that its directory declares, before anything is inflated. ST_OUT_OF_MEMORY if
 * they add up to over room_bytes. A damaged directory is left to its reader. */
enum status archive_check_sizes(const struct buffer *archive, size_t room_bytes,
                                struct error *error);

#endif
