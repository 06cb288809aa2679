#include "proto/image/exif.h"

#include <stdbool.h>
#include <string.h>

enum { PREFIX_BYTES = 6, HEADER_BYTES = 8, ENTRY_BYTES = 12 };
enum { TAG_ORIENTATION = 0x0112, SHORT = 3, LONG = 4 };

static uint32_t read_number(const uint8_t *at, int bytes, bool big_endian) {
    uint32_t value = 0;
    for (int i = 0; i < bytes; i++) value = value << 8 | at[big_endian ? i : bytes - 1 - i];
    return value;
}

int exif_orientation(const uint8_t *data, size_t size) {
    if (size >= PREFIX_BYTES && memcmp(data, "Exif\0\0", PREFIX_BYTES) == 0) {
        data += PREFIX_BYTES;
        size -= PREFIX_BYTES;
    }
    if (size < HEADER_BYTES) return 1;
    bool big_endian = memcmp(data, "MM\0*", 4) == 0;
    if (!big_endian && memcmp(data, "II*\0", 4) != 0) return 1;
    size_t at = read_number(data + 4, 4, big_endian);
    if (at > size - 2) return 1;
    uint32_t entries = read_number(data + at, 2, big_endian);
    for (at += 2; entries > 0 && size - at >= ENTRY_BYTES; entries--, at += ENTRY_BYTES) {
        if (read_number(data + at, 2, big_endian) != TAG_ORIENTATION) continue;
        uint32_t type = read_number(data + at + 2, 2, big_endian);
        if (type != SHORT && type != LONG) return 1;
        uint32_t value = read_number(data + at + 8, type == SHORT ? 2 : 4, big_endian);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}
