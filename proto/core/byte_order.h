/* Whole numbers as files store them, in up to 8 bytes. */
#ifndef SACCADE_PROTO_CORE_BYTE_ORDER_H
#define SACCADE_PROTO_CORE_BYTE_ORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint64_t read_number(const void *at, size_t bytes, bool big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | ((const uint8_t *)at)[big_endian ? i : bytes - 1 - i];
    return value;
}

static inline uint64_t little_endian(const void *at, size_t bytes) {
    return read_number(at, bytes, false);
}

#endif
