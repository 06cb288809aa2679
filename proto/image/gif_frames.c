#include "proto/image/gif_frames.h"

#include "proto/image/boxes.h"

static void skip_palette(struct cursor *file, uint64_t flags) {
    if (flags & 0x80) take_bytes(file, 6U << (flags & 7));
}

static void skip_blocks(struct cursor *file) {
    for (uint64_t size; (size = take(file, 1));) take_bytes(file, size);
}

int gif_count_frames(const uint8_t *data, size_t size) {
    struct cursor file = skipping((struct cursor){data, size}, 10);
    skip_palette(&file, take(&file, 3) >> 16);
    int frames = 0;
    while (file.size && frames < INT32_MAX) {
        uint64_t kind = take(&file, 1);
        if (kind == ';') break;
        if (kind != ',' && kind != '!') continue; /* Pillow passes over stray bytes too. */
        if (kind == ',') skip_palette(&file, number_at(take_bytes(&file, 9), 8, 1));
        take(&file, 1); /* the size of a code, or the extension's label */
        frames += kind == ',' && !file.overrun;
        skip_blocks(&file);
    }
    return frames;
}
