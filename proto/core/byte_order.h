/* Whole numbers as files store them. */
#ifndef SACCADE_PROTO_CORE_BYTE_ORDER_H
#define SACCADE_PROTO_CORE_BYTE_ORDER_H

#include <stdbool.h>
#include <stdint.h>

static inline uint32_t read_number(const void *at, unsigned bytes, bool big_endian) {
    uint32_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value = value << 8 | ((const uint8_t *)at)[big_endian ? i : bytes - 1 - i];
    return value;
}

static inline uint32_t little_endian(const void *at, unsigned bytes) {
    return read_number(at, bytes, false);
}

#endif
