#include "proto/image/exif.h"

#include "proto/core/byte_order.h"

#include <string.h>

enum { PREFIX_BYTES = 6, HEADER_BYTES = 8, ENTRY_BYTES = 12 };
enum { TAG_ORIENTATION = 0x0112, SHORT = 3, LONG = 4 };

struct exif_tag exif_find_tag(const uint8_t *data, size_t size, unsigned tag) {
    struct exif_tag none = {0};
    if (size >= PREFIX_BYTES && memcmp(data, "Exif\0\0", PREFIX_BYTES) == 0) {
        data += PREFIX_BYTES;
        size -= PREFIX_BYTES;
    }
    if (size < HEADER_BYTES) return none;
    bool big_endian = memcmp(data, "MM\0*", 4) == 0;
    if (!big_endian && memcmp(data, "II*\0", 4) != 0) return none;
    size_t at = read_number(data + 4, 4, big_endian);
    if (at > size - 2) return none;
    uint32_t entries = read_number(data + at, 2, big_endian);
    for (at += 2; entries > 0 && size - at >= ENTRY_BYTES; entries--, at += ENTRY_BYTES)
        if (read_number(data + at, 2, big_endian) == tag)
            return (struct exif_tag){data + at + 8, read_number(data + at + 2, 2, big_endian),
                                     read_number(data + at + 4, 4, big_endian), big_endian};
    return none;
}

int exif_orientation(const uint8_t *data, size_t size) {
    return exif_or_xmp_orientation(data, size, NULL, 0);
}

/* Pillow takes the first match of tiff:Orientation(="|>)([0-9]), and parses no XML. */
int xmp_orientation(const uint8_t *data, size_t size) {
    static const char name[] = "tiff:Orientation";
    for (const uint8_t *found; size && (found = memmem(data, size, name, sizeof name - 1));) {
        size -= found + sizeof name - 1 - data;
        data = found + sizeof name - 1;
        size_t at = size > 2 && data[0] == '=' && data[1] == '"' ? 2 : size > 1 && data[0] == '>';
        if (at && data[at] >= '0' && data[at] <= '9')
            return data[at] >= '1' && data[at] <= '8' ? data[at] - '0' : 1;
    }
    return 1;
}

int exif_or_xmp_orientation(const uint8_t *exif, size_t exif_size, const uint8_t *xmp,
                            size_t xmp_size) {
    struct exif_tag tag = exif_find_tag(exif, exif_size, TAG_ORIENTATION);
    if (!tag.value) return xmp_orientation(xmp, xmp_size);
    if (tag.type != SHORT && tag.type != LONG) return 1;
    uint32_t value = read_number(tag.value, tag.type == SHORT ? 2 : 4, tag.big_endian);
    return value >= 1 && value <= 8 ? (int)value : 1;
}
