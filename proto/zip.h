/* Checks a zip archive against its own checksums, which libtorch never reads. Any thread. */
#ifndef SACCADE_PROTO_ZIP_H
#define SACCADE_PROTO_ZIP_H

#include <stdbool.h>
#include <stddef.h>

/* True if a member differs from its checksum. Whether the bytes are a zip archive at all is left to
 * their reader; so are members past 4 GiB, and those whose writer left the checksum out. */
bool zip_has_damaged_member(const void *archive, size_t size);

#endif
