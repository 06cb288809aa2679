/* What a JPEG 2000 file holds, and what decoding it will take, before OpenJPEG sees it: merely to
 * read a header, that takes memory for each tile and component. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG2000_HEADER_H
#define SACCADE_PROTO_IMAGE_JPEG2000_HEADER_H

#include "proto/image/boxes.h"
#include "proto/image/decode.h"

enum { JPEG2000_MAX_CHANNELS = 256 };

/* Unless the file names one, the count of channels decides. */
enum jpeg2000_space { SPACE_UNNAMED, SPACE_GRAY, SPACE_RGB, SPACE_YCC, SPACE_CMYK };

struct jpeg2000_channel {
    int component;
    int bits;
    bool is_signed;
    int step_x, step_y;
    bool is_indexed;
    size_t palette_offset; /* within an entry */
};

struct jpeg2000_header {
    struct cursor codestream;
    int frames;
    uint32_t left, top, width, height;
    int components;
    uint64_t samples, tiles, tile_samples;
    uint64_t index_bytes; /* OpenJPEG's tables of tiles, precincts and code blocks */
    bool has_extensions;  /* of Part 2 */

    enum jpeg2000_space space;
    bool premultiplied;
    int channel_count; /* the colours first, in their order */
    struct jpeg2000_channel channels[JPEG2000_MAX_CHANNELS];
    struct cursor palette;
    size_t palette_entries, palette_entry_bytes;
};

/* For a JP2 or a bare codestream. Refuses one that is cut short, past the request's limit, of a
 * kind that is not read, or that asks for far more work than its size explains. */
enum status jpeg2000_read_header(const struct decode_request *request,
                                 struct jpeg2000_header *header, struct error *error);

#endif
