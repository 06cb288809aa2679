/* The checksum of zip and gzip. Any thread. */
#ifndef SACCADE_PROTO_CORE_CRC32_H
#define SACCADE_PROTO_CORE_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* What zlib's crc32 gives, in a fraction of its time for long data. */
uint32_t crc32_of(const void *data, size_t size);

/* Of the bytes whose checksum is `before`, followed by these. */
uint32_t crc32_extend(uint32_t before, const void *data, size_t size);

#endif
